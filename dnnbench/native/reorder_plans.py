"""Plans a move between two matrices; kernels_c/reorder/reorder_api.h has the method."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, even_cuts, outer_sum, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields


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
        long_side, along = cpus.TRANSPOSED_ALONG, result.columns if follows_result else source.rows
        ends = span_starts(len(along), along)[1:]
        if is_blocked and len(ends) and ends[0] < long_side:
            # A small image's next blocks lie nearer than the next image.
            long_side = round_up(int(ends[0]), lanes)
            short_side *= cpus.TRANSPOSED_ALONG // long_side
        sides = (short_side, long_side)[:: 1 if follows_result else -1]
        down = even_cuts(len(rows), ceil_div(len(rows) * lanes, sides[0]))
        # Spans of narrow elements are moved together, as many as share a word.
        sharers = WORD_BYTES // item_bytes(result.dtype) if source.dtype == result.dtype else 1
        groups = ceil_div(len(columns), sharers)
        parts = min(groups, ceil_div(len(columns) * lanes, sides[1]))
        across = np.minimum(even_cuts(groups, parts) * sharers, len(columns))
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
    if not transposes:
        return plan_copy(source, result, (firsts, firsts + counts))
    starts, blocks = np.unique(firsts, return_inverse=True)
    plan = plan_transpose(source, result, lanes, np.append(starts, len(source.rows)))
    return replace(plan, tables={**plan.tables, "tasks": plan.tables["tasks"][blocks]})


def prefetching(plan: ReorderPlan, lanes: int) -> ReorderPlan:
    """Where a square's lines lie close together, it fetches those of later squares. Otherwise each
    line is a stream of its own, and so many must not run far ahead."""
    lines = plan.tables.get("from_columns", np.zeros(0, int))[:2]
    reach = int(np.diff(lines).sum()) * lanes
    is_close = reach <= (cpus.REORDER_AHEAD if plan.follows_result else cpus.LONGEST_CLOSE_SQUARE)
    ahead = max(reach, cpus.REORDER_AHEAD) if is_close else 2 * cpus.CACHE_LINE
    return replace(plan, tables={**plan.tables, "source_ahead": ahead})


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
