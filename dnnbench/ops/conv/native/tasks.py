"""Cuts a direct convolution into tasks: a block of pixels by a range of panels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from dnnbench.core.arrays import Array, columns_of, dim_offsets, even_cuts, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.gemm.panels import Panels, Tile
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.ops.conv.native.geometry import Geometry
from dnnbench.ops.conv.native.reduction import Reduction
from dnnbench.ops.conv.native.tiling import Bands, Tiling


@dataclass(frozen=True)
class Source:
    """The input as the tiles read it. A group's channels fill whole steps, or are very few."""

    layout: Layout
    dtype: str

    @property
    def bytes(self) -> int:
        return self.layout.size * item_bytes(self.dtype)

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * item_bytes(self.dtype) for stride in self.layout.strides)

    @property
    def channel_offsets(self) -> Array:
        return dim_offsets(self.layout, 1) * item_bytes(self.dtype)


@dataclass(frozen=True)
class PlanInput:
    """All that a plan depends on. `bands` are blocks of pixels that the caller dictates."""

    geometry: Geometry
    source: Source
    kernel: Microkernel
    target: Target
    bands: Bands | None = None


class Split(NamedTuple):
    """How many blocks of pixels, how many ranges of panels, and which loop is the outer one."""

    blocks: int | Bands
    ranges: int = 1
    blocks_outermost: bool = True


@dataclass(frozen=True)
class DirectPlan:
    """`panel_sources` are the source's offsets for each panel, or for each of its vectors.
    `fields` are further ones of conv_args."""

    tile: Tile
    panels: Panels
    panel_sources: Array
    reduction: Reduction
    tiling: Tiling
    split: Split
    work: float
    weight_bytes: int = 0
    fields: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def tasks(self) -> Array:
        cuts, blocks = even_cuts(len(self.panels), self.split.ranges), self.tiling.blocks
        is_outer = self.split.blocks_outermost
        blocks, cuts = (blocks[:, None], cuts) if is_outer else (blocks, cuts[:, None])
        return table(**columns_of(blocks), first_panel=cuts[:-1], end_panel=cuts[1:])

    @property
    def grain(self) -> int:
        return cpus.claim_grain(len(self.tasks), self.work)

    def sum_bytes(self, width: int) -> int:
        """Room for all of one task's sums, in rows of this width."""
        panels = ceil_div(len(self.panels), self.split.ranges)
        return panels * self.tiling.largest_block * width * WORD_BYTES


def _busy_threads(target: Target, work: float) -> int:
    return max(1, min(target.threads, int(work / cpus.LEAST_WORK_PER_THREAD)))


def wanted_tasks(target: Target, work: float) -> int:
    threads = _busy_threads(target, work)
    return 1 if threads == 1 else threads * target.chosen("tasks", cpus.TASKS_PER_THREAD)


def with_enough_tasks(
    given: PlanInput, mc: float, ranges: int, panels: int, work: float, keep_ranges: bool
) -> tuple[int, int]:
    """Cuts pixels and panels finer: first as far as is free, then as far as the threads need."""
    pixels, target = given.geometry.pixels, given.target
    blocks = math.ceil(pixels / mc)
    threads, wanted = _busy_threads(target, work), wanted_tasks(target, work)
    if threads == 1:
        return blocks, ranges
    if keep_ranges or blocks > ranges:
        blocks = max(blocks, min(pixels // cpus.FEWEST_MC, ceil_div(wanted, ranges)))
    if not keep_ranges or blocks * ranges < 2 * threads:
        ranges = min(panels, max(ranges, ceil_div(wanted, blocks)))
    if blocks * ranges < threads:
        blocks = ceil_div(2 * threads, ranges)
    if blocks * ranges % threads and blocks > threads:
        blocks = round_up(blocks, threads)
    if blocks * ranges % threads:
        even = round_up(blocks, threads // math.gcd(threads, ranges))
        blocks = even if pixels >= even * cpus.FEWEST_EVENED_MC else blocks
    return blocks, ranges


def as_tuned(given: PlanInput, panels: int, split: Split) -> Split:
    if given.bands:
        return Split(given.bands)
    ranges = min(panels, given.target.chosen("ranges", split.ranges))
    is_outermost = given.target.chosen("pixels_outermost", split.blocks_outermost)
    return Split(split.blocks, ranges, bool(is_outermost))


def split_by_channels(given: PlanInput, block: int, panels: int, width: int, work: float) -> Split:
    """For tiles whose channels are those of their source. A task walks memory in order: across all
    channels, or along one block of them."""
    geometry, target, channels = given.geometry, given.target, given.geometry.output_dims[1]
    ranges = min(panels, ceil_div(channels, max(block, width)))
    row_bytes = ceil_div(panels, ranges) * width * WORD_BYTES
    mc = target.chosen("pixels", 0) or max(cpus.FEWEST_MC, target.caches.l2 / 8 / row_bytes)
    blocks, ranges = with_enough_tasks(given, mc, ranges, panels, work, block >= channels)
    blocks_outermost = block >= channels or geometry.shape.mb > 1
    return as_tuned(given, panels, Split(blocks, ranges, blocks_outermost))
