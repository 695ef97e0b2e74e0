"""PReLU: a map whose second operand, the slopes, is broadcast in any way; see prelu/prelu_api.h."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, outer_sum, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.axes import Axis, axes_of, operand_layout
from dnnbench.native.loops.results import MemoryBound
from dnnbench.native.loops.streaming import (
    evened,
    outgrows_cache,
    quad_of,
    streaming_unit,
    task_count,
)
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Place, Program
from dnnbench.native.reorder_plans import Matrix, plan_copy, span_starts
from dnnbench.native.reorders import add_reorder_step, readable, writable
from dnnbench.ops.prelu.spec import PreluProblem
from dnnbench.toolchain.tree import Unit, api_constant


def _repeats_pattern(size: int, axes: list[Axis], quad: int, forward: bool) -> bool:
    """Whether a pattern of `size` should be repeated until it ends with a quad."""
    if size % quad == 0 or size < cpus.SHORTEST_RAGGED_RUN:
        return True
    period = math.lcm(size, quad)
    is_reused = math.prod(axis.size for axis in axes) >= cpus.FEWEST_PERIODS * period
    fits = forward or period <= cpus.LONGEST_SUMMED_PERIOD
    return size <= cpus.LONGEST_REPEATED_PATTERN and is_reused and fits


def _copy_stride(sums: int) -> int:
    """Tasks add to their copies all the time, so no two may share a line of cache."""
    return round_up(sums, cpus.CACHE_LINE // WORD_BYTES)


def _split(axes: list[Axis], quad: int, forward: bool) -> tuple[list[Axis], int, int]:
    """The axes of the slopes' pattern, the length of a run, and the period."""
    # Writing out a pattern pays even for longer runs, if it is then used many times over. But
    # going backward, each of its places would need a sum of its own.
    reuses = cpus.FEWEST_REUSES if axes[0].size < quad else cpus.FEWEST_REUSES_OF_LONG_RUNS
    is_reused = forward and len(axes) > 2 and axes[2].size >= reuses
    shortest = 2 * cpus.SHORTEST_VARYING_RUN if is_reused else cpus.SHORTEST_CONSTANT_RUN
    if not axes[0].operand_stride and (axes[0].size >= shortest or len(axes) == 1):
        return [], axes[0].size, 0
    count = 1 if axes[0].operand_stride else 2
    while (
        count + 1 < len(axes) and axes[count].stride * axes[count].size < cpus.SHORTEST_VARYING_RUN
    ):
        count += 2
    size = math.prod(axis.size for axis in axes[:count])
    if count == len(axes) or not _repeats_pattern(size, axes, quad, forward):
        return axes[:count], size, size
    length = size * axes[count].size
    return axes[:count], length, min(length, math.lcm(size, quad))


@dataclass(frozen=True)
class BroadcastPlan:
    """If the slopes must be written out, pattern[i] is the one at place i of a unit's period, and
    a unit has `unit_slopes` of them. The gradient of slope j of a unit is the total of its sums at
    places[j] plus each of `copies`; without `copies`, no slope is shared."""

    period: int
    unit_slopes: int
    pattern: Array | None
    places: Array
    copies: Array | None
    sum_count: int
    streams: bool
    joins_units: bool
    tables: dict[str, Array]

    @property
    def slope_stride(self) -> int:
        return self.period or 1


