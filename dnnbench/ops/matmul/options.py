"""The options of the matmul driver."""

from dataclasses import replace
from functools import partial

from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.values import format_f32, parse_f32, parse_integer, parse_word
from dnnbench.spec import options

DENSE = "::"
_USUAL_SPARSITY = "0.9"


def _parse_sparse_tensor(text: str) -> str:
    name, _, given = text.partition("+")
    sparsity = parse_f32(given or _USUAL_SPARSITY)
    if not 0 <= sparsity <= 1:
        raise InputError(f"the sparsity {given} is not from 0 to 1")
    shown = f"+{format_f32(sparsity)}".removesuffix(f"+{_USUAL_SPARSITY}")
    return parse_word("encoding", name, ("csr", "coo", "packed")) + shown


def _parse_encoding(text: str) -> str:
    if text.count(":") != 2:
        raise InputError("expected SRC:WEI:DST, each empty or csr, coo or packed, as in csr+0.99::")
    return ":".join(each and _parse_sparse_tensor(each) for each in text.split(":"))


def _parse_masks(text: str) -> tuple[int, ...]:
    if text.count(":") != 1:
        raise InputError("expected two bit masks as SRC:WEI, as in 1:0")
    return tuple(map(parse_integer, text.split(":")))


def _show_masks(masks: tuple[int, ...]) -> str:
    return ":".join(map(str, masks))


# Repro lines have the encoding after the tag of src.
TYPES = replace(options.THREE_TYPES, rank=-1)
TAGS = replace(options.THREE_TAGS[0], rank=-1), *options.THREE_TAGS[1:]
ENCODING = Option(
    "encoding", DENSE, _parse_encoding, "Sparse tensors.", hidden=True, rank=-1, takes_empty=True
)
RUNTIME_MASKS = Option(
    "runtime_dims_masks", "0:0", _parse_masks,
    "The dimensions that a library learns only at each call, as bits: SRC:WEI.", _show_masks,
    takes_empty=True, is_layout=True,
)  # fmt: skip
BIAS_TYPE = replace(options.BIAS_TYPE, help="Adds a bias of this type.", alias="bia_dt")
BIAS_MASK = Option(
    "bia_mask", "2", parse_integer, "The dimensions along which the bias varies, as bits.",
    canonical="0", only_with=BIAS_TYPE,
)  # fmt: skip
BY_TYPE = "auto"
SRC_QUANT = Option(
    "src-quant", BY_TYPE, partial(parse_word, "rounding", words=(BY_TYPE, "none", "q8", "any")),
    "q8: the kernel rounds src to 8 bits in blocks, as llama.cpp does; the default under block "
    "weights. any: with a quantizer of its own. none: it does not.",
    canonical=None,
)  # fmt: skip
