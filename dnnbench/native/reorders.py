"""Moves a tensor between layouts and types; kernels_c/reorder/reorder_api.h has the method."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, even_cuts, outer_sum, table
from dnnbench.core.dtypes import NARROW, bytes_of, c_type, item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.loops.streaming import task_count
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.spec.problem import Problem

LayoutTest = Callable[[Layout], object]
_MOST_INTERLEAVED = 4
_BITS = {1: "u8", 2: "s16", 4: "s32"}


@dataclass(frozen=True)
class Matrix:
    """An element's offset is its row's plus its column's, in elements. A reorder into it zeroes
    `padding` elements after each row's last."""

    rows: Array
    columns: Array
    dtype: str
    padding: int = 0

    @staticmethod
    def of(layout: Layout, dtype: str, column_dim: int = 1) -> "Matrix":
        offsets = [dim_offsets(layout, dim) for dim in range(len(layout.dims))]
        columns = offsets.pop(min(column_dim, len(offsets) - 1))
        return Matrix(outer_sum(offsets), columns, dtype)

    def transposed(self) -> "Matrix":
        return Matrix(self.columns, self.rows, self.dtype)

    def with_rows(self, order: Array) -> "Matrix":
        return replace(self, rows=self.rows[order])

    def in_bytes(self) -> tuple[Array, Array]:
        return self.rows * item_bytes(self.dtype), self.columns * item_bytes(self.dtype)


@dataclass(frozen=True)
class ReorderPlan:
    """`tables` are further fields of reorder_args. `moves` counts vectors."""

    kernel: str
    types: tuple[str, str]
    tables: dict[str, Any]
    follows_result: bool = False
    moves: int = 0

    @property
    def tasks(self) -> int:
        return len(self.tables["tasks"])


def span_starts(longest: int, *offsets: Array) -> Array:
    """Where the stretches begin that are adjacent in all of the offsets."""
    index = np.arange(len(offsets[0]))
    breaks = reduce(np.logical_or, (np.diff(each, prepend=each[0]) != 1 for each in offsets))
    stretch_start = np.maximum.accumulate(index * breaks)
    return np.flatnonzero((index - stretch_start) % longest == 0)


def _spans(starts: Array, counts: Array, source: Array, result: Array) -> Array:
    return table(source=source[starts], result=result[starts], count=counts, first=starts)


def _reaching_back(
    starts: Array, offsets: Array, lanes: int, first_spans: Array
) -> tuple[Array, Array]:
    """A short span that continues a whole one overlaps it, since part of a vector is slow to move.
    The `first_spans` of the tasks do not, so that no two threads write to one place."""
    counts = np.diff(starts, append=len(offsets))
    continues = np.diff(offsets, prepend=offsets[0])[starts] == 1
    overlaps = (lanes - counts) * (continues & ~np.isin(np.arange(len(starts)), first_spans))
    return starts - overlaps, counts + overlaps


def _grid(row_cuts: Array, span_cuts: Array, by_span: bool = False) -> Array:
    """A task for each part of the rows and each part of the spans."""
    rows, spans = (row_cuts, span_cuts[:, None]) if by_span else (row_cuts[:, None], span_cuts)
    return table(first_row=rows[:-1], end_row=rows[1:], first_span=spans[:-1], end_span=spans[1:])


