"""Inputs for a rotary embedding, and what it must give."""

import math

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.expected import Expected
from dnnbench.core.interval import ROUNDOFF, Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.rope.spec import RopeProblem
from dnnbench.reference.bounds import FPMATH_ROUNDOFF
from dnnbench.reference.memory_bound import Filling, expected_result, part

# Of an angle's few steps, and of the sine, the products and their sum.
_ROUNDINGS = 6


def reference(problem: RopeProblem, inputs: Tensors) -> dict[str, Expected]:
    half, index = problem.turned // 2, np.arange(problem.turned // 2)
    first, second = (2 * index, 2 * index + 1) if problem.is_adjacent else (index, half + index)
    logarithms = math.log(problem.base) * index / half
    # Frameworks find the angle in f32: by a power, or by one multiplication for each pair.
    drift = ROUNDOFF * (_ROUNDINGS + 2 * np.maximum(index, logarithms))
    rounding = _ROUNDINGS * ROUNDOFF + 3 * FPMATH_ROUNDOFF[problem.attributes.fpmath]

    def compute(piece: Piece) -> Interval:
        x, tokens = part(inputs, problem.ends[0], piece), np.arange(problem.shape[2])[piece[2]]
        angles = (problem.position + tokens[:, None]) * np.exp(-logarithms)
        a, b = x[..., first], x[..., second]
        cosines, sines = np.cos(angles), np.sin(angles if problem.is_forward else -angles)
        radius = np.zeros_like(x)
        radius[..., first] = radius[..., second] = np.hypot(a, b) * (rounding + drift * angles)
        x[..., first], x[..., second] = a * cosines - b * sines, a * sines + b * cosines
        return Interval.point(x).widened(radius)

    return expected_result(problem, inputs, compute, (3,))


def fill(problem: RopeProblem, filling: Filling) -> None:
    filling.add_nan(problem.ends[0], math.prod(problem.shape) // 50)
