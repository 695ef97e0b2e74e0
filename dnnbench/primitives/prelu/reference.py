"""What a PReLU must give."""

from collections.abc import Iterator

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import Interval
from dnnbench.core.pieces import Piece, broadcast_piece, pieces
from dnnbench.primitives.bounds import are_small_integers, sum_radius
from dnnbench.primitives.prelu.problem import PreluProblem

_LARGEST_EXACT_SUM = 2**24


def _parts(inputs: Tensors, *names: str) -> Iterator[tuple[Piece, list[Array]]]:
    """A piece at a time, with the place of its slopes."""
    for piece in pieces(inputs["src"].shape):
        own = broadcast_piece(piece, inputs["wei"].shape)
        yield own, [inputs[name][own if name == "wei" else piece].astype(float) for name in names]


def _selected(problem: PreluProblem, inputs: Tensors, name: str) -> Expected:
    """The tensor where src is positive, and elsewhere its product with the slopes."""

    def part(x: Array, values: Array, slopes: Array) -> Expected:
        result = Interval.point(np.where(x > 0, values, values * slopes))
        # One product of floats has one correct rounding. s32 passes through f32 on its way.
        return (result.rounded() if "s32" in problem.types else result).stored_as(problem.types[0])

    def parts() -> Iterator[tuple[Piece, Expected]]:
        results = (part(*arrays) for _, arrays in _parts(inputs, "src", name, "wei"))
        return zip(pieces(problem.dims[0]), results, strict=True)

    return joined(parts, problem.dims[0])


def _slope_gradient(problem: PreluProblem, inputs: Tensors) -> Expected:
    data, slopes = problem.dims
    shared = tuple(dim for dim in range(len(data)) if slopes[dim] != data[dim])
    total, magnitude = np.zeros((2, *slopes))
    for own, (x, gradient) in _parts(inputs, "src", "diff_dst"):
        terms = np.where(x > 0, 0, x * gradient)
        total[own] += terms.sum(shared, keepdims=True)
        magnitude[own] += np.abs(terms).sum(shared, keepdims=True)
    result = Interval.point(total)
    is_exact = are_small_integers(inputs["src"], inputs["diff_dst"])
    if not is_exact or magnitude.max() >= _LARGEST_EXACT_SUM:
        result = result.widened(sum_radius(total, magnitude, inputs["src"].size // total.size))
    return result.stored_as(problem.types[1])


def reference(problem: PreluProblem, inputs: Tensors) -> dict[str, Expected]:
    if inputs["src"].size == 0:
        outputs = (spec for spec in problem.tensors.values() if spec.role == "output")
        return {spec.name: Expected.exactly(np.zeros(spec.dims, np.float32)) for spec in outputs}
    if problem.is_forward:
        return {"dst": _selected(problem, inputs, "src")}
    return {
        "diff_src": _selected(problem, inputs, "diff_dst"),
        "diff_wei": _slope_gradient(problem, inputs),
    }
