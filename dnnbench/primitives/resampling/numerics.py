"""Its inputs, and what it must give. docs/checking.md says what each fill is for."""

import math

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.interval import Expected, Interval
from dnnbench.core.pieces import Piece
from dnnbench.primitives.memory_bound.numerics import (
    Filling,
    expected_result,
    part,
)
from dnnbench.primitives.memory_bound.windows import Terms, window_sums
from dnnbench.primitives.resampling.driver import ResamplingProblem
from dnnbench.primitives.statistics import LARGE_MEAN


def _terms(inputs: int, outputs: int, is_linear: bool) -> Terms:
    """The place in the input is defined in f32, and in this order."""
    results, half = np.arange(outputs), np.float32(0.5)
    scaled = (results.astype(np.float32) + half) * np.float32(inputs) / np.float32(outputs)
    place = np.clip((scaled - half).astype(float), 0, inputs - 1)
    if not is_linear:
        return Terms(results, np.floor(place + 0.5).astype(int), np.ones(outputs))
    left = np.floor(place).astype(int)
    weights = np.concatenate([1 - (place - left), place - left])
    both = np.tile(results, 2), np.concatenate([left, left + 1]), weights
    return Terms(*(each[weights > 0] for each in both))


def reference(problem: ResamplingProblem, inputs: Tensors) -> dict[str, Expected]:
    dims = problem.tensors[problem.ends[1]].dims
    is_linear = problem["alg"] == "linear"
    axes = [_terms(*sizes, is_linear) for sizes in problem.sizes]

    def compute(piece: Piece) -> Interval:
        x = window_sums(
            part(inputs, problem.ends[0], piece[:2]), axes, dims[2:], problem.is_forward, is_linear
        )
        return x.rounded() if problem["sdt"] == "s32" else x

    return expected_result(problem, inputs, compute, range(2, len(dims)))


def fill(problem: ResamplingProblem, filling: Filling) -> None:
    name = problem.ends[0]
    if filling.is_hard_float(name):
        source = filling.sources[name]
        filling.values[name] = source.gaussian(mean=LARGE_MEAN[source.spec.dtype])
    filling.add_nan(name, min(map(math.prod, problem.shape)) // 64)
