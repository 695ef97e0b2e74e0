"""Timed steps that bring a tensor into a layout or type that a kernel can work on, and back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from dnnbench.core.dtypes import NARROW, bytes_of, c_type
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.native import cpus
from dnnbench.native.loops import reorder as plans
from dnnbench.native.loops.reorder import Matrix, ReorderPlan
from dnnbench.native.program import Call, Fields, Place, Prepared, Program
from dnnbench.spec.problem import Problem

LayoutTest = Callable[[Layout], bool]


def has_adjacent_channels(layout: Layout) -> bool:
    return layout.channel_block >= min(layout.dims[1], cpus.FEW_CHANNELS)


def reorder_call(
    program: Program, plan: ReorderPlan, source: Fields, result: Fields, shift: int = 0
) -> Call:
    # An 8-bit float only ever moves as it is.
    types = ["u8" if dtype in NARROW else dtype for dtype in plan.types]
    fields = {
        "from": source,
        "to": result,
        "from_type": c_type(types[0]),
        "to_type": c_type(types[1]),
        "shift": shift,
        "follows_result": plan.follows_result,
        **plan.tables,
    }
    return program.call(program.unit("reorder/reorder.c"), plan.kernel, "reorder_args", fields)


def reorder(program: Program, name: str, source: Place, result: Place, column_dim: int = 1) -> None:
    matrices = (Matrix.of(each.layout, each.dtype, column_dim) for each in (source, result))
    plan = plans.plan_reorder(next(matrices), next(matrices), program.target)
    program.step([reorder_call(program, plan, source.buffer, result.buffer)], plan.tasks)
    if source.layout != result.layout:
        program.note_reorder(name, source.layout, result.layout)


def clear_padding(program: Program, place: Place) -> None:
    for plan in plans.plan_clearing(place.layout, place.dtype):
        program.notes.append("The time includes zeroing the output's padding.")
        program.step([reorder_call(program, plan, place.buffer, place.buffer)], plan.tasks)


def readable(
    program: Program,
    spec: TensorSpec,
    tag: str | Layout,
    suits: LayoutTest = has_adjacent_channels,
    dtype: str | None = None,
) -> Place:
    """The input if its layout suits and it has the type, and otherwise a copy with the tag."""
    given = program.place(spec, tag)
    if suits(given.layout) and dtype in (None, spec.dtype):
        return given
    copy = program.temporary(f"the copy of {spec.name}", spec.laid_out(tag), dtype or spec.dtype)
    reorder(program, spec.name, given, copy)
    return copy


@contextmanager
def writable(
    program: Program,
    spec: TensorSpec,
    tag: str | Layout,
    suits: LayoutTest = has_adjacent_channels,
    dtype: str | None = None,
    column_dim: int = 1,
    clears_padding: bool = False,
) -> Iterator[Place]:
    """Where the steps that are added inside should write an output. `clears_padding` says that they
    zero its padding themselves."""
    given = program.place(spec, tag)
    if suits(given.layout) and dtype in (None, spec.dtype):
        yield given
        if clears_padding:
            return
    else:
        copy = program.temporary(
            f"the copy of {spec.name}", spec.laid_out(tag), dtype or spec.dtype
        )
        if spec.role == "state":
            reorder(program, spec.name, given, copy, column_dim)
        yield copy
        reorder(program, spec.name, copy, given, column_dim)
    clear_padding(program, given)


def prepare_empty(problem: Problem, program: Program) -> Prepared:
    """For a problem without work. Outputs that sum over nothing are zero."""
    for spec in (spec for spec in problem.tensors.values() if spec.is_written):
        place = program.place(replace(spec, shares=None))
        if spec.dtype in NARROW:
            size = bytes_of(place.layout.size, spec.dtype)
            place = Place(place.address, Layout.from_tag((1, size), "ab"), "u8")
        if spec.elements:
            plan = plans.plan_zeroing(Matrix.of(place.layout, place.dtype))
            program.step([reorder_call(program, plan, place.buffer, place.buffer)], plan.tasks)
            clear_padding(program, place)
    return Prepared(problem, "none")
