"""Inputs for a layer or group normalization, and what it must give."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import BYTES, FLOATS
from dnnbench.core.expected import Expected
from dnnbench.core.interval import ROUNDOFF, Interval, Operand
from dnnbench.core.pieces import Piece, pieces_across
from dnnbench.reference import memory_bound as numerics
from dnnbench.reference.bounds import sum_radius
from dnnbench.reference.statistics import LARGE_MEAN, ROUNDINGS, Statistics, real_lines
from dnnbench.spec.normalization import NormProblem

_OUTLIER = 60


class _Groups:
    """The data as (line, group, channel of the group, pixel). A piece has whole lines."""

    def __init__(self, problem: NormProblem, inputs: Tensors) -> None:
        self.problem, self.inputs, self.dims = problem, inputs, problem.tensors["src"].dims
        dim = problem.channel_dim
        self.outer, self.whole = self.dims[:dim], range(dim, len(self.dims))
        self.shape = (
            problem.groups,
            self.dims[dim] // problem.groups,
            math.prod(self.dims[dim + 1 :]),
        )
        self.count, self.is_rms = self.shape[1] * self.shape[2], "M" in problem.flags

    def data(self, name: str, piece: Piece) -> Array:
        return self.inputs[name][piece].astype(np.float32).astype(float).reshape(-1, *self.shape)

    def per_channel(self, name: str, otherwise: float) -> Operand:
        if name not in self.inputs:
            return otherwise
        return self.inputs[name].astype(float).reshape(*self.shape[:2], 1)

    def per_group(self, values: Array, piece: Piece) -> Array:
        """A view of an array that has the statistics' shape."""
        return values.reshape(*self.outer, -1)[piece[: len(self.outer)]]

    def average(self, values: Array) -> Array:
        return np.asarray(values.mean((2, 3), keepdims=True))

    def measure(self, x: Array) -> Statistics:
        mean = np.zeros((*x.shape[:2], 1, 1)) if self.is_rms else self.average(x)
        size = mean if self.is_rms else self.average(np.abs(x))
        return Statistics.measured(mean, self.average((x - mean) ** 2), size, self.count)

    def given(self, piece: Piece) -> Statistics:
        mean, variance = (
            self.per_group(self.inputs.get(name, 0 * self.inputs["variance"]), piece)
            .astype(float)
            .reshape(-1, self.shape[0], 1, 1)
            for name in ("mean", "variance")
        )
        return Statistics(mean, variance)

    def expected(self, compute: Callable[[Piece], Interval]) -> dict[str, Expected]:
        """The other outputs are found on the way, so every piece is computed at least once."""
        expected = numerics.expected_result(self.problem, self.inputs, compute, self.whole)
        if sum(spec.is_written for spec in self.problem.tensors.values()) > 1:
            deque(expected[self.problem.ends[1]].parts(), maxlen=0)
        return expected

    def logical(self, x: Interval, piece: Piece) -> Interval:
        dims = self.inputs["src"][piece].shape
        return x.moved(lambda values: values.reshape(dims))


def _forward(problem: NormProblem, inputs: Tensors) -> dict[str, Expected]:
    groups = _Groups(problem, inputs)
    found = np.zeros((4, *groups.outer, problem.groups))
    scale, shift = groups.per_channel("scale", 1), groups.per_channel("shift", 0)

    def compute(piece: Piece) -> Interval:
        x = groups.data("src", piece)
        statistics = groups.given(piece) if "variance" in inputs else groups.measure(x)
        for whole, values in zip(found, vars(statistics).values(), strict=True):
            own = groups.per_group(whole, piece)
            own[...] = np.reshape(values, own.shape) if np.ndim(values) else values
        is_integer = problem.tensors["src"].dtype not in FLOATS
        result = statistics.normalized(x, problem.epsilon, scale, shift, may_fold=is_integer)
        return numerics.scaled_as_src(groups.logical(result, piece), inputs)

    expected = groups.expected(compute)
    for name, value, radius in zip(("mean", "variance"), found[:2], found[2:], strict=True):
        if (spec := problem.tensors.get(name)) and not spec.is_read:
            x = Interval.point(value).widened(radius).rounded().freed(np.isinf(value))
            expected[name] = x.moved(
                lambda v: v.reshape(problem.tensors["variance"].dims)
            ).stored_as("f32")
    return expected


