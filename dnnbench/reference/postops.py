"""Post-ops in the references: what each computes, and how far a correct kernel may stray.

The range of right values is carried through each step. Arithmetic widens it by 5 u of its terms'
size, unless its input is exact and its terms and result fit f32.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import Array, Tensors, numpy_type
from dnnbench.core.dtypes import BYTES, FLOATS
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32, Interval, Operand
from dnnbench.core.pieces import Piece, broadcast_piece
from dnnbench.core.postops import Chain, PostOp, operand_names
from dnnbench.core.quantization import ADDED_AFTER_ROUNDING
from dnnbench.reference.data import Source

# What an approximated function may be off by: relative to its result, and, for those that pass
# through an intermediate near 1 (such as 1 + erf), relative to the factor on that intermediate.
RELATIVE_TOLERANCE = 8e-6
NEAR_ONE_TOLERANCE = 1e-6

UNDEFINED_FOR_NAN = ("clip", "hardsigmoid", "min", "max")

_Function = Callable[[Array, float, float], Array]


def logistic(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def erfc(x: Array) -> Array:
    return np.fromiter(map(math.erfc, x.ravel().tolist()), float, x.size).reshape(x.shape)


_APPROXIMATED: dict[str, _Function] = {
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(x)),
    "exp": lambda x, a, b: np.exp(x),
    "gelu_erf": lambda x, a, b: x / 2 * erfc(-x / math.sqrt(2)),
    "gelu_tanh": lambda x, a, b: x * logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "hardswish": lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    "log": lambda x, a, b: np.log(x),
    "logistic": lambda x, a, b: logistic(x),
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
    "pow": lambda x, a, b: a * np.power(x, b),
    "soft_relu": lambda x, a, b: np.logaddexp(0, a * x) / np.float64(a),
    "swish": lambda x, a, b: x * logistic(a * x),
    "tanh": lambda x, a, b: np.tanh(x),
}
_COMPARISONS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less,
    "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
}  # fmt: skip


def _turning_point(op: PostOp) -> float:
    """Where a function that is not monotonic has its extreme."""
    if op.kind == "swish" and op.alpha:
        return -1.27846454 / op.alpha
    if op.kind == "hardswish" and op.alpha:
        return -op.beta / (2 * op.alpha)
    return {"gelu_erf": -0.75179152, "gelu_tanh": -0.75246142, "mish": -1.19243121}.get(op.kind, 0)


def _root_or_power(result: Interval, x: Interval, alpha: float) -> Interval:
    """Of minus infinity, C's pow gives infinity, and the root that libraries prefer, NaN."""
    is_infinite = x.high == -np.inf
    if is_infinite.any():
        low, high = (
            np.where(is_infinite, alpha * np.inf, end) for end in (result.low, result.high)
        )
        result = replace(
            result, value=np.where(is_infinite, np.nan, result.value), low=low, high=high
        )
    return result.freed((x.low == -np.inf) & ~is_infinite)


def _approximated(op: PostOp, x: Interval) -> Interval:
    function = _APPROXIMATED[op.kind]
    result = x.mapped(lambda v: function(v, op.alpha, op.beta), _turning_point(op))
    if op.kind == "pow" and op.beta == 0.5:
        result = _root_or_power(result, x, op.alpha)
    factor: Array | float
    if op.kind in ("exp", "pow"):
        # The rounding of the exponent is multiplied by its size.
        size = np.clip(result.magnitude, SMALLEST_NORMAL_F32, 1 / SMALLEST_NORMAL_F32)
        factor = size * np.abs(np.log(size)) * (4 * ROUNDOFF / NEAR_ONE_TOLERANCE)
    elif op.kind == "elu":
        factor = abs(op.alpha)
    elif op.kind == "soft_relu":
        # As x + log(1 + exp(-x)), its small results are differences of terms the size of x.
        factor = np.clip(abs(op.alpha) * x.magnitude, 1, 16) / (abs(op.alpha) or 1)
    elif op.kind in ("log", "logistic", "tanh"):
        factor = 1
    else:
        factor = np.minimum(x.magnitude, 16)
    radius = RELATIVE_TOLERANCE * result.magnitude + NEAR_ONE_TOLERANCE * factor
    # A result in the lowest binade may be flushed to zero.
    return result.widened(radius + 2 * SMALLEST_NORMAL_F32 * max(1, abs(op.alpha)))


def _leaky(x: Interval, slope: Array | float) -> Interval:
    result = x.mapped(lambda v: np.where(v > 0, v, v * slope), 0)
    return result.rounded(np.where(x.low > 0, 0, result.magnitude))


