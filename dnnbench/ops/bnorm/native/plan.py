"""Sums along every axis but the channels, then a map that uses them; see bnorm/bnorm_api.h."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from dnnbench.core.arrays import Array, columns_of, even_cuts, table
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.loops.streaming import outgrows_cache, quad_of, task_count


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

    def is_tagged(tag: str) -> bool:
        return layout.coincides_with(Layout.from_tag(layout.dims, tag))

    if is_tagged("axb"):
        return Groups(channels, 1, mb * pixels * channels, 0, 0)
    period = layout.block(1)
    if is_tagged(f"aBx{period}b" if layout.blocks else "abx"):
        return Groups(period, mb, pixels * period, layout.size // mb, pixels * period)
    return None


@dataclass(frozen=True)
class ReducePlan:
    """Each step is a stage (whole, sums, factors or apply) and its tasks."""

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


@lru_cache(maxsize=64)
def plan_reduce(
    layout: Layout, item: int, tensors: tuple[int, int], needs_sums: bool, target: Target
) -> ReducePlan:
    """`tensors` counts the full-size ones that are read, and those that take memory in all."""
    groups = groups_of(layout)
    assert groups is not None
    threads, count = target.threads, ceil_div(layout.dims[1], groups.period)
    width = math.lcm(groups.period, quad_of(target))
    is_aligned = groups.run_length * item % cpus.CACHE_LINE == 0
    streams = is_aligned and outgrows_cache(layout.size * item * tensors[1], target, 1 + needs_sums)
    group_bytes = groups.runs * groups.run_length * item * tensors[0]
    wanted = task_count(layout.size, target)
    cached_groups = max(1, target.caches.l3 // 2 // group_bytes)

    divides_evenly = round_up(count, threads) <= 1.15 * count
    if wanted == 1 or (divides_evenly and (cached_groups >= threads or not needs_sums)):
        cuts = even_cuts(count, min(count, 2 * wanted - 1 + (wanted > 1)))
        whole = {"first_run": 0, "end_run": groups.runs, "start": 0, "end": groups.run_length}
        tasks = table(first_group=cuts[:-1], end_group=cuts[1:], **whole, part=0)
        return ReducePlan(groups, count, width, 1, streams, (("whole", tasks),))

    # As many groups at a time as stay in the last-level cache between the two passes.
    batches = even_cuts(count, ceil_div(count, cached_groups) if needs_sums else 1)
    parts = _parts(groups, width, ceil_div(wanted, int(batches[1])), threads)
    steps = []
    for first, end in pairwise(batches):
        steps += _staged_steps(first, end, parts, groups.period, needs_sums, threads)
    return ReducePlan(groups, count, width, len(parts), streams, tuple(steps))
