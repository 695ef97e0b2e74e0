"""Its inputs, and what it must give."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import TYPES
from dnnbench.core.expected import Expected
from dnnbench.core.interval import Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.pool.spec import PoolProblem
from dnnbench.reference.bounds import LARGEST_EXACT_SUM, sum_radius
from dnnbench.reference.memory_bound import (
    Filling,
    expected_result,
    part,
    through_f32,
)
from dnnbench.reference.statistics import LARGE_MEAN
from dnnbench.reference.windows import Terms, window_sums
from dnnbench.spec.window import Axis


def _averaging(axis: Axis, counts_padding: bool) -> Terms:
    outputs, taps = np.indices((axis.output, axis.kernel)).reshape(2, -1)
    inputs = outputs * axis.stride - axis.padding + taps * (axis.dilation + 1)
    inside = (inputs >= 0) & (inputs < axis.input)
    outputs, inputs = outputs[inside], inputs[inside]
    divisors = (
        np.full(len(outputs), axis.kernel) if counts_padding else np.bincount(outputs)[outputs]
    )
    return Terms(outputs, inputs, 1 / divisors)


def _taps(problem: PoolProblem) -> Iterator[tuple[Piece, Piece]]:
    """In the order of the scan: the outputs that have the tap inside, and what it reads."""
    by_axis = ([axis.tap_slices(tap) for tap in range(axis.kernel)] for axis in problem.shape.axes)
    for pairs in product(*by_axis):
        outputs, inputs = zip(*pairs, strict=True)
        yield (slice(None), slice(None), *outputs), (slice(None), slice(None), *inputs)


def _maxima(problem: PoolProblem, x: Array) -> Array:
    """NaN if a window has one, and minus infinity if it has nothing."""
    largest = np.full((*x.shape[:2], *problem.shape.dst_dims[2:]), -np.inf)
    for outputs, inputs in _taps(problem):
        np.maximum(largest[outputs], x[inputs], out=largest[outputs])
    return largest


def _maximum(problem: PoolProblem, x: Array) -> Interval:
    """A NaN may win or be passed over, and minus infinity may lose against the start."""
    largest = _maxima(problem, x)
    value = np.maximum(largest, TYPES[problem.types[1]].lowest)
    result = through_f32(value) if "s32" in problem.types else Interval.point(value)
    is_open = np.isnan(largest)
    if np.isneginf(x).any():
        is_open |= np.isneginf(largest) & (_maxima(problem, np.zeros_like(x)) == 0)
    return result.freed(is_open)


def _routed(problem: PoolProblem, x: Array, dy: Array) -> Interval:
    largest, (value, magnitude) = _maxima(problem, x), np.zeros((2, *x.shape))
    waiting = largest > TYPES[problem.types[1]].lowest
    for outputs, inputs in _taps(problem):
        wins = waiting[outputs] & (x[inputs] == largest[outputs])
        waiting[outputs] &= ~wins
        value[inputs] += np.where(wins, dy[outputs], 0)
        magnitude[inputs] += np.where(wins, np.abs(dy[outputs]), 0)
    result = Interval.point(value)
    if np.array_equal(dy, np.rint(dy)) and magnitude.max() < LARGEST_EXACT_SUM:
        return result
    return result.widened(sum_radius(value, magnitude, problem.shape.taps) * (magnitude > 0))


def reference(problem: PoolProblem, inputs: Tensors) -> dict[str, Expected]:
    dims = problem.tensors[problem.ends[1]].dims
    axes = [_averaging(axis, problem.algorithm == "avg_p") for axis in problem.shape.axes]

    def compute(piece: Piece) -> Interval:
        given = part(inputs, problem.ends[0], piece[:2])
        if problem.algorithm != "max":
            return window_sums(given, axes, dims[2:], problem.is_forward)
        if problem.is_forward:
            return _maximum(problem, given)
        return _routed(problem, part(inputs, "src", piece[:2]), given)

    return expected_result(problem, inputs, compute, range(2, len(dims)))


def fill(problem: PoolProblem, filling: Filling) -> None:
    """Hard planes are all negative, or full of ties, or far from zero. Some real ones are all
    negative too."""
    source = filling.sources.get("src")
    if source and filling.is_hard:
        kinds = filling.by_line("src", range(2, len(source.spec.dims)), 4)
        x = filling.values["src"].astype(float)
        planes = (-np.abs(x) - 1, np.rint(x) % 2 - 3, x + LARGE_MEAN.get(source.spec.dtype, 0), x)
        filling.values["src"] = source.typed(
            np.select([kinds == kind for kind in range(4)], planes)
        )
    elif source and not filling.is_exact and problem.algorithm == "max":
        filling.give_one_sign("src", range(2, len(source.spec.dims)), -1)
    name = problem.ends[0]
    filling.add_specials(name, filling.values[name].size // (16 * problem.shape.taps))
