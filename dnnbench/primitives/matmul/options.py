"""The options of the matmul driver."""

from dnnbench.core.attributes import ATTRIBUTE_OPTIONS, REDUCE_RANGE
from dnnbench.core.errors import InputError
from dnnbench.core.options import Option
from dnnbench.core.values import format_f32, parse_f32, parse_integer, parse_word
from dnnbench.primitives import options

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


_SRC_TAG, _WEI_TAG, _DST_TAG = options.THREE_TAGS
_BIAS_TYPE = Option(
    "bia-dt", options.NO_BIAS, options.parse_bias_type, "Adds a bias of this type.", alias="bia_dt"
)
_BIAS = (
    _BIAS_TYPE,
    Option(
        "bia_mask", "2", parse_integer, "The dimensions along which the bias varies, as bits.",
        canonical="0", only_with=_BIAS_TYPE,
    ),
)  # fmt: skip
_ENCODING = Option(
    "encoding", DENSE, _parse_encoding, "Sparse tensors.", hidden=True, takes_empty=True
)
_LAYOUT = (
    options.strides("SRC:WEI:DST"),
    Option(
        "runtime_dims_masks", "0:0", _parse_masks,
        "The dimensions that a library learns only at each call, as bits: SRC:WEI.", _show_masks,
        takes_empty=True,
    ),
)  # fmt: skip
_ATTRIBUTES = (*ATTRIBUTE_OPTIONS, REDUCE_RANGE)
OPTIONS = (
    options.THREE_TYPES, _SRC_TAG, _WEI_TAG, _DST_TAG, _ENCODING, *_LAYOUT, *_ATTRIBUTES, *_BIAS
)  # fmt: skip
AS_PRINTED = (
    options.THREE_TYPES, _SRC_TAG, _ENCODING, _WEI_TAG, _DST_TAG, *_LAYOUT, *_BIAS, *_ATTRIBUTES
)  # fmt: skip
