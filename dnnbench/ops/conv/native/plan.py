"""The plan of a direct convolution: the order of its reduction, its tiles of pixels, and tasks
of a block of pixels by a range of panels.

Blocks of k are sized for L2, which feeds the tile fast enough: blocks for L1 are about 3%
slower. A tile prefetches the next panel's weights, or the next task's source if only the weights
stay in cache.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dnnbench.core.arrays import Array, columns_of, dim_offsets, even_cuts, ranges, starts_of, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.gemm import Panels, Tile
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.ops.conv.native.geometry import Geometry


@dataclass(frozen=True)
class Reduction:
    """Step s multiplies word words[s] of tap taps[s]. The other fields are those of conv_args.

    With `values`, a step's word instead holds those weights, counted by tap and then by channel.
    There -1 is a zero.
    """

    taps: Array
    words: Array
    runs: Array
    run_starts: Array
    k_block_steps: Array
    values: Array | None = None

    @property
    def k_blocks(self) -> int:
        return len(self.k_block_steps) - 1


def _dense_rows(geometry: Geometry) -> Array:
    """`uses`, as (class, row, tap), where the values of a row's taps follow each other."""
    shape, axis = geometry.shape, geometry.shape.axes[-1]
    is_adjacent = geometry.is_forward and not axis.dilation and shape.groups == 1
    return geometry.uses.reshape(len(geometry.uses), -1, axis.kernel if is_adjacent else 1)


def ends_in_tails(geometry: Geometry, kernel: Microkernel) -> bool:
    """Whether the runs of dense_reduction read nothing past their ends."""
    lengths = _dense_rows(geometry).sum(axis=2) * geometry.inputs
    return kernel.takes_tails(int(lengths[lengths > 0].min(initial=kernel.kr)))


