"""Its inputs, and what it must give."""

import math
from collections.abc import Callable

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import INTEGER_RANGES, TYPES
from dnnbench.core.expected import Expected
from dnnbench.core.interval import Interval
from dnnbench.core.pieces import Piece
from dnnbench.core.postops import PostOp
from dnnbench.ops.eltwise.spec import EltwiseProblem
from dnnbench.reference import postops
from dnnbench.reference.memory_bound import (
    Filling,
    expected_result,
    part,
    through_f32,
)
from dnnbench.reference.postops import logistic

_POSITIVE = ("log", "sqrt", "pow")
# Models have activations whose exponential overflows. Only exp itself is spared them.
_OUTLIERS, _LARGEST_EXPONENT = (10, 120), 80
# Each function's kinks and overflows lie among these.
_EDGES = (
    0,
    1,
    -1,
    0.5,
    2.5,
    3,
    -3,
    6,
    9.5,
    -9.5,
    20,
    -20,
    87,
    -87,
    88.5,
    -88.5,
    90,
    -104,
    6e4,
    -6e4,
)


def _gelu_tanh_slope(x: Array) -> Array:
    factor = math.sqrt(8 / math.pi)
    t = factor * (x + 0.044715 * x**3)
    return np.asarray(logistic(t) * (1 + x * factor * (1 + 0.134145 * x**2) * logistic(-t)))


def _mish_slope(x: Array) -> Array:
    t = np.tanh(np.logaddexp(0, x))
    return np.asarray(t + x * (1 - t**2) * logistic(x))


# Of x, alpha and beta. The argument of a _dst form is the function's result.
_DERIVATIVES: dict[str, Callable[[Array, float, float], Array]] = {
    "abs": lambda x, a, b: np.sign(x),
    "clip": lambda x, a, b: 1.0 * ((x > a) & (x <= b)),
    "clip_v2": lambda x, a, b: 1.0 * ((x > a) & (x < b)),
    "elu": lambda x, a, b: np.where(x > 0, 1, a * np.exp(x)),
    "elu_dst": lambda y, a, b: np.where(y > 0, 1, y + a),
    "exp": lambda x, a, b: np.exp(x),
    "exp_dst": lambda y, a, b: y,
    "gelu_erf": lambda x, a, b: (
        postops.erfc(-x / math.sqrt(2)) / 2 + x * np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)
    ),
    "gelu_tanh": lambda x, a, b: _gelu_tanh_slope(x),
    "linear": lambda x, a, b: np.full_like(x, a),
    "log": lambda x, a, b: 1 / x,
    "logistic": lambda x, a, b: logistic(x) * logistic(-x),
    "logistic_dst": lambda y, a, b: y * (1 - y),
    "mish": lambda x, a, b: _mish_slope(x),
    "relu": lambda x, a, b: np.where(x > 0, 1, a),
    "soft_relu": lambda x, a, b: logistic(a * x),
    "sqrt": lambda x, a, b: 0.5 / np.sqrt(x),
    "sqrt_dst": lambda y, a, b: 0.5 / y,
    "square": lambda x, a, b: 2 * x,
    "swish": lambda x, a, b: logistic(a * x) * (1 + a * x * logistic(-a * x)),
    "tanh": lambda x, a, b: 1 / np.cosh(x) ** 2,
    "tanh_dst": lambda y, a, b: 1 - y**2,
}
_EXACT = ("abs", "clip", "clip_v2", "linear", "relu", "square", "exp_dst")
# These are differences of terms near 1, or may be taken as such. The number is their size.
_NEAR_ONE: dict[str, float] = {
    "gelu_erf": 4,
    "gelu_tanh": 4,
    "mish": 4,
    "swish": 4,
    "tanh": 2,
    "logistic": 1,
}
_NEAR_ONE |= {"soft_relu": 1, "tanh_dst": 0.25}


