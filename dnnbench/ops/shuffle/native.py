"""A shuffle, as a copy of runs or, where those are short, as picks from vectors."""

import math

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, even_cuts, outer_sum, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.results import MemoryBound, in_order, written_as
from dnnbench.native.loops.streaming import streaming_unit, task_count
from dnnbench.native.program import Place, Program
from dnnbench.ops.concat.runs import add_runs
from dnnbench.ops.shuffle.spec import ShuffleProblem

_BITS = {1: "u8", 2: "s16", 4: "s32"}
# A window costs as much as this many lanes that are loaded one by one.
_LANES_PER_WINDOW = 4


def _windows(sources: Array, segment: int, period: int, lanes: int) -> tuple[Array, Array]:
    """Covers each row of offsets, where -1 is none, with few vectors that each lie in the first
    period of a segment. Returns where they begin, and which of their lanes are picked."""
    starts, picks, left = list[Array](), list[Array](), sources.copy()
    while not starts or (left >= 0).any():
        if len(starts) == max(1, lanes // _LANES_PER_WINDOW):
            return sources.clip(0), -(sources >= 0).astype(np.int32)
        lowest = np.where(left < 0, left.max(-1, keepdims=True), left).min(-1, keepdims=True)
        lowest = lowest.clip(0)
        start = lowest - (lowest % segment + lanes - period).clip(0)
        is_inside = (left >= start) & (left < start + lanes)
        starts.append(start[:, 0])
        picks.append(np.where(is_inside, left - start, -1))
        left[is_inside] = -1
    return np.stack(starts, 1), np.stack(picks, 1).astype(np.int32)


class Shuffle(MemoryBound[ShuffleProblem]):
    name = "shuffle"

    def _add_picks(self, program: Program, src: Place, result: Place, taken: Array) -> None:
        """A unit is a row of the axis, or one block of it. A period has whole vectors of units."""
        layout, axis, lanes = result.layout, self.problem.axis, program.isa.lanes
        stride, block = layout.strides[axis], layout.block(axis)
        if block > 1:
            unit, segments, units = block, layout.outer(axis), stride // block
            sources = np.full(segments * block, -1)
            sources[: len(taken)] = dim_offsets(layout, axis)[taken]
        else:
            unit, segments = len(taken) * stride, 1
            units, sources = layout.size // unit, outer_sum([taken * stride, np.arange(stride)])
        merged = min(units, lanes // math.gcd(unit, lanes))
        period, by_unit = merged * unit, sources.reshape(segments, 1, unit)
        by_period = np.where(by_unit < 0, -1, by_unit + np.arange(merged)[:, None] * unit)
        firsts = np.arange(0, period, lanes).clip(max=period - lanes)
        vectors = by_period.reshape(segments, period)[:, firsts[:, None] + np.arange(lanes)]
        windows, picks = _windows(vectors.reshape(-1, lanes), units * unit, period, lanes)

        images, periods = layout.size // (segments * units * unit), units // merged
        parts = min(periods, ceil_div(task_count(layout.size, self.target), images * segments))
        cuts = even_cuts(periods, parts)
        starts, counts = cuts[:-1] * period, np.diff(cuts)
        if units % merged:
            # The last period overlaps the one before it.
            starts, counts = np.append(starts, (units - merged) * unit), np.append(counts, 1)
        starts = starts[:, None] + np.arange(images)[:, None, None] * segments * units * unit
        own = np.arange(segments)
        tasks = table(
            source=starts, result=starts + own * units * unit, periods=counts[:, None], segment=own
        )
        fields = {
            "from": src.address,
            "to": result.address,
            "tasks": tasks,
            "windows": windows.ravel(),
            "picks": program.constant("the picks", picks),
            "period": period,
            "streams": self.streams and period % lanes == 0,
        }
        item = item_bytes(result.dtype)
        kernel = streaming_unit(
            program,
            "shuffle/picks.c",
            layout.size * item,
            data=c_type(_BITS[item]),
            windows=windows.shape[1],
        )
        grain = max(1, len(tasks) // task_count(layout.size, self.target))
        program.launch(kernel, "shuffle_picks", "shuffle_args", fields, len(tasks), grain)

    def _layout(self) -> Layout:
        """The given one, unless picks cannot follow its blocks of the axis."""
        given, axis = self.spec(0).layout(), self.problem.axis
        is_picked = len(given.blocks) == 1 and given.strides[axis] >= self.target.isa.lanes
        return given if given.block(axis) == 1 or is_picked else self.spec(0).laid_out("axb")

    def prepare(self, program: Program) -> str:
        layout, axis, lanes = self._layout(), self.problem.axis, program.isa.lanes
        taken = np.arange(layout.dims[axis]).reshape(self.problem.matrix).T.ravel()
        src, length = in_order(program, self.spec(0), layout), layout.strides[axis]
        has_runs = layout.block(axis) == 1 and (length >= lanes or layout.size < lanes)
        is_given = layout == self.spec(1).layout()
        with written_as(program, self.spec(1), layout, clears_padding=is_given) as result:
            if has_runs:
                size = length * item_bytes(src.dtype)
                runs = table(
                    source=src.address + taken * size, row_bytes=len(taken) * size, length=length
                )
                add_runs(program, runs, result)
            else:
                self._add_picks(program, src, result, taken)
        return self.detail("runs" if has_runs else "picks")


DRIVER = NativeDriver(Shuffle)
