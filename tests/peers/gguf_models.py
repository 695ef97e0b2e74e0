"""Tiny GGUF models with random weights, which llama.cpp can run."""

import os

import gguf
import numpy as np

from tests.helpers import ROOT

GGML = os.environ.get("DNNBENCH_TEST_GGML", f"ggml:{ROOT}/.tools/conda-llama")
WIDTH, HIDDEN, HEADS, KEY_HEADS, HEAD, WORDS, BLOCKS = 128, 192, 4, 2, 32, 96, 2
EXPERTS = 4
Q4_0, Q8_0 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q8_0


def _shapes(architecture):
    block = {
        "attn_norm": (WIDTH,), "attn_q": (HEADS * HEAD, WIDTH), "attn_k": (KEY_HEADS * HEAD, WIDTH),
        "attn_v": (KEY_HEADS * HEAD, WIDTH), "attn_output": (WIDTH, HEADS * HEAD),
        "ffn_norm": (WIDTH,), "ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH),
        "ffn_down": (WIDTH, HIDDEN),
    }  # fmt: skip
    if architecture == "qwen3moe":
        dense = {name: block.pop(name) for name in ("ffn_gate", "ffn_up", "ffn_down")}
        block |= {f"{name}_exps": (EXPERTS, *dims) for name, dims in dense.items()}
        block["ffn_gate_inp"] = (EXPERTS, WIDTH)
    if architecture in ("qwen3", "qwen3moe", "gemma3"):
        block |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (HEAD,))
    if architecture in ("gemma2", "gemma3"):
        block |= dict.fromkeys(("post_attention_norm", "post_ffw_norm"), (WIDTH,))
    block = {f"{name}.weight": dims for name, dims in block.items()}
    if architecture == "qwen2":
        block |= {f"attn_{each}.bias": block[f"attn_{each}.weight"][:1] for each in "qkv"}
    return {
        "token_embd.weight": (WORDS, WIDTH),
        "output_norm.weight": (WIDTH,),
        **{f"blk.{n}.{name}": dims for n in range(BLOCKS) for name, dims in block.items()},
    }


def write_model(path, architecture="llama", types=None, **splitting):
    """Matrices are Q4_0, unless `types` says otherwise."""
    writer, random = gguf.GGUFWriter(path, architecture, **splitting), np.random.default_rng(0)
    numbers = {
        "block_count": BLOCKS, "embedding_length": WIDTH, "feed_forward_length": HIDDEN,
        "head_count": HEADS, "head_count_kv": KEY_HEADS, "key_length": HEAD, "value_length": HEAD,
        "context_length": 2048, "vocab_size": WORDS, "layer_norm_rms_eps": 1e-5,
        "tokenizer_model": "no_vocab",
    }  # fmt: skip
    if architecture == "qwen3moe":
        numbers |= {
            "expert_count": EXPERTS,
            "expert_used_count": 2,
            "expert_feed_forward_length": HIDDEN,
        }
    if architecture in ("gemma2", "gemma3"):
        numbers |= {"sliding_window": 4, "sliding_window_pattern": 2}
    for name, value in numbers.items():
        getattr(writer, f"add_{name}")(value)
    writer.add_array("general.tags", ["some", "words"])
    for name, dims in _shapes(architecture).items():
        values = random.standard_normal(dims, np.float32) / 10
        kind = (types or {}).get(name, Q4_0) if len(dims) > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
