"""Batch normalization: sums for each channel, then a map that uses them; see bnorm/bnorm_api.h."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from dnnbench.core.arrays import Array, columns_of, even_cuts, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.results import MemoryBound
from dnnbench.native.loops.streaming import outgrows_cache, quad_of, streaming_unit, task_count
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Place, Program
from dnnbench.native.reorders import lies_as, readable, writable
from dnnbench.ops.bnorm.spec import BnormProblem

Places = Mapping[str, Place]
_PER_CHANNEL = ("mean", "variance", "scale", "shift", "diff_scale", "diff_shift")


@dataclass(frozen=True)
class Groups:
    """A layout as the kernels see it. The fields are those of bnorm_args."""

    period: int
    runs: int
    run_length: int
    run_stride: int
    group_stride: int


def groups_of(layout: Layout) -> Groups | None:
    """None for a layout that the kernels cannot work on."""
    mb, channels, *spatial = layout.dims
    pixels = math.prod(spatial)
    if lies_as(layout, "axb"):
        return Groups(channels, 1, mb * pixels * channels, 0, 0)
    period = layout.block(1)
    if lies_as(layout, f"aBx{period}b" if layout.blocks else "abx"):
        return Groups(period, mb, pixels * period, layout.size // mb, pixels * period)
    return None


@dataclass(frozen=True)
class ReducePlan:
    """Each step is a stage (whole, planes, blocks, sums, factors or apply) and its tasks."""

    groups: Groups
    group_count: int
    width: int
    parts: int
    streams: bool
    steps: tuple[tuple[str, Array], ...]


def _parts(groups: Groups, width: int, wanted: int, threads: int) -> Array:
    """Whole runs if there are enough of them."""
    run_cuts = even_cuts(groups.runs, min(groups.runs, wanted))[:, None]
    widths = ceil_div(groups.run_length, width)
    most = max(widths // cpus.FEWEST_WIDTHS_PER_PART // threads, 1) * threads
    pieces = max(
        1, min(ceil_div(wanted, groups.runs), most, widths // cpus.FEWEST_WIDTHS_PER_THREAD)
    )
    cuts = np.minimum(even_cuts(widths, pieces) * width, groups.run_length)
    return table(first_run=run_cuts[:-1], end_run=run_cuts[1:], start=cuts[:-1], end=cuts[1:])


def _staged_steps(
    first: int, end: int, parts: Array, period: int, needs_sums: bool, threads: int
) -> list[tuple[str, Array]]:
    group = np.arange(first, end)[:, None]
    groups = {"first_group": group, "end_group": group + 1}
    by_part = table(**groups, **columns_of(parts), part=np.arange(len(parts)))
    cuts = np.append(np.arange(0, period, cpus.CHANNELS_PER_TASK), period)
    by_channel = table(**groups, first_run=0, end_run=0, start=cuts[:-1], end=cuts[1:], part=0)
    # Each thread starts its second pass where it ended its first, on what is still in its cache.
    shares = np.split(by_part, even_cuts(len(by_part), threads)[1:-1])
    return [
        *[("sums", by_part)] * needs_sums,
        ("factors", by_channel),
        ("apply", np.concatenate([share[::-1] for share in shares])),
    ]


def _plan_by_channels(layout: Layout, target: Target) -> ReducePlan | None:
    """With channels last and few pixels, the time goes into each channel's own values. Each thread
    then takes some channels of every pixel, and needs nothing from the others."""
    channels, pixels = layout.dims[1], layout.size // layout.dims[1]
    most = channels // cpus.FEWEST_CHANNELS_PER_THREAD
    if most < 2 or pixels > cpus.MOST_PIXELS_BY_CHANNELS or not lies_as(layout, "axb"):
        return None
    period = round_up(ceil_div(channels, min(most, target.threads)), quad_of(target))
    each = np.arange(ceil_div(channels, period))
    ends = np.minimum(period, channels - each * period)
    tasks = table(
        first_group=each, end_group=each + 1, first_run=0, end_run=pixels, start=0, end=ends, part=0
    )
    groups = Groups(period, pixels, period, channels, period)
    return ReducePlan(groups, len(each), period, 1, False, (("whole", tasks),))


@lru_cache(maxsize=64)
def plan_reduce(problem: BnormProblem, layout: Layout, target: Target) -> ReducePlan:
    if plan := _plan_by_channels(layout, target):
        return plan
    groups, item, needs_sums = groups_of(layout), item_bytes(problem.dtype), problem.needs_sums
    assert groups is not None
    threads, count = target.threads, ceil_div(layout.dims[1], groups.period)
    width = math.lcm(groups.period, quad_of(target))
    is_aligned = groups.run_length * item % cpus.CACHE_LINE == 0
    stored = sum(len(spec.dims) > 1 and not spec.shares for spec in problem.tensors.values())
    is_large = outgrows_cache(layout.size * item * stored, target, needs_sums)
    # In place, each line is in cache already, and to bypass the cache would only evict it.
    streams = is_aligned and is_large and not problem.in_place
    group_bytes = groups.runs * groups.run_length * item * (1 if problem.is_forward else 2)
    wanted = task_count(layout.size, target)
    cached_groups = max(1, target.caches.l3 // 2 // group_bytes)

    divides_evenly = round_up(count, threads) <= 1.15 * count
    if wanted == 1 or (divides_evenly and (cached_groups >= threads or not needs_sums)):
        cuts = even_cuts(count, min(count, 2 * wanted - 1 + (wanted > 1)))
        whole = {"first_run": 0, "end_run": groups.runs, "start": 0, "end": groups.run_length}
        tasks = table(first_group=cuts[:-1], end_group=cuts[1:], **whole, part=0)
        is_brief = groups.runs * groups.run_length <= cpus.MOST_BATCHED_VALUES and not streams
        brief = {1: "planes", target.isa.lanes: "blocks"} if is_brief else {}
        stage = brief.get(groups.period, "whole")
        return ReducePlan(groups, count, width, 1, streams, ((stage, tasks),))

    # As many groups at a time as stay in the last-level cache between the two passes.
    batches = even_cuts(count, ceil_div(count, cached_groups) if needs_sums else 1)
    parts = _parts(groups, width, ceil_div(wanted, int(batches[1])), threads)
    steps = []
    for first, end in pairwise(batches):
        steps += _staged_steps(first, end, parts, groups.period, needs_sums, threads)
    return ReducePlan(groups, count, width, len(parts), streams, tuple(steps))


def _mask_stride(plan: ReducePlan, program: Program) -> int:
    return round_up(plan.groups.run_length, quad_of(program.target)) // 8


def _add_steps(program: Program, problem: BnormProblem, places: Places, mask: int) -> None:
    plan = plan_reduce(problem, places["src"].layout, program.target)
    constant, specs = program.tree.ffi.integer_const, problem.tensors
    addresses = {name: place.address for name, place in places.items() if name in specs}
    row_bytes = plan.group_count * plan.groups.period * WORD_BYTES
    work_bytes = constant("BNORM_WORK_ROWS") * plan.width * WORD_BYTES
    fields = {
        **{name: addresses.get(name, 0) for name in ("src", *_PER_CHANNEL)},
        **vars(plan.groups),
        "in": addresses[problem.ends[0]],
        "out": addresses[problem.ends[1]],
        "extra": addresses.get("src_add" if problem.is_forward else "diff_src_add", 0),
        "mask": mask,
        "mask_stride": _mask_stride(plan, program),
        "sums": program.scratch("the sums", 2 * plan.parts * row_bytes),
        "factors": program.scratch("the factors", constant("BNORM_FACTORS") * row_bytes),
        "work": program.per_thread("the repeated factors", work_bytes),
        "channels": problem.shape.dims[1],
        "width": plan.width,
        "parts": plan.parts,
        "epsilon": problem.shape.epsilon,
        "slope": problem.relu_slope or 0,
        "uses_given_statistics": "G" in problem.flags,
        "needs_sums": problem.needs_sums,
        "has_relu": problem.relu_slope is not None,
        "streams": plan.streams,
    }
    kinds: Fields = {"data": c_type(problem.dtype), "backward": not problem.is_forward}
    unit = streaming_unit(program, "bnorm/bnorm.c", specs["src"].bytes, **kinds)
    for stage, tasks in plan.steps:
        program.launch(unit, f"bnorm_{stage}", "bnorm_args", {**fields, "tasks": tasks}, len(tasks))


class Bnorm(MemoryBound[BnormProblem]):
    name = "bnorm"

    def prepare(self, program: Program) -> str:
        problem, specs = self.problem, self.problem.tensors
        layout = specs["src"].layout()
        if groups_of(layout) is None:
            layout = Layout.from_tag(layout.dims, "axb")
        plan, places = plan_reduce(problem, layout, program.target), {}
        mask_bytes = plan.group_count * plan.groups.runs * _mask_stride(plan, program)
        # Going backward, the mask is an input, and so must last.
        mask = program.scratch("the mask", mask_bytes, zeroed=True) if problem.has_mask else 0
        with ExitStack() as outputs:
            for name, spec in specs.items():
                if name in _PER_CHANNEL:
                    places[name] = program.place(spec)
                elif not spec.is_written:
                    places[name] = readable(program, spec, layout, layout.coincides_with)
                else:
                    # Zero factors keep the padding zero.
                    writing = writable(
                        program, spec, layout, layout.coincides_with, clears_padding=True
                    )
                    places[name] = outputs.enter_context(writing)
            if problem.has_mask and not problem.is_forward:
                # The forward kernel makes it once, outside the timed region.
                dst = program.temporary(
                    "the forward pass's dst", places["src"].layout, problem.dtype
                )
                with program.run_at_once():
                    _add_steps(program, problem.forward_pass, {**places, "dst": dst}, mask)
            _add_steps(program, problem, places, mask)
        program.choice.plans.append(
            f"groups of channels: {plan.group_count}, parts of each: {plan.parts}, "
            f"{'streaming' if plan.streams else 'plain'} stores"
        )
        period, is_last = plan.groups.period, lies_as(layout, "axb")
        return self.detail("abx" if period == 1 else "axb" if is_last else f"aBx{period}b")


DRIVER = NativeDriver(Bnorm)