def _tasks(
    units: int, repeats: int, length: int, period: int, granule: int, wanted: int, forward: bool
) -> tuple[Array, int]:
    """Also returns how many copies of the sums they need."""
    is_unshared = period == length

    def parts(most: int, so_far: int) -> int:
        return min(most, ceil_div(wanted, so_far))

    granules = ceil_div(length, granule)
    # Memory order is best. But backward, each part of the repeats needs its own copy of the sums.
    enough = cpus.FEWEST_REUSES * wanted
    has_long_runs = 2 * repeats >= wanted and repeats * (length // (period or 1)) >= enough
    if forward or repeats >= enough // 4 or has_long_runs:
        repeat_parts = parts(repeats, 1)
        unit_parts = parts(units, repeat_parts)
        pieces = parts(granules, repeat_parts * unit_parts)
    else:
        unit_parts = parts(units, 1)
        pieces = parts(max(1, length // 1024) if is_unshared else 1, unit_parts)
        repeat_parts = parts(repeats, unit_parts * pieces)
        pieces = max(pieces, parts(granules, unit_parts * repeat_parts))
    repeat, unit, piece = np.indices((repeat_parts, unit_parts, pieces)).reshape(3, -1)
    unit_cuts, repeat_cuts = even_cuts(units, unit_parts), even_cuts(repeats, repeat_parts)
    cuts = np.minimum(even_cuts(granules, pieces) * granule, length)
    start, end, stride = cuts[piece], cuts[piece + 1], period or 1
    copy = repeat if is_unshared else repeat * pieces + piece
    tasks = table(
        first_unit=unit_cuts[unit], end_unit=unit_cuts[unit + 1], first_repeat=repeat_cuts[repeat],
        end_repeat=repeat_cuts[repeat + 1], start=start, end=end, first_slope=start * is_unshared,
        slopes=end - start if is_unshared else stride, sums=copy * _copy_stride(units * stride),
    )  # fmt: skip
    return tasks, int(copy.max()) + 1


def _joins_units(
    problem: PreluProblem, units: Array, repeats: int, length: int, target: Target
) -> bool:
    """For short runs that do not fill their vectors. Backward, each element's sum costs too."""
    longest = api_constant("PRELU_LONGEST_JOINED") // (1 if problem.is_forward else 2)
    if length > longest or not length % target.isa.lanes or (np.diff(units) != length).any():
        return False
    groups = ceil_div(len(units), api_constant("PRELU_JOINED_UNITS"))
    is_even = groups % target.threads == 0 or groups >= cpus.FEWEST_UNEVEN_TASKS * target.threads
    return repeats > 1 and is_even and not outgrows_cache(problem.bytes, target)


def _joined_tasks(units: int, repeats: int, length: int, wanted: int) -> Array:
    """Each takes all repeats of its units."""
    together = api_constant("PRELU_JOINED_UNITS")
    groups = ceil_div(units, together)
    cuts = np.minimum(even_cuts(groups, min(groups, wanted)) * together, units)
    return table(
        first_unit=cuts[:-1], end_unit=cuts[1:], first_repeat=0, end_repeat=repeats, start=0,
        end=length, first_slope=0, slopes=1, sums=0,
    )  # fmt: skip


@lru_cache(maxsize=64)
def plan_broadcast(problem: PreluProblem, data: Layout, target: Target) -> BroadcastPlan:
    dims, items, forward = problem.shape[1], [*map(item_bytes, problem.types)], problem.is_forward
    axes, quad = axes_of(data, dims), quad_of(target)
    inner, length, period = _split(axes, quad, forward)
    outer = [axis for axis in reversed(axes) if axis.stride >= length and axis not in inner]
    units = outer_sum([axis.offsets(axis.stride) for axis in outer if axis.operand_stride])
    repeats = outer_sum([axis.offsets(axis.stride) for axis in outer if not axis.operand_stride])
    inner.reverse()
    size = math.prod(axis.size for axis in inner)
    unit_slopes = math.prod(axis.size for axis in inner if axis.operand_stride)
    pattern = None
    if period and period != unit_slopes:
        pattern = np.resize(
            outer_sum([axis.offsets(axis.operand_stride) for axis in inner]), period
        )

    granule = math.lcm(quad, cpus.CACHE_LINE, period if 0 < period < length else 1)
    wanted = task_count(data.size, target)
    if period and not forward and length > period:
        most = evened(data.size // (cpus.PERIODS_PER_TASK * period), target.threads)
        wanted = min(wanted, max(most, target.threads))
    joins = not period and _joins_units(problem, units, len(repeats), length, target)
    tasks, copy_count = (
        (_joined_tasks(len(units), len(repeats), length, wanted), 1)
        if joins
        else _tasks(len(units), len(repeats), length, period, granule, wanted, forward)
    )
    stride = period or 1
    slope_count = len(units) * unit_slopes
    places, copies = np.zeros(1, int), None
    if not forward and slope_count < data.size:
        places = outer_sum([axis.offsets(axis.stride) for axis in inner if axis.operand_stride])
        shared = [axis.offsets(axis.stride) for axis in inner if not axis.operand_stride]
        by_task = np.arange(copy_count) * _copy_stride(len(units) * stride)
        copies = outer_sum([by_task, np.arange(0, stride, size), *shared])
    footprint = data.size * items[0] * (3 - forward) + slope_count * items[1] * (2 - forward)
    streams = length * min(items) % cpus.CACHE_LINE == 0 and outgrows_cache(footprint, target)
    tables = {"units": units, "repeats": repeats, "tasks": tasks}
    sum_count = copy_count * _copy_stride(len(units) * stride)
    return BroadcastPlan(
        period, unit_slopes, pattern, places, copies, sum_count, streams, joins, tables
    )


def _written_out(program: Program, plan: BroadcastPlan, slopes: Place) -> int:
    """The slopes, repeated to a period that fills the vectors."""
    if plan.pattern is None:
        return slopes.address
    unit = np.arange(len(plan.tables["units"]))
    source = Matrix(unit * plan.unit_slopes, plan.pattern, slopes.dtype)
    result = Matrix(unit * plan.period, np.arange(plan.period), slopes.dtype)
    address = program.scratch(
        "the repeated slopes", len(unit) * plan.period * item_bytes(slopes.dtype)
    )
    copy = plan_copy(source, result)
    add_reorder_step(program, copy, slopes.buffer, {"base": address})
    return address


def _merge(program: Program, unit: Unit, plan: BroadcastPlan, sums: int, result: Place) -> None:
    assert plan.copies is not None
    places = outer_sum([np.arange(len(plan.tables["units"])) * plan.slope_stride, plan.places])
    starts = span_starts(program.isa.lanes, places)
    lanes = np.diff(starts, append=len(places))
    at_once = ceil_div(cpus.SUMS_PER_TASK, len(plan.copies))
    fields = {
        "sums": sums,
        "diff_slopes": result.address,
        "pieces": table(sums=places[starts], result=starts, lanes=lanes),
        "copies": plan.copies,
        "piece_count": len(starts),
        "pieces_per_task": at_once,
        "copy_count": len(plan.copies),
    }
    program.launch(unit, "prelu_merge", "prelu_merge_args", fields, ceil_div(len(starts), at_once))


class Prelu(MemoryBound[PreluProblem]):
    name = "prelu"

    def prepare(self, program: Program) -> str:
        problem, specs = self.problem, self.problem.tensors
        types = dict(zip(("data", "slopes"), map(c_type, problem.types), strict=True))
        unit = streaming_unit(program, "prelu/prelu.c", specs["src"].bytes, **types)
        src = program.place(specs["src"])
        out = program.place(specs["dst" if problem.is_forward else "diff_src"])
        layout = operand_layout(src.layout, problem.shape[1])
        plan = plan_broadcast(problem, src.layout, self.target)
        slopes = readable(program, specs["wei"], layout, layout.coincides_with)
        fields: dict[str, Any] = {
            "src": src.address,
            "out": out.address,
            "slopes": _written_out(program, plan, slopes),
            "period": plan.period,
            "slope_stride": plan.slope_stride,
            "streams": plan.streams,
            "joins_units": plan.joins_units,
            **plan.tables,
        }
        tasks = len(plan.tables["tasks"])
        if problem.is_forward:
            program.launch(unit, "prelu_forward", "prelu_args", fields, tasks)
        else:
            fields["diff_dst"] = program.place(specs["diff_dst"]).address
            with writable(program, specs["diff_wei"], layout, layout.coincides_with) as result:
                if plan.copies is None:
                    fields["diff_slopes"] = result.address
                else:
                    fields["sums"] = program.scratch("the sums", plan.sum_count * WORD_BYTES)
                program.launch(unit, "prelu_backward", "prelu_args", fields, tasks)
                if plan.copies is not None:
                    _merge(program, unit, plan, fields["sums"], result)
        stores = "streaming" if plan.streams else "plain"
        program.choice.plans.append(
            f"slopes repeat every {plan.period or 1} values, {stores} stores"
        )
        form = "one" if plan.period == 0 else "full" if layout.size == src.layout.size else "cycle"
        return self.detail(form)


DRIVER = NativeDriver(Prelu)
