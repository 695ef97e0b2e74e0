"""Post-op chains: their grammar, and the tensors that they read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from dnnbench.core.dtypes import parse_dtype
from dnnbench.core.errors import InputError, unknown, warn
from dnnbench.core.layout import Dims
from dnnbench.core.tags import ANY, parse_tag
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import LARGEST_INTEGER, format_f32, parse_f32, parse_integer

ELTWISE = (
    "abs", "clip", "clip_v2", "elu", "exp", "gelu_erf", "gelu_tanh", "hardsigmoid", "hardswish",
    "linear", "log", "logistic", "mish", "pow", "relu", "round", "soft_relu", "sqrt", "square",
    "swish", "tanh",
)  # fmt: skip
BINARY = ("add", "sub", "mul", "div", "min", "max", "eq", "ne", "lt", "le", "gt", "ge")
ELTWISE_DST = tuple(
    f"{name}_dst" for name in ("relu", "elu", "tanh", "sqrt", "exp", "logistic", "clip_v2")
)
# Each takes many instructions or a slow one, and so about as long as this many operations.
COSTLY_OPS = 50
COSTLY = (
    "elu", "exp", "gelu_erf", "gelu_tanh", "log", "logistic", "mish", "pow", "soft_relu", "sqrt",
    "swish", "tanh",
)  # fmt: skip
_PER_CHANNEL = ("scale_shift", "binarize")
_KINDS = (*ELTWISE, *ELTWISE_DST, *BINARY, *_PER_CHANNEL, "select", "sum", "prelu", "dw")

_POINTLESS_AT_ZERO = {
    "soft_relu": "1", "swish": "1", "elu": "1", "clip": "0:6",
    "hardswish": "0.166667:0.5", "hardsigmoid": "0.166667:0.5",
}  # fmt: skip

COMMON = "common"
_POLICIES = {
    COMMON: 0, "host_scalar": 0, "per_dim_0": 1, "per_oc": 2, "per_dim_1": 2, "per_dim_01": 3,
    "per_ocic": 3, "per_dim_2": 4, "per_dim_3": 8, "per_tensor": 0xFFF,
    "mx": 0xFFF, "dynamic_fp": 0xFFF,
}  # fmt: skip


def parse_mask(text: str) -> str:
    """A policy's name, or a bit mask of the dimensions along which values vary."""
    if text.isdigit():
        return str(parse_integer(text))
    if text.lower() not in _POLICIES:
        raise unknown("policy", text, _POLICIES)
    return text.lower()


def mask_bits(mask: str) -> int:
    return _POLICIES[mask] if mask in _POLICIES else int(mask or 0)


def masked_dims(mask: str, dims: Dims) -> Dims:
    return tuple(size if mask_bits(mask) >> dim & 1 else 1 for dim, size in enumerate(dims))


def split_terms(text: str) -> list[str]:
    """Splits at each + that is not the sign of an exponent."""
    terms = re.split(r"(?<![0-9.][eE])\+", text) if text else []
    if "" in terms:
        raise InputError("a + has nothing on one side")
    return [term.strip() for term in terms]


def split_fields(term: str, most: int, form: str) -> list[str]:
    """The fields after the term's name, padded with empty texts."""
    fields = term.split(":")[1:]
    if "" in fields or len(fields) > most:
        raise InputError(f"{term!r} does not have the form {form}")
    return fields + [""] * (most - len(fields))


def join_fields(fields: list[tuple[str, str]]) -> str:
    """Each is a value and its default. Those at the end that have the default are left out."""
    while fields[-1][0] == fields[-1][1]:
        fields = fields[:-1]
    return ":".join(value for value, _ in fields)


@dataclass(frozen=True)
class PostOp:
    """For sum, `alpha` is the scale and `beta` the zero point. For dw, `window` is (k, s, p)."""

    name: str
    alpha: float = 0.0
    beta: float = 0.0
    dtype: str = ""
    mask: str = COMMON
    tag: str = ANY
    window: tuple[int, int, int] = (0, 0, 0)

    @property
    def kind(self) -> str:
        """The name, with the variants that are equal going forward made one."""
        return self.name.removesuffix("_dst").removesuffix("_v2")

    def __str__(self) -> str:
        if self.name == "select":
            return f"select:{self.dtype}" + (f".{self.mask}" if self.mask != COMMON else "")
        if self.name == "dw":
            fields = [("k{}s{}p{}".format(*self.window), ""), (self.dtype, "f32")]
        elif self.name == "sum":
            fields = [(format_f32(self.alpha), "1"), (f"{self.beta:.0f}", "0"), (self.dtype, "")]
        elif self.name == "prelu":
            fields = [(self.mask, COMMON)]
        elif self.name in BINARY:
            fields = [(self.dtype, ""), (self.mask, ""), (self.tag, ANY)]
        else:
            fields = [(format_f32(self.alpha), "0"), (format_f32(self.beta), "0")]
        return join_fields([(self.name, ""), *fields])


Chain = tuple[PostOp, ...]


