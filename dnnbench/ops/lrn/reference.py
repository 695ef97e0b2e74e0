"""Inputs for a local response normalization, and what it must give."""

import math

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.expected import Expected
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32, Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.lrn.spec import LrnProblem
from dnnbench.reference.bounds import sum_radius
from dnnbench.reference.memory_bound import Filling, expected_result, part

# For the roots or the exponential of a power, and the products around it.
_ROUNDINGS = 8
_WALK_ALLOWANCE = 4
# The squares of larger values would leave little room in f32, and smaller ones none in f16.
_EXTREME_SIZE = 2**8


def _window_sums(problem: LrnProblem, values: Array) -> Array:
    for dim in problem.window_dims:
        lines = np.moveaxis(values, dim, 0)
        sums = lines.copy(order="K")
        for shift in range(1, min(problem.reach + 1, len(lines))):
            sums[shift:] += lines[:-shift]
            sums[:-shift] += lines[shift:]
        values = np.moveaxis(sums, 0, dim)
    return values


def _running_error(problem: LrnProblem, sums: Array) -> Array | float:
    """Across channels a kernel may keep one sum, adding and subtracting a square at each step. Its
    roundings then add up like a random walk."""
    if problem.algorithm != "ACROSS":
        return 0.0
    walked = np.sqrt(np.cumsum(np.where(np.isfinite(sums), sums, 0) ** 2, axis=1))
    return np.asarray(_WALK_ALLOWANCE * ROUNDOFF * walked)


def reference(problem: LrnProblem, inputs: Tensors) -> dict[str, Expected]:
    shape, gain = problem.shape, problem.gain
    terms = math.prod(min(shape.ls, shape.dims[dim]) for dim in problem.window_dims) + 1

    def compute(piece: Piece) -> Interval:
        x = part(inputs, "src", piece)
        squares = _window_sums(problem, x * x)
        base = shape.k + gain * squares
        factor = base**-shape.beta
        # Relative errors. A power may be taken as exp(-beta * log(base)).
        doubt = sum_radius(squares, squares, terms) + _running_error(problem, squares)
        of_base = gain * doubt / base + _ROUNDINGS / 2 * ROUNDOFF
        exponent = np.abs(shape.beta * np.log(base))
        of_factor = shape.beta * of_base + _ROUNDINGS * ROUNDOFF * (1 + exponent / 2)
        direct = factor * (x if problem.is_forward else part(inputs, "diff_dst", piece))
        radius = np.abs(direct) * of_factor + SMALLEST_NORMAL_F32 * (1 + np.abs(x))
        if problem.is_forward:
            return Interval.point(direct).widened(np.where(np.isinf(base), 0, radius))
        slopes, weight = direct * x / base, -2 * shape.beta * gain * x
        total, size = (_window_sums(problem, each) for each in (slopes, np.abs(slopes)))
        doubt = _window_sums(problem, np.abs(slopes) * (of_factor + of_base))
        radius += np.abs(weight) * (doubt + sum_radius(total, size, terms))
        result = Interval.point(direct + weight * total).widened(radius)
        return result.rounded(direct, weight * total)

    return expected_result(problem, inputs, compute, problem.window_dims)


def fill(problem: LrnProblem, filling: Filling) -> None:
    """The values are so large that the squares weigh as much as k. With the usual alpha, values
    near 1 would hide any fault of the window."""
    shape, source = problem.shape, filling.sources["src"]
    balanced = math.sqrt(shape.k / shape.alpha) if shape.k and shape.alpha else 1
    size = 2.0 ** round(math.log2(min(max(balanced, 1 / _EXTREME_SIZE), _EXTREME_SIZE)))
    values = filling.values["src"].astype(np.float32) * (size / 4 if filling.is_exact else size)
    filling.values["src"] = source.typed(values)
    window = shape.ls ** len(problem.window_dims)
    if problem.is_forward:
        filling.add_specials("src", values.size // (10 * window))