def _tasks(rows: int, spans: int, elements: int, threads: int = 0) -> Array:
    """If `threads` would have enough of them, those of many spans are long enough for streams."""
    wanted = ceil_div(elements, cpus.REORDER_TASK)
    if threads and spans > 1:
        enough = threads * cpus.STREAMING_TASKS_PER_THREAD
        wanted = min(wanted, max(enough, rows // cpus.REORDER_STREAM_ROWS))
    row_parts = min(rows, wanted)
    span_cuts = even_cuts(spans, min(spans, ceil_div(wanted, row_parts)))
    return _grid(even_cuts(rows, row_parts), span_cuts)


def plan_copy(
    source: Matrix, result: Matrix, row_ranges: tuple[Array, Array] | None = None, threads: int = 0
) -> ReorderPlan:
    """With `row_ranges`, task i moves just the rows of range i."""
    (from_rows, from_columns), (to_rows, to_columns) = source.in_bytes(), result.in_bytes()
    starts = span_starts(cpus.LONGEST_SPAN, source.columns, result.columns)
    width = len(from_columns)
    spans = _spans(starts, np.diff(starts, append=width), from_columns, to_columns)
    if row_ranges is None:
        tasks = _tasks(len(from_rows), len(starts), len(from_rows) * width, threads)
    else:
        first, end = row_ranges
        tasks = table(first_row=first, end_row=end, first_span=0, end_span=len(starts))
    jumps = np.cumsum((np.diff(source.rows) != width) | (np.diff(result.rows) != width))
    jumps = np.append(0, jumps)
    first, end = tasks["first_row"], tasks["end_row"]
    if len(spans) == 1 and (jumps[first] == jumps[end - 1]).all():
        # Each task's rows follow one another on both sides, and so are one long span.
        each = np.arange(len(tasks))
        spans = spans.repeat(len(tasks))
        spans["count"] = (end - first) * width
        tasks = table(first_row=first, end_row=first + 1, first_span=each, end_span=each + 1)
    tables = {"from_rows": from_rows, "to_rows": to_rows, "column_spans": spans, "tasks": tasks}
    return ReorderPlan("reorder_copy", (source.dtype, result.dtype), tables)


def _cut_spans(offsets: Array, lanes: int, cuts: Array | None) -> tuple[Array, Array | None]:
    """Where the spans start, and which of them each cut comes before."""
    if cuts is None:
        return span_starts(lanes, offsets), None
    part = np.searchsorted(cuts, np.arange(len(offsets)), side="right")
    starts = span_starts(lanes, offsets, np.arange(len(offsets)) + part)
    return starts, np.searchsorted(starts, cuts)


def _even_step(offsets: Array, starts: Array, counts: Array, lanes: int) -> int:
    """Between the lines of each span. 0 unless all are whole, and it is always the same."""
    if (counts != lanes).any():
        return 0
    steps = np.diff(offsets[starts[:, None] + np.arange(lanes)])
    return int(steps[0, 0]) * bool((steps == steps[0, 0]).all())


def _are_close(offsets: Array) -> bool:
    """As the pixels of a blocked layout are, in bytes."""
    return bool((np.diff(offsets[:2]) <= cpus.CACHE_LINE).any())


def plan_transpose(
    source: Matrix,
    result: Matrix,
    lanes: int,
    row_cuts: Array | None = None,
    column_cuts: Array | None = None,
    is_far: bool = False,
) -> ReorderPlan:
    """With cuts along one side, task i moves all that lies between cuts i and i + 1. A result that
    `is_far`, and not soon read again, is written in order if its lines are long."""
    (from_rows, from_columns), (to_rows, to_columns) = source.in_bytes(), result.in_bytes()
    rows, row_bounds = _cut_spans(source.rows, lanes, row_cuts)
    columns, column_bounds = _cut_spans(result.columns, lanes, column_cuts)
    follows_result = column_cuts is not None or (row_cuts is None and len(columns) > len(rows))
    follows_result |= is_far and len(from_columns) > 2 * cpus.TRANSPOSED_ACROSS
    if column_cuts is None and _are_close(to_rows):
        # In a blocked result, it is the rows that follow one another.
        follows_result = False
    if row_bounds is not None:
        tasks = _grid(row_bounds, np.array([0, len(columns)]))
    elif column_bounds is not None:
        tasks = _grid(np.array([0, len(rows)]), column_bounds)
    else:
        is_blocked = _are_close(to_rows) or _are_close(from_columns)
        short_side = cpus.TRANSPOSED_ACROSS_BLOCKS if is_blocked else cpus.TRANSPOSED_ACROSS
        sides = (short_side, cpus.TRANSPOSED_ALONG)[:: 1 if follows_result else -1]
        down = even_cuts(len(rows), ceil_div(len(rows) * lanes, sides[0]))
        across = even_cuts(len(columns), ceil_div(len(columns) * lanes, sides[1]))
        has_long_rows = len(from_columns) * item_bytes(result.dtype) >= cpus.SHORTEST_SHARED_ROW
        tasks = _grid(down, across, by_span=follows_result and has_long_rows)
    row_spans = _reaching_back(rows, source.rows, lanes, tasks["first_row"])
    column_spans = _reaching_back(columns, result.columns, lanes, tasks["first_span"])
    tables: dict[str, Any] = {
        "from_columns": from_columns,
        "to_rows": to_rows,
        "row_spans": _spans(*row_spans, from_rows, to_rows),
        "column_spans": _spans(*column_spans, from_columns, to_columns),
        "tasks": tasks,
    }
    steps = _even_step(from_columns, *column_spans, lanes), _even_step(to_rows, *row_spans, lanes)
    if all(steps):
        tables |= dict(zip(("from_step", "to_step"), steps, strict=True))
    return ReorderPlan("reorder_transpose", (source.dtype, result.dtype), tables, follows_result)


def plan_by_task(
    source: Matrix, result: Matrix, firsts: Array, counts: Array, lanes: int, transposes: bool
) -> ReorderPlan:
    """Task i moves counts[i] rows from firsts[i] on, which the same task of a kernel then reads."""
    if transposes:
        return plan_transpose(source, result, lanes, np.append(firsts, len(source.rows)))
    return plan_copy(source, result, (firsts, firsts + counts))


def _zeroing(result: Matrix, spans: Array, lanes: int) -> Fields:
    """The fields that zero the padding. A whole vector is faster to store than two parts."""
    spare = lanes - int(spans["count"][-1])
    spare *= 0 < spare <= result.padding
    after = (int(result.columns[-1]) + 1 + spare) * item_bytes(result.dtype)
    return {
        "padding": {"result": after, "count": result.padding - spare},
        "end_span": len(spans),
        "filled_end": len(result.columns) if spare else 0,
    }


def plan_reorder(
    source: Matrix, result: Matrix, target: Target, is_far: bool = False
) -> ReorderPlan:
    """Takes the way that needs the fewest vector moves."""
    lanes = target.isa.lanes
    rows_follow_source = len(source.columns) < 2 or result.columns[1] - result.columns[0] == 1
    order = np.argsort((source if rows_follow_source else result).rows, kind="stable")
    source, result = source.with_rows(order), result.with_rows(order)
    ways = []
    for a, b in ((source, result), (source.transposed(), result.transposed())):
        copies = len(a.rows) * len(span_starts(lanes, a.columns, b.columns))
        squares = len(span_starts(lanes, a.rows)) * len(span_starts(lanes, b.columns))
        ways += [(copies, False, a, b), (squares * 2 * lanes, True, a, b)]
    moves, transposes, source, result = min(ways, key=lambda way: way[0])
    if transposes:
        plan = plan_transpose(source, result, lanes, is_far=is_far)
    else:
        plan = plan_copy(source, result, threads=target.threads)
    zeroing = _zeroing(result, plan.tables["column_spans"], lanes) if result.padding else {}
    return replace(plan, tables={**plan.tables, **zeroing}, moves=moves)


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
    plan = replace(plan, tables={**plan.tables, "fetches_source": size > program.target.all_l3})
    add_reorder_step(program, plan, source.buffer, result.buffer)
    if clears_padding and "padding" not in plan.tables:
        clear_padding(program, result)
