"""Inputs for a batch normalization, and what it must give."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import ROUNDOFF, Interval
from dnnbench.core.pieces import Piece, pieces
from dnnbench.core.postops import PostOp
from dnnbench.ops.bnorm.spec import BnormProblem
from dnnbench.reference.bounds import sum_radius
from dnnbench.reference.data import Source
from dnnbench.reference.memory_bound import Filling
from dnnbench.reference.postops import eltwise
from dnnbench.reference.statistics import LARGE_MEAN, ROUNDINGS, Statistics, real_lines

_FEWEST_CHANNELS_FOR_SPECIALS = 4


class Normalization:
    def __init__(self, problem: BnormProblem, inputs: Tensors) -> None:
        dims = problem.shape.dims
        self.problem, self.inputs = problem, inputs
        self.count = math.prod(dims) // dims[1]
        self.parts = list(pieces(dims))
        self._channel_shape = (dims[1], *[1] * (len(dims) - 2))
        if "mean" in inputs:
            self.statistics = Statistics(self.given("mean", 0), self.given("variance", 1))
        else:
            self.statistics = self._measure()
        self.deviation = np.sqrt(self.statistics.variance + problem.shape.epsilon)
        self.gain = self.given("scale", 1) / self.deviation

    def given(self, name: str, otherwise: float) -> Array:
        values = self.inputs.get(name, np.full(self._channel_shape, otherwise))
        return values.astype(float).reshape(self._channel_shape)

    def data(self, name: str, piece: Piece) -> Array:
        return self.inputs[name][piece].astype(float)

    def total(self, terms: Array) -> Array:
        return np.asarray(terms.sum((0, *range(2, terms.ndim)))).reshape(self._channel_shape)

    def joined(self, results: Callable[[], Iterable[Expected]]) -> Expected:
        return joined(lambda: zip(self.parts, results(), strict=True), self.problem.shape.dims)

    def _measure(self) -> Statistics:
        count, mean, size, variance = self.count, *np.zeros((3, *self._channel_shape))
        for piece in self.parts:
            mean += self.total(self.data("src", piece))
        mean /= count
        for piece in self.parts:
            values = self.data("src", piece)
            size += self.total(np.abs(values)) / count
            variance += self.total((values - mean) ** 2) / count
        return Statistics.measured(mean, variance, size, count)

    def before_relu(self, piece: Piece) -> Interval:
        result = self.statistics.normalized(
            self.data("src", piece), self.problem.shape.epsilon, self.given("scale", 1),
            self.given("shift", 0), may_fold=self.problem.dtype == "s8",
        )  # fmt: skip
        if "src_add" in self.inputs:
            result = result.affine(1.0, self.data("src_add", piece))
        return result


def _per_channel(value: Array, radius: Array | float) -> Expected:
    return Interval.point(value.ravel()).widened(np.ravel(radius)).rounded().stored_as("f32")


def _forward(n: Normalization) -> dict[str, Expected]:
    problem, statistics, slope = n.problem, n.statistics, n.problem.relu_slope

    def result(piece: Piece) -> Expected:
        x = n.before_relu(piece)
        return (x if slope is None else eltwise(PostOp("relu", slope), x)).stored_as(problem.dtype)

    return {
        "dst": n.joined(lambda: map(result, n.parts)),
        "mean": _per_channel(statistics.mean, statistics.mean_radius),
        "variance": _per_channel(statistics.variance, statistics.variance_radius),
    }


def _backward(n: Normalization) -> dict[str, Expected]:
    problem, count = n.problem, n.count

    def parts() -> Iterator[tuple[Array, Array]]:
        for piece in n.parts:
            gradient = n.data("diff_dst", piece)
            if problem.has_mask:
                gradient = np.where(n.before_relu(piece).value > 0, gradient, 0)
            yield gradient, (n.data("src", piece) - n.statistics.mean) / n.deviation

    sums = np.zeros((4, *n.gain.shape))
    for gradient, normalized in parts():
        terms = (gradient, gradient * normalized)
        sums += [n.total(each) for each in (*terms, *map(np.abs, terms))]
    diff_shift, diff_scale = sums[:2]
    shift_radius, scale_radius = sum_radius(sums[:2], sums[2:], count + ROUNDINGS)
    scale_radius += ROUNDINGS * ROUNDOFF * sums[3]

    def diff_src(gradient: Array, normalized: Array) -> Expected:
        if "G" in problem.flags:
            return Interval.point(gradient).affine(n.gain).stored_as(problem.dtype)
        tilt = normalized * diff_scale / count
        size = np.abs(gradient) + np.abs(diff_shift) / count + np.abs(tilt)
        inherited = (shift_radius + np.abs(normalized) * scale_radius) / count
        radius = np.abs(n.gain) * (inherited + 2 * ROUNDINGS * ROUNDOFF * size)
        value = n.gain * (gradient - diff_shift / count - tilt)
        return Interval.point(value).widened(radius).stored_as(problem.dtype)

    expected = {
        "diff_src": n.joined(lambda: (diff_src(*part) for part in parts())),
        "diff_scale": _per_channel(diff_scale, scale_radius),
        "diff_shift": _per_channel(diff_shift, shift_radius),
    }
    if "A" in problem.flags:
        expected["diff_src_add"] = n.joined(
            lambda: (Interval.point(gradient).stored_as(problem.dtype) for gradient, _ in parts())
        )
    return expected


def reference(problem: BnormProblem, inputs: Tensors) -> dict[str, Expected]:
    expected = (_forward if problem.is_forward else _backward)(Normalization(problem, inputs))
    return {name: expected[name] for name, spec in problem.tensors.items() if spec.is_written}


def _mirrored(source: Source) -> Array:
    """Pairs of values around a whole mean, so that every sum of the statistics is exact."""
    by_channel = np.moveaxis(source.small_integers(8), 1, 0)
    values = by_channel.reshape(len(by_channel), -1).astype(np.int8)
    half = values.shape[1] // 2
    values[:, half : values.shape[1] - half] = 0
    values[:, values.shape[1] - half :] = -source.random.permutation(values[:, :half], axis=1)
    values += source.random.integers(-2, 3, (len(values), 1), np.int8)
    return source.typed(np.moveaxis(values.reshape(by_channel.shape), 0, 1))


def _source_values(problem: BnormProblem, source: Source, kind: str) -> Array:
    dims = problem.shape.dims
    if kind == "exact":
        return _mirrored(source)
    if problem.dtype == "s8":
        return source.real()
    if kind == "real":
        values = source.random.standard_normal(dims, np.float32)
        finds_statistics = problem.is_forward and "G" not in problem.flags
        real_lines(source, np.moveaxis(values, 1, 0), finds_statistics)
        return source.typed(values)
    values = source.gaussian(mean=LARGE_MEAN[problem.dtype])
    # A special value spoils its whole channel, so they keep to the last two.
    if dims[1] >= _FEWEST_CHANNELS_FOR_SPECIALS and problem.is_forward:
        source.with_subnormals(values, (slice(None), slice(1)))
        source.with_specials(values[:, -2], 1)
        source.with_specials(values[:, -1], 3)
    return values


def _fill_statistics(
    problem: BnormProblem, inputs: Tensors, sources: dict[str, Source], kind: str
) -> None:
    if kind == "exact":
        inputs["mean"] = sources["mean"].small_integers(2)
        # With epsilon these are squares of powers of two, so that the normalization is exact.
        squares = sources["variance"].choices(1, 4, 16)
        inputs["variance"] = np.maximum(
            squares - np.float32(problem.shape.epsilon), np.float32(0.25)
        )
    else:
        own = Normalization(problem, {"src": inputs["src"]}).statistics
        inputs["mean"] = np.nan_to_num(own.mean.ravel(), posinf=0, neginf=0).astype(np.float32)
        variance = np.nan_to_num(own.variance.ravel(), nan=1)
        inputs["variance"] = (variance + sources["variance"].uniform(0.01, 0.1)).astype(np.float32)


def avoid_ties(problem: BnormProblem, inputs: Tensors) -> None:
    """Where rounding could decide whether the ReLU passes a value, no gradient comes in."""
    if problem.is_forward or not problem.has_mask:
        return
    normalization = Normalization(problem, inputs)
    for piece in normalization.parts:
        result = normalization.before_relu(piece)
        inputs["diff_dst"][piece][(result.low <= 0) & (result.high > 0)] = 0


def fill(problem: BnormProblem, filling: Filling) -> None:
    inputs, sources = filling.values, filling.sources
    inputs["src"] = _source_values(problem, sources["src"], filling.kind)
    if "mean" in sources:
        _fill_statistics(problem, inputs, sources, filling.kind)
    if scale := sources.get("scale"):
        deviation = 40 if problem.dtype == "s8" else 1
        exact = scale.choices(-2, 0.5, 1, 2)
        inputs["scale"] = exact if filling.is_exact else scale.gaussian(deviation)
    avoid_ties(problem, inputs)
