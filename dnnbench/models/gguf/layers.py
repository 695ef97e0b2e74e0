"""The work that llama.cpp does for a number of tokens, as problems."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import BLOCK_TYPES, FLOATS
from dnnbench.models.gguf import ATTENTION, ROPE
from dnnbench.models.gguf.header import GgufFile, StoredTensor
from dnnbench.models.profile import node_name
from dnnbench.spec import find_driver
from dnnbench.spec.groups import MOST_GROUPS, routed
from dnnbench.spec.problem import Problem

# llama.cpp cuts a prompt into batches of this many tokens.
_BATCH = 512
_PRODUCTS = re.compile(r"attn_(q|k|v|qkv|output)|ffn_((gate|up|down)(_shexp)?|gate_inp)")
_NORMS = re.compile(r"(attn|ffn|attn_q|attn_k|post_attention|post_ffw)_norm")
_IN_BLOCK = re.compile(r"blk\.([0-9]{1,6})\.(.*)\.weight", re.DOTALL)
_EMBEDDING = "token_embd.weight"
_EXPERTS = re.compile(r"ffn_(gate|up|down|gate_up)_exps")


class _Family(NamedTuple):
    """The function that gates its feed-forward layers, and llama.cpp's names for two results: that
    of the gate, and the sum after attention. Of the layers in a `period`, all but the last
    have the sliding window."""

    gate: str = "swish"
    gated: str = "ffn_swiglu"
    residual: str = "ffn_inp"
    pairs: str = "half"
    period: int = 1


_GEMMA = _Family("gelu_tanh", "ffn_geglu", "sa_out")
FAMILIES = {
    "llama": _Family(pairs="adjacent"),
    **dict.fromkeys(("qwen2", "qwen3", "qwen2moe", "qwen3moe"), _Family()),
    "gemma": _GEMMA,
    "gemma2": _GEMMA._replace(period=2),
    "gemma3": _GEMMA._replace(period=6),
}


class Found(NamedTuple):
    """A problem, or why there is none for work of this kind. `nodes` name the weights or results
    by which llama.cpp's profile knows it."""

    kind: str
    problem: Problem | str
    nodes: tuple[str, ...] = ()


def _problem(driver: str, descriptor: str, **options: str) -> Problem:
    named = {name.replace("_", "-"): value for name, value in options.items()}
    return find_driver(driver).from_texts(descriptor, {"dir": "FWD_I", **named})


