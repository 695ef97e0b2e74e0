"""Adds the steps that move a tensor between layouts and types."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import dim_offsets, even_cuts, outer_sum, table
from dnnbench.core.dtypes import NARROW, bytes_of, c_type, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.loops.streaming import task_count
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.native.reorder_plans import (
    Matrix,
    ReorderPlan,
    plan_copy,
    plan_reorder,
    prefetching,
)
from dnnbench.spec.problem import Problem

LayoutTest = Callable[[Layout], object]
_MOST_INTERLEAVED = 4
_BITS = {1: "u8", 2: "s16", 4: "s32"}


def lies_as(layout: Layout, tag: str) -> bool:
    return layout.coincides_with(Layout.from_tag(layout.dims, tag))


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


def add_reorder_step(
    program: Program, plan: ReorderPlan, source: Fields, result: Fields, shift: int = 0
) -> None:
    program.step([reorder_call(program, plan, source, result, shift)], plan.tasks)


def reorder(program: Program, name: str, source: Place, result: Place, column_dim: int = 1) -> None:
    matrices = (Matrix.of(each.layout, each.dtype, column_dim) for each in (source, result))
    plan = plan_reorder(next(matrices), next(matrices), program.target)
    add_reorder_step(program, plan, source.buffer, result.buffer)
    if source.layout != result.layout:
        program.note_reorder(name, source.layout, result.layout)


def _zero(program: Program, place: Place, matrix: Matrix) -> None:
    plan = replace(plan_copy(matrix, matrix), kernel="reorder_clear")
    add_reorder_step(program, plan, place.buffer, place.buffer)


def clear_padding(program: Program, place: Place) -> None:
    """Writes the zeros in the padding of a blocked layout."""
    layout = place.layout
    padded = [dim_offsets(layout, dim, size) for dim, size in enumerate(layout.padded_dims)]
    for dim, size in enumerate(layout.dims):
        if len(padded[dim]) > size and layout.size:
            program.notes.append("The time includes zeroing the output's padding.")
            rows = outer_sum(padded[:dim] + padded[dim + 1 :])
            _zero(program, place, Matrix(rows, padded[dim][size:], place.dtype))


def _copy_of(program: Program, spec: TensorSpec, tag: str | Layout, dtype: str | None) -> Place:
    return program.temporary(f"the copy of {spec.name}", spec.laid_out(tag), dtype or spec.dtype)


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
    copy = _copy_of(program, spec, tag, dtype)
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
        copy = _copy_of(program, spec, tag, dtype)
        if spec.role == "state":
            reorder(program, spec.name, given, copy, column_dim)
        yield copy
        if clears_padding and copy.layout == given.layout:
            flat = Layout.from_tag((1, given.layout.size), "ab")
            reorder(program, spec.name, replace(copy, layout=flat), replace(given, layout=flat))
            return
        reorder(program, spec.name, copy, given, column_dim)
    clear_padding(program, given)


def prepare_empty(problem: Problem, program: Program) -> str:
    """For a problem without work. Outputs that sum over nothing are zero."""
    for spec in (spec for spec in problem.tensors.values() if spec.is_written):
        place = program.place(replace(spec, shares=None))
        if spec.dtype in NARROW:
            size = bytes_of(place.layout.size, spec.dtype)
            place = Place(place.address, Layout.from_tag((1, size), "ab"), "u8")
        if spec.elements:
            _zero(program, place, Matrix.of(place.layout, place.dtype))
            clear_padding(program, place)
    return "none"


def _interleave(program: Program, source: Place, result: Place, from_planes: bool) -> None:
    (images, channels, *sizes), lanes = source.layout.dims, program.isa.lanes
    pixels = math.prod(sizes)
    order = np.arange(channels * lanes).reshape(channels, lanes).T.ravel()
    vectors = ceil_div(pixels, lanes)
    parts = min(vectors, ceil_div(task_count(source.layout.size, program.target), images))
    cuts = np.minimum(even_cuts(vectors, parts) * lanes, pixels)
    types = [
        each.dtype if source.dtype != result.dtype else _BITS[item_bytes(each.dtype)]
        for each in (source, result)
    ]
    fields = {
        "from": source.address,
        "to": result.address,
        "channels": channels,
        "pixels": pixels,
        "tasks": table(image=np.arange(images)[:, None], first=cuts[:-1], end=cuts[1:]),
        "picks": program.constant(
            "the picks", (order if from_planes else order.argsort()).astype(np.int32)
        ),
        "from_type": c_type(types[0]),
        "to_type": c_type(types[1]),
        "from_planes": from_planes,
    }
    program.launch(
        "reorder/interleave.c", "reorder_interleave", "interleave_args", fields, images * parts
    )


def add_move(program: Program, source: Place, result: Place, clears_padding: bool = False) -> None:
    """Of one type, or between floats. The columns are the dimension that suits it best."""
    dims, ends = source.layout.dims, (source, result)
    if len(dims) > 2 and dims[1] <= _MOST_INTERLEAVED:
        for first, second in (("abx", "axb"), ("axb", "abx")):
            if lies_as(source.layout, first) and lies_as(result.layout, second):
                _interleave(program, source, result, from_planes=first == "abx")
                return
    innermost = {min(range(len(dims)), key=each.layout.spacing) for each in ends}

    def plan_along(dim: int) -> ReorderPlan:
        a, b = (Matrix.of(each.layout, each.dtype, dim) for each in ends)
        if clears_padding and [each for each, _ in result.layout.blocks] == [dim]:
            b = replace(b, padding=result.layout.padded_dims[dim] - dims[dim])
        return plan_reorder(a, b, program.target, is_far=True)

    plan = min(map(plan_along, sorted(innermost)), key=lambda plan: plan.moves)
    size = sum(bytes_of(each.layout.size, each.dtype) for each in ends)
    if size > program.target.dependable_l3:
        plan = prefetching(plan, program.isa.lanes)
    add_reorder_step(program, plan, source.buffer, result.buffer)
    if clears_padding and "padding" not in plan.tables:
        clear_padding(program, result)