def _bounded(x: Interval, low: Array | float, high: Array | float) -> Interval:
    """Libraries differ on the minimum of a number and NaN, so either answer passes."""
    return x.mapped(lambda v: np.clip(v, low, high)).freed(np.isnan(x.value))


def eltwise(op: PostOp, x: Interval) -> Interval:
    kind, alpha, beta = op.kind, op.alpha, op.beta
    if kind == "relu":
        return _leaky(x, alpha) if alpha else x.mapped(lambda v: np.maximum(v, 0))
    if kind == "clip":
        return _bounded(x, alpha, beta)
    if kind == "linear":
        return x.affine(alpha, beta)
    if kind == "hardsigmoid":
        return _bounded(x.affine(alpha, beta), 0, 1)
    if kind in ("abs", "round"):
        return x.mapped(np.abs if kind == "abs" else np.rint, 0)
    if kind in ("square", "sqrt"):
        return x.mapped(np.square if kind == "square" else np.sqrt, 0).rounded()
    return _approximated(op, x)


def with_operands(name: str, x: Interval, first: Array, second: Array) -> Interval:
    if name in ("add", "sub"):
        return x.affine(1.0, first if name == "add" else -first)
    if name in ("mul", "scale_shift"):
        return x.affine(first, second if name == "scale_shift" else 0.0)
    if name == "div":
        return x.mapped(lambda v: v / first).rounded()
    if name in ("min", "max"):
        return _bounded(x, -np.inf, first) if name == "min" else _bounded(x, first, np.inf)
    if name == "prelu":
        return _leaky(x, first)
    if name == "select":
        return x.mapped(lambda v: np.where(second != 0, v, first))
    if name == "binarize":
        return x.mapped(lambda v: np.where((v > first) == (second > 0), 1.0, -1.0))
    return x.mapped(lambda v: _COMPARISONS[name](v, first).astype(float), first)


def quantized(x: Interval, inverse: Operand, zero_point: Operand, inputs: Tensors) -> Interval:
    """With dst's scale and zero point. A tie goes to an even integer, so it matters whether an odd
    zero point is added before or after. Each backend is held to one of these orders."""
    if ADDED_AFTER_ROUNDING not in inputs:
        return x.affine(inverse, zero_point)
    late = inputs[ADDED_AFTER_ROUNDING].item()
    return x.affine(inverse, zero_point - late).mapped(lambda values: np.rint(values) + late)


def apply_chain(chain: Chain, x: Interval, inputs: Tensors, piece: Piece) -> Interval:
    """`x` holds this piece of the output."""

    def operand(name: str, dtype: str = "") -> Array:
        whole = inputs.get(name, np.zeros(1))
        part = whole[broadcast_piece(piece, whole.shape)]
        return (part.view(numpy_type(dtype)) if dtype else part).astype(float)

    for index, op in enumerate(chain):
        first, second = operand_names(index)
        if op.name == "sum":
            old = operand("dst", op.dtype)
            x = x.affine(1.0, op.alpha * (old - op.beta))
            if op.beta and not np.array_equal(old.astype(np.float32), old):
                x = replace(x, strict=False).rounded(op.alpha * old, op.alpha * op.beta)
        elif first in inputs:
            x = with_operands(op.name, x, operand(first), operand(second))
        else:
            x = eltwise(op, x)
    return x


def _operand(op: PostOp, source: Source, is_second: bool, is_exact: bool, size: float) -> Array:
    if is_second and op.name != "scale_shift":
        return source.choices(0, 1)
    if op.name in ("mul", "div", "prelu") or (op.name == "scale_shift" and not is_second):
        if is_exact or source.spec.dtype not in FLOATS:
            return (
                source.choices(1, 2) if source.spec.dtype == "u8" else source.choices(-2, -1, 1, 2)
            )
        return source.typed(source.uniform(0.25, 1.5) * source.choices(-1, 1))
    if is_exact or op.name in ("eq", "ne"):
        return source.small_integers(8)
    return source.gaussian(min(size, 1000))


def fill_epilogue(
    chain: Chain, sources: Mapping[str, Source], is_exact: bool, size: float
) -> Tensors:
    """The bias, the old dst and the chain's operands. The sums that they meet have about `size`."""
    values = {
        name: _operand(op, sources[name], bool(is_second), is_exact, size)
        for index, op in enumerate(chain)
        for is_second, name in enumerate(operand_names(index))
        if name in sources
    }
    for name in sources.keys() & {"bias", "dst"}:
        source = sources[name]
        if is_exact:
            values[name] = source.small_integers(8)
        else:
            is_byte = source.spec.dtype in BYTES
            values[name] = source.real() if is_byte else source.gaussian(min(size, 1000))
    return values
