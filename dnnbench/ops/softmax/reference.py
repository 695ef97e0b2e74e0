"""Its inputs, and what it must give.

A kernel fails on them if it subtracts no maximum, or only that of a part. Hard rows lie near 1e5
or -1e5, or are masked in part or wholly.
"""

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import INTEGER_RANGES, TYPES
from dnnbench.core.expected import Expected
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32, Interval
from dnnbench.core.pieces import Piece
from dnnbench.core.postops import PostOp
from dnnbench.ops.softmax.spec import SoftmaxProblem
from dnnbench.reference import postops
from dnnbench.reference.bounds import sum_radius
from dnnbench.reference.memory_bound import (
    Filling,
    expected_result,
    part,
    scaled_as_src,
)
from dnnbench.reference.statistics import LARGE_MEAN

# Of one exponential or logarithm, besides the rounding of its argument.
_FUNCTION_ERROR = 2e-6
_ARGUMENT_ROUNDINGS = 4
_HIGH_SCORE, _LOW_SCORE, _MASK = 100, -115, -1e4


def _forward(problem: SoftmaxProblem, x: Array) -> Interval:
    axis = problem.axis
    largest = x.max(axis, keepdims=True)
    if problem.algorithm == "SOFTMAX_INF_AS_ZERO":
        largest[largest == -np.inf] = 0
    shifted = x - largest
    powers = np.exp(shifted)
    total = powers.sum(axis, keepdims=True)
    distance = np.where(np.isfinite(shifted), -shifted, 0)
    own = _FUNCTION_ERROR + _ARGUMENT_ROUNDINGS * ROUNDOFF * distance
    doubt = sum_radius(total, total, x.shape[axis]) + (own * powers).sum(axis, keepdims=True)
    total[total == 0] = 1
    if problem.is_log:
        radius = own + doubt / total + _FUNCTION_ERROR * np.log(total)
        return Interval.point(shifted - np.log(total)).widened(radius)
    value = powers / total
    # An exponential in the lowest binade may be flushed to zero. A masked one must be zero.
    radius = value * (own + doubt / total) + 2 * SMALLEST_NORMAL_F32 * np.isfinite(shifted)
    return Interval.point(value).widened(radius)


def _backward(problem: SoftmaxProblem, y: Array, dy: Array) -> Interval:
    axis = problem.axis
    terms = dy if problem.is_log else dy * y
    total, size = (each.sum(axis, keepdims=True) for each in (terms, np.abs(terms)))
    doubt = sum_radius(total, size, y.shape[axis] + 1)
    if not problem.is_log:
        return (
            Interval.point(y * (dy - total)).widened(np.abs(y) * doubt).rounded(y * dy, y * total)
        )
    powers = postops.eltwise(PostOp("exp"), Interval.point(y))
    return powers.affine(-total, dy).widened(powers.magnitude * doubt)


def reference(problem: SoftmaxProblem, inputs: Tensors) -> dict[str, Expected]:
    def compute(piece: Piece) -> Interval:
        if not problem.is_forward:
            return _backward(problem, part(inputs, "dst", piece), part(inputs, "diff_dst", piece))
        x = inputs["src"][piece]
        x = x if problem.types[0] == "f64" else x.astype(np.float32)
        return scaled_as_src(_forward(problem, x.astype(float)), inputs)

    return expected_result(problem, inputs, compute, [problem.axis])


def _hard_lines(problem: SoftmaxProblem, filling: Filling, name: str, x: Array) -> Array:
    source, axis = filling.sources[name], problem.axis
    kinds, large = filling.by_line(name, [axis], 8), LARGE_MEAN[source.spec.dtype]
    size = problem.shape[axis]
    place = np.arange(size).reshape(-1, *[1] * (x.ndim - 1 - axis))
    is_masked = (source.random.random(x.shape, np.float32) < 0.5) & (place > 0)
    lines = (
        x + 10 * large,
        x - 10 * large,
        x * 30,
        np.where(is_masked, -np.inf, x),
        np.where(place < size * 3 // 4, -np.inf, x),
        np.where(is_masked, max(TYPES[source.spec.dtype].lowest, TYPES["f32"].lowest), x),
        np.where(place == size - 1, 120, x),
        np.full_like(x, 3),
    )
    return np.select([kinds == kind for kind in range(8)], lines)


def _real_lines(problem: SoftmaxProblem, filling: Filling, x: Array) -> Array:
    """As in attention. Scores pass 89, where an exponential overflows, and whole rows lie as far
    below zero. One score may stand that far above its row, and either end may be masked."""
    axis, size = problem.axis, problem.shape[problem.axis]
    kinds, lines = filling.in_turn("src", [axis], 8), np.moveaxis(x, axis, -1)
    kinds = np.moveaxis(kinds, axis, -1)[..., 0]
    lines[kinds == 0] += _HIGH_SCORE
    lines[kinds == 1] += _LOW_SCORE
    lines[kinds == 2, -1] += _HIGH_SCORE
    lines[kinds == 3, size - size // 3 :] += _MASK
    lines[kinds == 4, : size // 3] = _MASK if problem.is_log else -np.inf
    return x


def fill(problem: SoftmaxProblem, filling: Filling) -> None:
    name, axis = "src" if problem.is_forward else "dst", problem.axis
    source = filling.sources[name]
    if source.spec.dtype in INTEGER_RANGES:
        # Over their whole range, nearly all results would be 0.
        filling.values[name] = source.real() if filling.is_hard else source.small_integers(4)
        return
    x = (source.small_integers(4) if filling.is_exact else source.gaussian(2)).astype(np.float32)
    if filling.is_hard_float(name):
        x = _hard_lines(problem, filling, name, x)
    elif not filling.is_exact and problem.is_forward and source.spec.dtype in LARGE_MEAN:
        x = _real_lines(problem, filling, x)
    if not problem.is_forward:
        x -= x.max(axis, keepdims=True)
        x -= np.log(np.exp(x).sum(axis, keepdims=True))
        x = np.maximum(x, -1e4) if problem.is_log else np.exp(x)
    elif filling.is_hard_float(name):
        x = np.where(filling.by_line(name, [axis], 16) == 15, -np.inf, x)
    filling.values[name] = source.typed(x)
    filling.add_specials(problem.ends[0], x.size // problem.shape[axis] // 16 * problem.is_forward)