class _Batch:
    """`outputs` are the tokens whose logits are wanted. The last block drops all others once it has
    attended to them. `number` counts the batches, and `cached` the tokens before this one."""

    def __init__(self, file: GgufFile, number: int, cached: int, tokens: int, outputs: int) -> None:
        self._file, self._tokens, self._outputs = file, tokens, outputs
        self._number, self._cached, self._family = number, cached, FAMILIES.get(file.architecture)
        self._blocks = int(file.number("block_count", 0))

    def _found(self, kind: str, problem: Problem, *nodes: str) -> Found:
        return Found(kind, problem, tuple(node_name(each, self._number) for each in nodes))

    def _product(self, name: str, tokens: int) -> Found:
        stored, bias = self._file.tensors[name], name.removesuffix("weight") + "bias"
        if stored.dtype not in (*BLOCK_TYPES, *FLOATS):
            return Found("matmul", f"its weights in {stored.dtype} are not implemented")
        *experts, columns, terms = stored.dims
        used, has_bias = int(self._file.number("expert_used_count", 1)), bias in self._file.tensors
        if len(experts) != name.endswith("_exps.weight") or not all(
            0 < used <= n <= MOST_GROUPS for n in experts
        ):
            return Found("matmul", "its weights have a shape that is not known")
        rows = tokens * (used if experts else 1)
        problem = _problem(
            "matmul", show_dims((rows, terms), (*experts, terms, columns)), stag="ab", dtag="ab",
            dt=f"f32:{stored.dtype}:f32", bia_dt="f32" * has_bias,
            grouped=str(routed(tokens, experts[0], used)) if experts else "",
            # ggml rounds the activations to the type of such weights.
            attr_fpmath=stored.dtype * (stored.dtype in ("f16", "bf16")),
        )  # fmt: skip
        return self._found("matmul", problem, name, *[bias] * has_bias)

    def _attention(self, block: int, output: StoredTensor) -> Iterator[Found]:
        """On llama.cpp's cache in f16, which has the heads of a token side by side."""
        assert self._family
        number, tokens, keys = self._file.number, self._tokens, self._cached + self._tokens
        if not (heads := int(number("attention.head_count", 0))):
            yield Found("attention", "its layers differ in their heads")
            return
        shared = int(number("attention.head_count_kv", heads))
        size = int(number("attention.key_length", number("embedding_length", 0) // heads))
        period = number("attention.sliding_window_pattern", self._family.period)
        slides = not period or (block + 1) % period > 0
        window, usual = (
            int(number("attention.sliding_window", 0)) * slides,
            number("rope.freq_base", 1e4),
        )
        before = self._number * self._blocks + block
        for index, count in enumerate((heads, shared)):
            problem = _problem(
                "rope", f"1x{count}x{tokens}x{size}", tag="acbd", pairs=self._family.pairs,
                position=str(self._cached), rotary_dim=str(int(number("rope.dimension_count", 0))),
                base=f"{number('rope.freq_base_swa', 1e4) if slides else usual:g}",
            )  # fmt: skip
            yield Found("rope", problem, (node_name(ROPE, 2 * before + index),))
        shape = (1, heads, tokens, size), (1, shared, size, keys)
        problem = _problem(
            "sdpa", show_dims(*shape, (1, shared, keys, output.dims[-1] // heads)),
            dt="f32:f16:f16:f32", qtag="acbd", ktag="adbc", vtag="acbd", dtag="acbd",
            mask="causal_bottom_right" * (tokens > 1), window=str(window * (window < keys)),
            softcap=f"{number('attn_logit_softcapping', 0):g}", attr_fpmath="f16",
            attr_acc_mode="relaxed",
        )  # fmt: skip
        yield Found("sdpa", problem, (node_name(ATTENTION, before),))

    def _norm(self, name: str, rows: int) -> Found:
        """That of queries or keys takes each head apart."""
        tensors = self._file.tensors
        epsilon = self._file.number("attention.layer_norm_rms_epsilon", 0)
        width, projection = tensors[name].dims[-1], tensors.get(name.replace("_norm.", "."))
        rows *= projection.dims[0] // max(1, width) if projection and "attn_" in name else 1
        problem = _problem("lnorm", f"{rows}x{width}", flags="CM", eps=f"{epsilon:g}")
        return self._found("lnorm", problem, name)

    def _after(self, kind: str, block: int, stored: StoredTensor, rows: int) -> Iterator[Found]:
        """What has no weights of its own follows a tensor that has."""
        assert self._family
        dims = f"{rows}x{stored.dims[0]}"
        if kind == "ffn_gate":
            name = self._family.gate
            alpha, product = str(int(name == "swish")), "mul:f32:per_tensor"
            # ggml takes GELU from a table in f16.
            gate = _problem(
                "eltwise", dims, alg=name, alpha=alpha, attr_post_ops=product,
                attr_fpmath="f16" * (name != "swish"),
            )  # fmt: skip
            yield self._found("eltwise", gate, f"{self._family.gated}-{block}")
        if kind == "ffn_norm":
            addition = _problem("binary", f"{dims}:{dims}", alg="add")
            yield from (
                self._found("binary", addition, f"{n}-{block}")
                for n in (self._family.residual, "l_out")
            )

    def _of_block(self, name: str, block: int, kind: str) -> Iterator[Found]:
        stored, is_attention = self._file.tensors[name], kind.startswith("attn_")
        rows = self._outputs if block == self._blocks - 1 and not is_attention else self._tokens
        if not rows:
            return
        if _PRODUCTS.fullmatch(kind) or _EXPERTS.fullmatch(kind):
            yield self._product(name, rows)
        elif self._family and _NORMS.fullmatch(kind):
            yield self._norm(name, rows)
        else:
            yield Found(kind, "its work is not known")
        if kind == "attn_output" and self._family:
            yield from self._attention(block, stored)
        if self._family:
            yield from self._after(kind, block, stored, rows)

    def layers(self) -> Iterator[Found]:
        tensors = self._file.tensors
        for name in tensors:
            if match := _IN_BLOCK.fullmatch(name):
                yield from self._of_block(name, int(match[1]), match[2])
        if self._outputs and self._family and "output_norm.weight" in tensors:
            yield self._norm("output_norm.weight", self._outputs)
        if self._outputs and (last := last_product(self._file)):
            yield self._product(last, self._outputs)


def last_product(file: GgufFile) -> str | None:
    """Without weights of its own it takes the embedding's, in the families that are known."""
    names = ("output.weight", *[_EMBEDDING] * (file.architecture in FAMILIES))
    return next((name for name in names if name in file.tensors), None)


def layers_of(file: GgufFile, tokens: int, cached: int = 0) -> Iterator[Found]:
    for number, first in enumerate(range(0, tokens, _BATCH)):
        count, outputs = min(_BATCH, tokens - first), int(first + _BATCH >= tokens)
        yield from _Batch(file, number, cached + first, count, outputs).layers()


def touched_bytes(file: GgufFile) -> int:
    """Of the weights that one token reads. Of the embedding it reads next to nothing."""
    share = file.number("expert_used_count", 1) / (file.number("expert_count", 1) or 1)
    return int(
        sum(
            each.bytes
            * (share if "_exps." in name else name != _EMBEDDING or name == last_product(file))
            for name, each in file.tensors.items()
        )
    )