def _backward(problem: NormProblem, inputs: Tensors) -> dict[str, Expected]:
    groups = _Groups(problem, inputs)
    scale, terms = groups.per_channel("scale", 1), groups.count + ROUNDINGS
    sums = np.zeros((4, *groups.shape[:2]))

    def average(values: Array) -> tuple[Array, Array]:
        mean, size = groups.average(values), groups.average(np.abs(values))
        return mean, sum_radius(mean, size, terms) + ROUNDINGS * ROUNDOFF * size

    def compute(piece: Piece) -> Interval:
        statistics, dy = groups.given(piece), groups.data("diff_dst", piece)
        gain = 1 / np.sqrt(statistics.variance + problem.epsilon)
        x, g = (groups.data("src", piece) - statistics.mean) * gain, dy * scale
        sums[:] += [each.sum((0, 3)) for each in (dy * x, dy, np.abs(dy * x), np.abs(dy))]
        value, radius = g, 2 * ROUNDINGS * ROUNDOFF * np.abs(g)
        if "G" not in problem.flags:
            for factor, of in ((x, g * x), (1, g))[: 1 if groups.is_rms else 2]:
                mean, doubt = average(of)
                value = value - factor * mean
                radius += np.abs(factor) * (doubt + 2 * ROUNDINGS * ROUNDOFF * np.abs(mean))
        return groups.logical(Interval.point(gain * value).widened(gain * radius).rounded(), piece)

    expected = groups.expected(compute)
    values, sizes = sums.reshape(2, 2, -1)
    count = inputs["src"].size // values.shape[1] + ROUNDINGS
    for name, value, size in zip(("diff_scale", "diff_shift"), values, sizes, strict=True):
        if spec := problem.tensors.get(name):
            radius = sum_radius(value, size, count) + ROUNDINGS * ROUNDOFF * size
            expected[name] = numerics.stored(Interval.point(value).widened(radius), spec.dtype)
    return expected


def reference(problem: NormProblem, inputs: Tensors) -> dict[str, Expected]:
    return (_forward if problem.is_forward else _backward)(problem, inputs)


def _source_values(problem: NormProblem, filling: numerics.Filling, lines: int) -> Array:
    """Most hard lines have a large mean, and some are constant. The rest begin with an outlier."""
    source = filling.sources["src"]
    values = source.random.standard_normal(source.spec.dims, np.float32).reshape(lines, -1)
    if filling.is_hard:
        kinds = source.random.permutation(max(lines, 8))[:lines] % 8
        values[(kinds == 7) & (problem.epsilon > 0)] = 0.25
        values[kinds == 6, 0] = _OUTLIER
        values[kinds != 6] += LARGE_MEAN[source.spec.dtype]
    else:
        real_lines(source, values, finds_statistics="variance" not in filling.values)
    return source.typed(values.reshape(source.spec.dims))


def fill(problem: NormProblem, filling: numerics.Filling) -> None:
    values, sources = filling.values, filling.sources
    groups = _Groups(problem, values)
    lines = values["src"].size // groups.count
    if problem.tensors["src"].dtype in FLOATS and not filling.is_exact:
        values["src"] = _source_values(problem, filling, lines)
    if "scale" in values and not filling.is_exact:
        values["scale"] = sources["scale"].gaussian(
            40 if problem.tensors[problem.ends[1]].dtype in BYTES else 1
        )
    if "variance" in values:
        found = np.zeros((2, *groups.outer, problem.groups), np.float32)
        for piece in pieces_across(groups.dims, groups.whole):
            statistics = groups.measure(groups.data("src", piece))
            for whole, own in zip(found, (statistics.mean, statistics.variance), strict=True):
                np.copyto(view := groups.per_group(whole, piece), own.reshape(view.shape))
        found[1] += sources["variance"].random.uniform(0.01, 0.1, found[1].shape)
        for name, whole in zip(("mean", "variance"), found, strict=True):
            if name in values:
                values[name] = whole.reshape(values[name].shape)
    if problem.is_forward:
        filling.add_nan("src", lines // 8)