def _hard_slope(op: PostOp, x: Array) -> Interval:
    """Rounding may decide on which side of a kink x lies."""
    line = Interval.point(x).affine(op.alpha, op.beta)
    is_gate = op.name == "hardsigmoid"
    inside = Interval.point(x).affine(
        0.0 if is_gate else 2 * op.alpha, op.alpha if is_gate else op.beta
    )
    if not is_gate:
        inside = inside.widened(line.high - line.low)

    def slope(argument: Array, between: Array) -> Array:
        return np.where(argument <= 0, 0, np.where(argument >= 1, 1 - is_gate, between))

    ends = [
        slope(each, between)
        for each in (line.low, line.high)
        for between in (inside.low, inside.high)
    ]
    return Interval(slope(line.value, inside.value), np.min(ends, 0), np.max(ends, 0))


def _slope(op: PostOp, x: Array, has_f64: bool) -> Interval:
    if op.name in ("hardsigmoid", "hardswish"):
        return _hard_slope(op, x)
    if op.name == "pow" and op.beta:
        power = op.beta - 1 if has_f64 else float(np.float32(op.beta - 1))
        return postops.eltwise(PostOp("pow", op.alpha * op.beta, power), Interval.point(x))
    if op.name == "exp":
        return postops.eltwise(op, Interval.point(x))
    name = op.name if op.name in _DERIVATIVES else op.name.removesuffix("_dst")
    slope = _DERIVATIVES[name](x, op.alpha, op.beta) if op.name != "pow" else np.zeros_like(x)
    if name in _EXACT:
        return Interval.point(slope)
    near_one = abs(op.alpha) if name == "elu" else _NEAR_ONE.get(name, 0)
    radius = postops.RELATIVE_TOLERANCE * np.abs(slope) + postops.NEAR_ONE_TOLERANCE * near_one
    return Interval.point(slope).widened(radius)


def _through_f16(x: Interval) -> Interval:
    """As a table of a function has its arguments and results."""
    return x.widened(TYPES["f16"].roundoff * np.maximum(x.magnitude, np.finfo("f2").tiny))


def reference(problem: EltwiseProblem, inputs: Tensors) -> dict[str, Expected]:
    def forward(piece: Piece) -> Interval:
        x = through_f32(part(inputs, "src", piece))
        if problem.attributes.fpmath == "f16":
            return _through_f16(postops.eltwise(problem.function, _through_f16(x)))
        return postops.eltwise(problem.function, x)

    def backward(piece: Piece) -> Interval:
        x, dy = part(inputs, problem.argument, piece), part(inputs, "diff_dst", piece)
        slope = _slope(problem.function, x, problem.has_f64)
        # A kernel may select where we multiply, and divide by what has no reciprocal in f32.
        is_open = ~np.isfinite(x) | ~np.isfinite(dy) & (slope.low <= 0) & (slope.high >= 0)
        is_open |= (slope.magnitude > TYPES["f32"].highest) & (x != 0)
        return slope.affine(dy).freed(is_open)

    return expected_result(problem, inputs, forward if problem.is_forward else backward)


def fill(problem: EltwiseProblem, filling: Filling) -> None:
    name, op = "src" if problem.is_forward else problem.argument, problem.function
    source, values = filling.sources[name], filling.values
    if source.spec.dtype in INTEGER_RANGES:
        return
    x: Array = (values[name] if filling.is_exact else source.gaussian(2)).astype(np.float32)
    if filling.is_hard:
        edges = source.choices(*_EDGES, op.alpha, op.beta).astype(np.float32)
        x = np.where(source.random.random(x.shape, np.float32) < 0.3, edges, 3 * x)
    elif op.kind in _POSITIVE:
        x = np.abs(x) + (1 if filling.is_exact else 0.125)
    elif not filling.is_exact:
        x = source.with_outliers(x, *_OUTLIERS)
        x = np.minimum(x, _LARGEST_EXPONENT) if op.kind == "exp" else x
    if name == "dst":
        x = np.nan_to_num(postops.eltwise(op, Interval.point(x.astype(float))).value, posinf=1)
    values[name] = source.typed(x)
    if problem.is_forward:
        filling.add_subnormals(name)
        filling.add_specials(name, x.size // 16)
    else:
        filling.add_nan("diff_dst", x.size // 16)
