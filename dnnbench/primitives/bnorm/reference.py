"""What a batch normalization must give, with the bounds of its rounding errors."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import ROUNDOFF, Interval
from dnnbench.core.pieces import Piece, pieces
from dnnbench.core.postops import PostOp
from dnnbench.primitives.bnorm.problem import BnormProblem
from dnnbench.primitives.bounds import sum_radius
from dnnbench.primitives.postops import eltwise
from dnnbench.primitives.statistics import ROUNDINGS, Statistics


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
    outputs = [spec for spec in problem.tensors.values() if spec.role == "output"]
    if problem.shape.dims[0] == 0:
        return {spec.name: Expected.exactly(np.zeros(spec.dims, np.float32)) for spec in outputs}
    expected = (_forward if problem.is_forward else _backward)(Normalization(problem, inputs))
    return {spec.name: expected[spec.name] for spec in outputs}