def dense_reduction(geometry: Geometry, tap_offsets: Array, kernel: Microkernel) -> Reduction:
    """For channels that do not fill steps. A run is the taps in use of one row of the filter, and
    has weights of its own, with zeros at its end."""
    by_row, channels, kr = _dense_rows(geometry), geometry.inputs, kernel.kr
    classes, rows = np.nonzero(by_row.sum(axis=2))
    used, width = by_row[classes, rows], by_row.shape[2]
    wanted = np.column_stack([rows * width + used.argmax(axis=1), used.sum(axis=1) * channels])
    distinct, which = np.unique(wanted, axis=0, return_inverse=True)
    first_taps, lengths = distinct.T
    steps, tails = -(-lengths // kr), lengths % kr * ends_in_tails(geometry, kernel)
    within = ranges(np.zeros_like(steps), steps * kr)
    values = np.repeat(first_taps * channels, steps * kr) + within
    values[within >= np.repeat(lengths, steps * kr)] = -1
    runs = table(
        offset=tap_offsets[first_taps], first_step=starts_of(steps), steps=steps - (tails > 0),
        tail=tails * item_bytes(kernel.a_type),
    )[which.ravel()]  # fmt: skip
    taps = np.repeat(first_taps, steps)
    run_starts = np.searchsorted(classes, np.arange(len(by_row) + 1))
    return Reduction(taps, np.zeros_like(taps), runs, run_starts, np.array([0, len(taps)]), values)


def plan_reduction(
    uses: Array, tap_offsets: Array, word_offsets: Array, kc: int, a_bytes: int
) -> Reduction:
    """Cuts the channels into pieces that are adjacent in memory, and takes all taps of one piece
    before the next, so that neighbouring taps find the source in the first-level cache. The taps go
    up through memory, also backward, since the hardware's prefetches follow that far better.

    Offsets are bytes. `kc` is about the most steps that a block of k should have.
    """
    tap_count, word_count = len(tap_offsets), len(word_offsets)
    index = np.arange(word_count)
    breaks = np.diff(word_offsets, prepend=word_offsets[0]) != a_bytes
    within = index - np.maximum.accumulate(index * breaks)
    adjacent = int(within.max()) + 1
    per_line = ceil_div(cpus.CACHE_LINE, a_bytes)
    pieces = ceil_div(adjacent, max(kc // tap_count, per_line))
    longest = min(adjacent, round_up(ceil_div(adjacent, pieces), per_line))
    piece_starts = np.flatnonzero(within % longest == 0)

    # An entry is one tap of one piece.
    entry_taps = np.tile(np.argsort(tap_offsets, kind="stable"), len(piece_starts))
    entry_words = np.repeat(piece_starts, tap_count)
    lengths = np.repeat(np.diff(piece_starts, append=word_count), tap_count)
    first_steps = starts_of(lengths)
    sources = word_offsets[entry_words] + tap_offsets[entry_taps]
    steps = word_count * tap_count
    granule = tap_count if longest * tap_count <= 1.5 * kc else 1
    granules = len(lengths) // granule
    k_blocks = max(1, min(granules, round(steps / kc)))
    block_entries = even_cuts(granules, k_blocks) * granule
    entry_blocks = np.repeat(np.arange(k_blocks), np.diff(block_entries))

    # Entries merge into one run where both their source and their weights are adjacent.
    classes, entries = np.nonzero(uses[:, entry_taps])
    slots = classes * k_blocks + entry_blocks[entries]
    continues = np.zeros(len(entries), bool)
    continues[1:] = (
        (np.diff(slots) == 0)
        & (np.diff(entries) == 1)
        & (np.diff(sources[entries]) == lengths[entries[:-1]] * a_bytes)
    )
    firsts = np.flatnonzero(~continues)
    starts = entries[firsts]
    runs = table(
        offset=sources[starts], first_step=first_steps[starts],
        steps=np.add.reduceat(lengths[entries], firsts), tail=0,
    )  # fmt: skip
    return Reduction(
        taps=np.repeat(entry_taps, lengths),
        words=np.repeat(entry_words - first_steps, lengths) + np.arange(steps),
        runs=runs,
        run_starts=np.searchsorted(slots[firsts], np.arange(len(uses) * k_blocks + 1)),
        k_block_steps=np.append(first_steps, steps)[block_entries],
    )


@dataclass(frozen=True, eq=False)
class FixedBlocks:
    """Blocks that the caller dictates, as ranges of pixels. They may overlap."""

    first: Array
    end: Array


@dataclass(frozen=True)
class Tiling:
    """`order` lists the pixels as the tiles take them. `strips` are rows of conv_strip, and
    `blocks` the first four fields of conv_task."""

    order: Array
    strips: Array
    blocks: Array

    @staticmethod
    def of(order: Array, strips: Array, block_of_strip: Array) -> "Tiling":
        cuts = np.append(changes(block_of_strip), len(strips))
        firsts = strips["first_pixel"][cuts[:-1]]
        sizes = np.diff(firsts, append=len(order))
        blocks = table(first_strip=cuts[:-1], end_strip=cuts[1:], first_pixel=firsts, pixels=sizes)
        return Tiling(order, strips, blocks)

    @staticmethod
    def of_tiles(order: Array, sizes: Array, classes: Array, blocks: Array) -> "Tiling":
        """From each tile's pixels, class and block. Neighbours that agree in all make a strip."""
        differs = np.diff([sizes, classes, blocks], prepend=-1).any(axis=0)
        firsts = np.flatnonzero(differs)
        strips = table(
            first_pixel=starts_of(sizes)[firsts], rows=sizes[firsts],
            tiles=np.diff(firsts, append=len(sizes)), tap_class=classes[firsts],
        )  # fmt: skip
        return Tiling.of(order, strips, blocks[firsts])

    @property
    def block_of_pixel(self) -> Array:
        return np.repeat(np.arange(len(self.blocks)), self.blocks["pixels"])

    @property
    def largest_block(self) -> int:
        return int(self.blocks["pixels"].max())


def changes(values: Array) -> Array:
    return np.flatnonzero(np.diff(values, prepend=values[0] - 1))


def tile_pixels(geometry: Geometry, rows: int, blocks: int | FixedBlocks) -> Tiling:
    """A tile's pixels share a class but need not be neighbours: the left border of six image rows
    makes one full tile. So nearly all tiles are full, whatever the image's size."""
    class_count = len(geometry.uses)
    if isinstance(blocks, FixedBlocks):
        sizes = blocks.end - blocks.first
        pixels = ranges(blocks.first, sizes)
        keys = np.repeat(np.arange(len(sizes)) * class_count, sizes)
        keys += geometry.classes_of(pixels)
        by_key = np.argsort(keys, kind="stable")
        pixels, keys = pixels[by_key], keys[by_key]
    else:
        keys = np.tile(geometry.classes.astype(np.min_scalar_type(class_count)), geometry.shape.mb)
        pixels = np.argsort(keys, kind="stable")
        keys = keys[pixels].astype(np.int64)

    key_starts = changes(keys)
    counts = np.diff(key_starts, append=len(keys))
    tiles = -(-counts // rows)
    rank_in_key = ranges(np.zeros_like(tiles), tiles)
    sizes = np.repeat(counts // tiles, tiles) + (rank_in_key < np.repeat(counts % tiles, tiles))
    starts = starts_of(sizes)
    block, tap_class = divmod(keys[starts], class_count)
    if not isinstance(blocks, FixedBlocks):
        by_place = np.argsort(pixels[starts + sizes // 2], kind="stable")
        taps = geometry.uses.sum(axis=1)[tap_class]
        work = (np.maximum(sizes, rows // 2) * (taps + 0.25))[by_place]
        block[by_place] = (np.cumsum(work) - work / 2) * (blocks / work.sum())

    tile = np.lexsort((-sizes, tap_class, block))
    order = pixels[ranges(starts[tile], sizes[tile])]
    return Tiling.of_tiles(order, sizes[tile], tap_class[tile], block[tile])


@dataclass(frozen=True)
class Source:
    """The input as the tiles read it. A group's channels fill whole steps, or lie densely."""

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
    """All that a plan depends on."""

    geometry: Geometry
    source: Source
    kernel: Microkernel
    target: Target
    fixed_blocks: FixedBlocks | None = None
    may_overlap: bool = False


class Split(NamedTuple):
    """How many blocks of pixels, how many ranges of panels, and which loop is the outer one."""

    blocks: int | FixedBlocks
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


def _busy_threads(target: Target, work: float) -> int:
    return max(1, min(target.threads, int(work / cpus.LEAST_WORK_PER_THREAD)))


def wanted_tasks(target: Target, work: float) -> int:
    threads = _busy_threads(target, work)
    each = min(cpus.TASKS_PER_THREAD, math.ceil(work / threads / cpus.LEAST_WORK_PER_CLAIM))
    return 1 if threads == 1 else threads * target.chosen("tasks", each)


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
    if given.fixed_blocks:
        return Split(given.fixed_blocks)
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