def parse_kind(text: str) -> str:
    name = re.sub(r"^(eltwise|binary)_", "", text.lower()).replace("_use_dst_for_bwd", "_dst")
    name = {"srelu": "soft_relu", "soft_relu_v2": "soft_relu"}.get(name, name)
    if name not in _KINDS:
        raise unknown("post-op", text, _KINDS)
    return name


def _parse_operand_mask(text: str) -> str:
    mask = parse_mask(text or COMMON)
    return COMMON if mask == "0" else mask


def _parse_post_op(term: str) -> PostOp:
    name = parse_kind(term.split(":")[0])
    if name == "sum":
        scale, zero, dtype = split_fields(term, 3, "sum[:SCALE[:ZERO_POINT[:TYPE]]]")
        zero_point = parse_integer(zero or "0", -LARGEST_INTEGER)
        return PostOp(name, parse_f32(scale or "1"), zero_point, dtype and parse_dtype(dtype))
    if name == "prelu":
        (mask,) = split_fields(term, 1, "prelu[:MASK]")
        return PostOp(name, dtype="f32", mask=_parse_operand_mask(mask))
    if name == "dw":
        window, dtype = split_fields(term, 2, "dw:kKsSpP[:TYPE]")
        match = re.fullmatch(r"k([1-9][0-9]?)s([1-9][0-9]?)p([0-9]{1,2})", window.lower())
        if not match:
            raise InputError("dw needs its kernel, stride and padding, as in dw:k3s1p1")
        sizes = (int(match[1]), int(match[2]), int(match[3]))
        return PostOp(name, dtype=parse_dtype(dtype or "f32"), window=sizes)
    if name in _PER_CHANNEL:
        split_fields(term, 0, name)
        return PostOp(name, dtype="f32", mask="per_oc")
    if name in BINARY or name == "select":
        dotted = term.replace(".", ":")
        dtype, mask, tag = split_fields(dotted, 3, f"{name}:TYPE[:MASK[:TAG]]")
        if not dtype:
            raise InputError(f"{name} needs its operand's type, as in {name}:f32")
        # The rows of a grouped matmul lie as any others do.
        tag = "ab" if tag.lower() == "grouped" else parse_tag(tag or ANY)
        # A binary post-op prints its mask whenever one was typed.
        mask = _parse_operand_mask(mask) if name == "select" else mask and parse_mask(mask)
        return PostOp(name, dtype=parse_dtype(dtype), mask=mask, tag=tag)
    alpha, beta = split_fields(term, 2, f"{name}[:ALPHA[:BETA]]")
    if not alpha and name in _POINTLESS_AT_ZERO:
        usual = f"{name}:{_POINTLESS_AT_ZERO[name]}"
        warn(f"{name} has alpha 0 by default, as in benchdnn; the usual one is {usual}")
    return PostOp(name, parse_f32(alpha or "0"), parse_f32(beta or "0"))


def _modernised(term: str, scales: bool) -> list[str]:
    """The post-ops of today that an old script's term stands for."""
    name, *fields = term.split(":")
    name = name.lower()
    if old_dw := re.fullmatch(r"dw_(k3s[12]p1)", name):
        return [":".join(["dw", old_dw[1], *fields])]
    if name in ("brelu", "bounded_relu"):
        return _modernised(":".join(["clip", "0", *(fields[:1] or ["0"]), *fields[2:]]), scales)
    if name == "logsigmoid":
        return _modernised(":".join(["soft_relu", "-1", "0", *fields[2:]]), scales)
    if len(fields) == 3 and parse_kind(name) in (*ELTWISE, *ELTWISE_DST):
        scaling = [f"linear:{fields[2]}"] * (parse_f32(fields[2]) != 1)
        if scaling and not scales:
            warn(
                f"{term}: the third number is ignored, as in benchdnn; +{scaling[0]} would apply it"
            )
        return [":".join([name, *fields[:2]]), *scaling * scales]
    return [term]


def parse_chain(text: str, scales: bool = False) -> Chain:
    """oneDNN 1.x quoted a chain, and ended its terms with semicolons. With `scales`, the third
    number of an eltwise op multiplies its result, as it did there."""
    terms = split_terms(text.strip("'").removesuffix(";").replace(";", "+"))
    return tuple(_parse_post_op(new) for term in terms for new in _modernised(term, scales))


def show_chain(chain: Chain) -> str:
    return "+".join(map(str, chain))


def operand_names(index: int) -> tuple[str, str]:
    """The tensors of the post-op at this place in its chain. Few post-ops have a second."""
    return f"post_op{index}", f"post_op{index}_second"


def operand_specs(chain: Chain, dims: Dims) -> Iterator[TensorSpec]:
    """The tensors that a chain without dw reads, for an output of these dimensions."""
    for index, op in enumerate(chain):
        first, second = operand_names(index)
        if op.name in ("prelu", "select", *BINARY, *_PER_CHANNEL):
            yield TensorSpec(first, masked_dims(op.mask, dims), op.dtype, tag=op.tag)
        if op.name == "select":
            yield TensorSpec(second, dims, "s8", tag=ANY)
        elif op.name in _PER_CHANNEL:
            dtype = "s8" if op.name == "binarize" else "f32"
            yield TensorSpec(second, masked_dims(op.mask, dims), dtype, tag=ANY)
