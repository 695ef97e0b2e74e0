"""Where a group's part of a tensor lies."""

from dataclasses import replace

from dnnbench.core.dtypes import bytes_of
from dnnbench.core.layout import Layout
from dnnbench.native.program import Place
from dnnbench.ops.matmul.grouped.spec import GroupedProblem, Part
from dnnbench.ops.matmul.spec import SLOTS, MatmulProblem


def places_of(problem: GroupedProblem, part: Part, whole: dict[str, Place]) -> dict[str, Place]:
    def one(name: str, place: Place) -> Place:
        first, strides = problem.piece(name, part).start or 0, place.layout.strides
        layout = Layout(part.problem.tensors[name].dims, strides[-2:])
        return Place(place.address + bytes_of(first * strides[0], place.dtype), layout, place.dtype)

    return {name: one(name, place) for name, place in whole.items()}


def laid_out(part: Part, places: dict[str, Place]) -> MatmulProblem:
    """Weights without a place are constant."""
    src, wei, dst = (places[name].layout.strides if name in places else () for name in SLOTS)
    return replace(part.problem, tags=MatmulProblem.tags, strides=(src, wei, dst))
