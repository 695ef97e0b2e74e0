"""Plans for the reductions of loops/lines_api.h."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, table
from dnnbench.core.dtypes import bytes_of
from dnnbench.core.host import Target
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.loops.axes import Axis, axes_of, data_offsets, operand_layout
from dnnbench.native.loops.map import Op
from dnnbench.native.loops.results import add_kernel
from dnnbench.native.loops.streaming import evened, fetch_distance, quad_of, task_count, typed_unit
from dnnbench.native.program import Call, Fields, Place, Program

_MOST_SPANS = 8


def reducible(spec: TensorSpec, reduced: Collection[int]) -> Layout:
    """The tensor's own layout, unless its padding would be summed."""
    layout = spec.layout()
    is_whole = all(layout.padded_dims[dim] == layout.dims[dim] for dim in reduced)
    return layout if is_whole else spec.laid_out("axb")


def without(dims: Dims, reduced: Collection[int]) -> Dims:
    return tuple(1 if dim in reduced else size for dim, size in enumerate(dims))


@dataclass(frozen=True)
class Lines:
    """`kept` is the layout of the results."""

    starts: Array
    segments: Array
    length: int
    is_row: bool
    kept: Layout
    tasks: Array
    parts: int
    target: Target

    @property
    def quad(self) -> int:
        return quad_of(self.target)

    @property
    def form(self) -> str:
        return "rows" if self.is_row else "columns"

    @property
    def flags(self) -> dict[str, bool]:
        return {"rows": self.is_row, "segments": not self.is_row or len(self.segments) > 1}

    @property
    def size(self) -> int:
        return len(self.starts) * len(self.segments) * self.length

    @property
    def is_cached(self) -> bool:
        return bytes_of(self.size, "f32") <= self.target.caches.l2

    @property
    def span(self) -> int:
        """The elements that are reduced at once."""
        return len(self.segments) * (self.length if self.is_row else min(self.length, self.quad))

    @property
    def batch(self) -> int:
        if not self.is_row and self.length > self.quad:
            return 1
        return max(1, min(_MOST_SPANS, self.quad // 4, cpus.BATCH_ELEMENTS // self.span))

    @property
    def fields(self) -> Fields:
        """A row fetches the next batch, unless that would leave L1 again. Columns fetch their
        neighbours."""
        ahead = self.batch * (min(self.length, cpus.SCRATCH_ELEMENTS) if self.is_row else self.quad)
        if len(self.starts) > 1 and (
            len(self.segments) > 1 if self.is_row else self.length <= self.quad
        ):
            ahead = self.batch * int(self.starts[1])
        return {
            "starts": self.starts, "segments": self.segments, "tasks": self.tasks,
            "length": self.length, "results": self.kept.size, "parts": self.parts,
            "batch": self.batch, "ahead": fetch_distance(ahead, self.size, self.is_cached),
        }  # fmt: skip

    @property
    def terms(self) -> Array:
        """Of one result, in each part."""
        own = self.tasks[np.unique(self.tasks["part"], return_index=True)[1]]
        segments = own["end_segment"] - own["first_segment"]
        return np.asarray(segments * (own["end"] - own["first"] if self.is_row else 1))

    @property
    def result_cuts(self) -> Array:
        """Between the results of the tasks, if there is one part."""
        first = self.tasks["first_line"]
        starts = first if self.is_row else first * self.length + self.tasks["first"]
        return np.append(starts, self.kept.size)

    @property
    def data_cuts(self) -> Array | int:
        """Between the elements of the tasks if each has one stretch, and otherwise their number."""
        size = len(self.segments) * self.length
        if not np.array_equal(self.starts, np.arange(len(self.starts)) * size):
            return len(self.tasks)
        if len(self.segments) > 1 and (self.parts > 1 or self.tasks["first"].any()):
            return len(self.tasks)
        return np.append(
            self.tasks["first_line"] * size + self.tasks["first"], len(self.starts) * size
        )


def _is_enough(count: int, wanted: int, threads: int) -> bool:
    """Whether `count` equal tasks keep the threads evenly busy."""
    return count >= min(wanted, 4 * threads) or count % threads == 0


def _parts(
    lines: int, segments: int, inner: Axis, wanted: int, may_split: str, target: Target
) -> tuple[int, int, int]:
    """Into how many parts the lines, the segments and their length are cut."""
    length, is_row = inner.size, not inner.operand_stride
    threads, quad = target.threads, quad_of(target)
    more = 1 if _is_enough(lines, wanted, threads) else ceil_div(min(wanted, 2 * threads), lines)
    pieces = segment_parts = 1
    if not is_row and more > 1 and may_split != "nothing":
        has_choice = may_split == "any" and segments >= more * cpus.FEWEST_SEGMENTS
        shortest = cpus.FEWEST_COLUMNS if has_choice else quad
        pieces = evened(min(ceil_div(wanted, lines), length // shortest), threads)
        more = ceil_div(more, pieces)
    if may_split == "any":
        most = segments if is_row else segments // cpus.FEWEST_SEGMENTS
        segment_parts = max(min(more, most), ceil_div(segments, cpus.MOST_SEGMENTS))
    if is_row and (may_split == "any" or (may_split == "rows" and segments == 1)):
        needed = min(ceil_div(more, segment_parts), ceil_div(length, quad))
        pieces = max(needed, ceil_div(length, cpus.MOST_ROW_TERMS))
    return lines if pieces > 1 else evened(min(lines, wanted), threads), segment_parts, pieces


def plan_lines(
    layout: Layout,
    reduced: Collection[int],
    target: Target,
    may_split: str = "columns",
    longest: int = 0,
    lines_at_once: int = 1,
) -> Lines:
    """A task has a multiple of `lines_at_once`, and where lines are short enough, the `longest`
    number of elements at most. Within a line tasks `may_split` "nothing"; its "columns"; also
    "rows" of one segment, into parts; or "any" reduction."""
    kept, quad = without(layout.dims, reduced), quad_of(target)
    inner, *outer = axes_of(layout, kept)
    starts = data_offsets(axis for axis in outer if axis.operand_stride)
    segments = data_offsets(axis for axis in outer if not axis.operand_stride)
    length, is_row, groups = inner.size, not inner.operand_stride, len(starts) // lines_at_once
    wanted = max(task_count(layout.size, target), ceil_div(layout.size, longest or layout.size))
    line_parts, segment_parts, pieces = _parts(
        groups, len(segments), inner, wanted, may_split, target
    )
    line, segment, piece = np.indices((line_parts, segment_parts, pieces)).reshape(3, -1)
    by_line = even_cuts(groups, line_parts) * lines_at_once
    by_segment = even_cuts(len(segments), segment_parts)
    cuts = np.minimum(even_cuts(ceil_div(length, quad), pieces) * quad, length)
    part = segment * pieces + piece if is_row else segment
    tasks = table(
        first_line=by_line[line], end_line=by_line[line + 1], first_segment=by_segment[segment],
        end_segment=by_segment[segment + 1], first=cuts[piece], end=cuts[piece + 1], part=part,
    )  # fmt: skip
    results, parts = operand_layout(layout, kept), int(part.max()) + 1
    return Lines(starts, segments, length, is_row, results, tasks, parts, target)


def plan_rows(count: int, length: int, target: Target, longest: int, has_sums: bool) -> Lines:
    """Whole rows of a matrix, even of one column. Tasks that each have sums take many rows."""
    size = count * length
    wanted = max(task_count(size, target), ceil_div(size, longest or size))
    if has_sums:
        wanted = max(
            min(wanted, target.threads * ceil_div(count, target.threads * cpus.FEWEST_REUSES * 4)),
            ceil_div(count, cpus.MOST_SEGMENTS),
        )
    cuts = even_cuts(count, min(count, wanted))
    tasks = table(
        first_line=cuts[:-1], end_line=cuts[1:], first_segment=0, end_segment=1, first=0,
        end=length, part=0,
    )  # fmt: skip
    starts, kept = np.arange(count) * length, Layout.from_tag((count,), "a")
    return Lines(starts, np.zeros(1, int), length, True, kept, tasks, 1, target)


def reduce_call(
    program: Program, lines: Lines, kind: str, src: Place, to: Fields, **more: float
) -> Call:
    is_short = not lines.is_row and lines.length < cpus.FEWEST_COLUMNS
    # Columns of one quad are read in order, which needs help only on the way from memory.
    is_far = bytes_of(lines.size, src.dtype) > program.target.dependable_l3
    fetches = is_short and (is_far if lines.length <= lines.quad else not lines.is_cached)
    flags = {"normalizes": kind in ("moments", "gradients"), "fetches_columns": fetches}
    unit = typed_unit(program, "loops/reduce", src.dtype, "f32", **lines.flags, **flags)
    least = cpus.FAR_COLUMNS_AHEAD if is_far and lines.length > lines.quad else cpus.FEWEST_COLUMNS
    ahead = max(cpus.SEGMENTS_AHEAD * lines.length, least)
    fields = {
        "lines": {**lines.fields, "ahead": ahead},
        "src": src.address,
        "to": to,
        "kind": f"REDUCE_{kind.upper()}",
    }
    return program.call(unit, "reduce_lines", "reduce_args", fields | more)


def _merging(kind: str) -> str:
    return kind if kind in ("max", "min", "mul") else "sum"


def _segments_to_join(lines: Lines) -> int:
    """Few columns that do not fill their vectors are taken from several segments side by side."""
    lanes, count = lines.target.isa.lanes, len(lines.segments)
    if lines.is_row or lines.length > cpus.MOST_JOINED_COLUMNS or not lines.length % lanes:
        return 1
    joined, offsets = lanes // math.gcd(lanes, lines.length), np.arange(count) * lines.length
    is_long = count >= joined * cpus.FEWEST_JOINED_TERMS and lines.size >= cpus.LEAST_JOINED_SIZE
    return (
        joined if is_long and not count % joined and np.array_equal(lines.segments, offsets) else 1
    )


def add_reduction(
    program: Program,
    kind: str,
    src: Place,
    reduced: Collection[int],
    ops: Sequence[Op],
    result: Place,
    power: float = 1,
) -> Lines:
    """`result` lies as `operand_layout` has it. Parts are merged by a second reduction."""
    lines = plan_lines(src.layout, reduced, program.target, "any")
    if (joined := _segments_to_join(lines)) > 1:
        count, length = len(lines.starts), joined * lines.length
        long = Layout.from_tag((count, len(lines.segments) // joined, length), "abc")
        sums = program.temporary(
            "the joined columns", operand_layout(long, (count, 1, length)), "f32"
        )
        add_reduction(program, kind, replace(src, layout=long), [1], (), sums, power)
        short = replace(sums, layout=Layout.from_tag((count, joined, lines.length), "abc"))
        add_reduction(program, _merging(kind), short, [1], ops, result)
        return lines
    last = lines
    if lines.parts > 1:
        layout = Layout.from_tag((lines.parts, lines.kept.size), "ab")
        parts = program.temporary("the parts", layout, "f32")
        call = reduce_call(program, lines, kind, src, {"data": parts.buffer}, power=power)
        program.step([call], len(lines.tasks))
        kind, last, src = _merging(kind), plan_lines(layout, [0], program.target), parts

    def kernel(_: str, to: Fields) -> Call:
        return reduce_call(program, last, kind, src, to, power=power)

    add_kernel(program, kernel, "f32", ops, result, last.result_cuts)
    return lines
