"""Its inputs, and what it must give."""

import math

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.expected import Expected
from dnnbench.core.interval import ROUNDOFF, Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.resampling.spec import ResamplingProblem
from dnnbench.reference.memory_bound import (
    Filling,
    expected_result,
    part,
)
from dnnbench.reference.statistics import LARGE_MEAN
from dnnbench.reference.windows import Terms, window_sums

# Of the ratio of the sizes, its reciprocal, the product and the difference.
_PLACE_ROUNDINGS = 4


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


def _slopes(inputs: int, outputs: int) -> Terms:
    """How much of each input a result may gain or lose, if a kernel finds its place by other steps.
    Near a whole place, that may be in either of two intervals."""
    results = np.arange(outputs)
    place = (results + 0.5) * inputs / outputs - 0.5
    doubt = _PLACE_ROUNDINGS * ROUNDOFF * (place + 0.5) * (inputs != outputs)
    first, last = (np.floor(place + shift).astype(int) for shift in (-doubt, doubt))
    sources = np.clip(np.concatenate([first, first + 1, last, last + 1]), 0, inputs - 1)
    return Terms(np.tile(results, 4), sources, np.tile(doubt / 2, 4))


def reference(problem: ResamplingProblem, inputs: Tensors) -> dict[str, Expected]:
    dims = problem.tensors[problem.ends[1]].dims
    is_linear = problem.algorithm == "linear"
    axes = [_terms(*sizes, is_linear) for sizes in problem.sizes]
    doubts = [_slopes(*sizes) for sizes in problem.sizes if is_linear]

    def compute(piece: Piece) -> Interval:
        given = part(inputs, problem.ends[0], piece[:2])
        x = window_sums(given, axes, dims[2:], problem.is_forward, is_linear, doubts)
        return x.rounded() if problem.types[0] == "s32" else x

    return expected_result(problem, inputs, compute, range(2, len(dims)))


def fill(problem: ResamplingProblem, filling: Filling) -> None:
    name = problem.ends[0]
    if filling.is_hard_float(name):
        source = filling.sources[name]
        filling.values[name] = source.gaussian(mean=LARGE_MEAN[source.spec.dtype])
    filling.add_nan(name, min(map(math.prod, problem.shape)) // 64)
