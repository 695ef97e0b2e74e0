"""The work that llama.cpp does for so many tokens, as problems."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dnnbench.core.dtypes import BLOCK_TYPES, FLOATS
from dnnbench.models.gguf.header import GgufFile, StoredTensor
from dnnbench.models.profile import node_name
from dnnbench.spec import NO_DRIVER, find_driver
from dnnbench.spec.problem import Problem

# llama.cpp cuts a prompt into batches of this many tokens.
_BATCH = 512
_PRODUCTS = re.compile(r"attn_(q|k|v|qkv|output)|ffn_((gate|up|down)(_shexp)?|gate_inp)")
_NORMS = re.compile(r"(attn|ffn|attn_q|attn_k|post_attention|post_ffw)_norm")
_IN_BLOCK = re.compile(r"blk\.([0-9]{1,6})\.(.*)\.weight", re.DOTALL)
_EMBEDDING = "token_embd.weight"
_WITHOUT_DRIVER = ("attention", "rotary embedding")


class _Family(NamedTuple):
    """The function that gates its feed-forward layers, and llama.cpp's names for two results: that
    of the gate, and the sum after attention."""

    gate: str
    gated: str
    residual: str


_SWIGLU, _GEGLU = (
    _Family("swish", "ffn_swiglu", "ffn_inp"),
    _Family("gelu_tanh", "ffn_geglu", "sa_out"),
)
FAMILIES = {
    **dict.fromkeys(("llama", "qwen2", "qwen3", "qwen2moe", "qwen3moe"), _SWIGLU),
    **dict.fromkeys(("gemma", "gemma2", "gemma3"), _GEGLU),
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
    attended to them."""

    def __init__(self, file: GgufFile, tokens: int, outputs: int) -> None:
        self._file, self._tokens, self._outputs = file, tokens, outputs
        self._family = FAMILIES.get(file.architecture)
        self._last_block = file.number("block_count", 0) - 1

    def _product(self, name: str, rows: int) -> Found:
        stored, bias = self._file.tensors[name], name.removesuffix("weight") + "bias"
        if stored.dtype not in (*BLOCK_TYPES, *FLOATS) or len(stored.dims) != 2:
            return Found("matmul", f"its weights in {stored.dtype} are not implemented")
        (columns, terms), has_bias = stored.dims, bias in self._file.tensors
        problem = _problem(
            "matmul", f"{rows}x{terms}:{terms}x{columns}", dt=f"f32:{stored.dtype}:f32", stag="ab",
            dtag="ab", bia_dt="f32" * has_bias,
            # ggml rounds the activations to the type of such weights.
            attr_fpmath=stored.dtype * (stored.dtype in ("f16", "bf16")),
        )  # fmt: skip
        return Found("matmul", problem, (name, *[bias] * has_bias))

    def _norm(self, name: str, rows: int) -> Found:
        """That of queries or keys takes each head apart."""
        tensors = self._file.tensors
        epsilon = self._file.number("attention.layer_norm_rms_epsilon", 0)
        width, projection = tensors[name].dims[-1], tensors.get(name.replace("_norm.", "."))
        rows *= projection.dims[0] // max(1, width) if projection and "attn_" in name else 1
        problem = _problem("lnorm", f"{rows}x{width}", flags="CM", eps=f"{epsilon:g}")
        return Found("lnorm", problem, (name,))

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
            yield Found("eltwise", gate, (f"{self._family.gated}-{block}",))
        if kind == "ffn_norm":
            addition = _problem("binary", f"{dims}:{dims}", alg="add")
            yield from (
                Found("binary", addition, (f"{n}-{block}",))
                for n in (self._family.residual, "l_out")
            )

    def _of_block(self, name: str, block: int, kind: str) -> Iterator[Found]:
        stored, is_attention = self._file.tensors[name], kind.startswith("attn_")
        rows = self._outputs if block == self._last_block and not is_attention else self._tokens
        if not rows:
            return
        if _PRODUCTS.fullmatch(kind):
            yield self._product(name, rows)
        elif self._family and _NORMS.fullmatch(kind):
            yield self._norm(name, rows)
        else:
            yield Found(kind, NO_DRIVER if kind.endswith("_exps") else "its work is not known")
        if kind == "attn_output":
            yield from (Found(each, NO_DRIVER) for each in _WITHOUT_DRIVER)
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


def layers_of(file: GgufFile, tokens: int) -> Iterator[Found]:
    for number, first in enumerate(range(0, tokens, _BATCH)):
        batch = _Batch(file, min(_BATCH, tokens - first), int(first + _BATCH >= tokens))
        for found in batch.layers():
            yield found._replace(nodes=tuple(node_name(each, number) for each in found.nodes))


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
