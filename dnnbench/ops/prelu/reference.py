"""Inputs for a PReLU, and what it must give."""

from collections.abc import Iterator

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import Interval
from dnnbench.core.pieces import Piece, broadcast_piece, pieces
from dnnbench.ops.prelu.spec import PreluProblem
from dnnbench.reference.bounds import LARGEST_EXACT_SUM, are_small_integers, sum_radius
from dnnbench.reference.memory_bound import Filling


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
        return zip(pieces(problem.shape[0]), results, strict=True)

    return joined(parts, problem.shape[0])


def _slope_gradient(problem: PreluProblem, inputs: Tensors) -> Expected:
    data, slopes = problem.shape
    shared = tuple(dim for dim in range(len(data)) if slopes[dim] != data[dim])
    total, magnitude = np.zeros((2, *slopes))
    for own, (x, gradient) in _parts(inputs, "src", "diff_dst"):
        terms = np.where(x > 0, 0, x * gradient)
        total[own] += terms.sum(shared, keepdims=True)
        magnitude[own] += np.abs(terms).sum(shared, keepdims=True)
    result = Interval.point(total)
    is_exact = are_small_integers(inputs["src"], inputs["diff_dst"])
    if not is_exact or magnitude.max() >= LARGEST_EXACT_SUM:
        result = result.widened(sum_radius(total, magnitude, inputs["src"].size // total.size))
    return result.stored_as(problem.types[1])


def reference(problem: PreluProblem, inputs: Tensors) -> dict[str, Expected]:
    if problem.is_forward:
        return {"dst": _selected(problem, inputs, "src")}
    return {
        "diff_src": _selected(problem, inputs, "diff_dst"),
        "diff_wei": _slope_gradient(problem, inputs),
    }


def fill(problem: PreluProblem, filling: Filling) -> None:
    if filling.is_exact:
        return
    inputs, data, slopes = filling.values, filling.sources["src"], filling.sources["wei"]
    if slopes.spec.dtype not in FLOATS:
        # Slopes over their whole range would saturate nearly every result.
        inputs["wei"] = slopes.small_integers(3)
    # The larger of x and its product is right for every slope up to 1.
    inputs["wei"].reshape(-1)[:1] = 1.75 if slopes.spec.dtype in FLOATS else 2
    if filling.is_hard_float("src"):
        data.with_subnormals(inputs["src"], (*[slice(None)] * (len(data.spec.dims) - 1), slice(1)))
    # Backward, each special value spoils its slope's sum, and most sums must stay finite.
    count = data.spec.elements // 3 if problem.is_forward else slopes.spec.elements // 2
    filling.add_specials("src", count)
