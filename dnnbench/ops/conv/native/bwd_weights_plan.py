"""The plan of backward weights; kernels_c/conv/bwd_weights_api.h has the method."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, even_cuts, pixel_offsets, starts_of, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.gemm import Tile
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.ops.conv.native import lines
from dnnbench.ops.conv.native.geometry import Geometry
from dnnbench.ops.conv.native.plan import PlanInput, Source, Tiling, tile_pixels

BLOCK_ROWS, _TALL_ROWS = 32, 8


@dataclass(frozen=True)
class BwdWeightsPlan:
    """`fields` are those of bwd_weights_args."""

    tile: Tile
    slices: int
    largest_block: int
    fields: dict[str, Any]


def _piece_starts(lanes: Array, vector: int, *offsets: Array) -> Array:
    """Pieces end with a vector, and wherever any of the offsets, in elements, jump."""
    starts = lanes % vector == 0
    for each in offsets:
        starts[1:] |= np.diff(each) != 1
    return np.flatnonzero(starts)


def _pieces(starts: Array, lanes: Array, offsets: Array, item: int) -> Array:
    counts = np.diff(starts, append=len(lanes))
    return table(offset=offsets[starts] * item, lanes=counts, lane=lanes[starts])


def channel_pieces(source: Source, lanes: int) -> Array:
    """Of all of a pixel's channels."""
    offsets = dim_offsets(source.layout, 1)
    channels = np.arange(len(offsets))
    return _pieces(
        _piece_starts(channels, lanes, offsets), channels, offsets, item_bytes(source.dtype)
    )


def _piece_ranges(starts: Array, lanes: Array) -> tuple[Array, Array, Array]:
    """The first piece, the end piece and the length of each row range or panel."""
    firsts = np.flatnonzero(lanes == 0)
    bounds = np.searchsorted(starts, np.append(firsts, len(lanes)))
    return bounds[:-1], bounds[1:], np.diff(firsts, append=len(lanes))


def _is_tall(geometry: Geometry, src: Source, tile: Tile, target: Target) -> bool:
    """Whether the panels leave registers for more rows, which can be read in place."""
    fits = (_TALL_ROWS + 1) * tile.vectors < target.isa.registers
    if not fits or src.dtype != "f32" or geometry.inputs % _TALL_ROWS:
        return False
    channels = dim_offsets(src.layout, 1).reshape(-1, _TALL_ROWS)
    return bool((np.diff(channels) == 1).all())


def _row_offsets(geometry: Geometry, src: Source) -> Array:
    """In elements, for each tap and input channel."""
    channels = dim_offsets(src.layout, 1, geometry.inputs)
    return np.ravel(geometry.tap_offsets(src.layout.strides)[:, None] + channels)


def _reads_in_place(geometry: Geometry, src: Source, panels: int, target: Target) -> bool:
    """Whether the source is read in place. Packing pays if its rows are scattered, or if
    many narrow tiles read pixels that would otherwise compete for cache sets."""
    offsets = _row_offsets(geometry, src)
    adjacent = len(offsets) / len(_piece_starts(np.arange(len(offsets)), len(offsets), offsets))
    if src.dtype != "f32" or adjacent < cpus.FEWEST_ADJACENT_ROWS:
        return False
    is_aliased = src.byte_strides[-1] % cpus.GRADIENT_ALIASING_STRIDE == 0
    most = cpus.MOST_PANELS_IN_PLACE[target.isa.registers][is_aliased]
    return bool(target.chosen("in_place", panels <= most))


def _row_blocks(
    geometry: Geometry, src: Source, vector: int, in_place: bool, is_tall: bool
) -> tuple[Array, Array, Array]:
    """The blocks of rows, their pieces, and which tap classes each selection takes."""
    channels, taps = geometry.inputs, geometry.shape.taps
    if channels >= cpus.FEWEST_BLOCK_ROWS or taps == 1 or is_tall:
        selected = geometry.uses
        selection, rows = np.repeat(np.arange(taps), channels), np.arange(taps * channels)
    else:
        selected = np.eye(len(geometry.uses), dtype=bool)
        selection, rows = np.nonzero(np.repeat(geometry.uses, channels, axis=1))
    index, offsets = np.arange(len(rows)), _row_offsets(geometry, src)[rows]
    breaks = (np.diff(selection, prepend=-1) != 0) | (np.diff(rows, prepend=-2) != 1)
    breaks[1:] |= in_place & (np.diff(offsets) != 1)
    lanes = (index - np.maximum.accumulate(index * breaks)) % BLOCK_ROWS
    starts = _piece_starts(lanes, vector, offsets)
    first_piece, end_piece, counts = _piece_ranges(starts, lanes)
    row_blocks = table(
        first_piece=first_piece, end_piece=end_piece, first_row=rows[lanes == 0], rows=counts,
        selection=selection[lanes == 0],
    )  # fmt: skip
    return row_blocks, _pieces(starts, lanes, offsets, item_bytes(src.dtype)), selected


def _selected_ranges(tiling: Tiling, selected: Array) -> dict[str, Array]:
    strips, blocks, selections = tiling.strips, tiling.blocks, selected.shape[1]
    strip_blocks = np.repeat(np.arange(len(blocks)), blocks["end_strip"] - blocks["first_strip"])
    strip, selection = np.nonzero(selected[strips["tap_class"]])
    slots = strip_blocks[strip] * selections + selection
    by_slot = np.argsort(slots, kind="stable")
    strip, slots = strip[by_slot], slots[by_slot]
    firsts = np.flatnonzero((np.diff(slots, prepend=-1) != 0) | (np.diff(strip, prepend=-2) != 1))
    starts = strips["first_pixel"] - blocks["first_pixel"][strip_blocks]
    return {
        "ranges": table(
            first=starts[strip[firsts]], count=np.add.reduceat(strips["tiles"][strip], firsts)
        ),
        "range_starts": np.searchsorted(slots[firsts], np.arange(len(blocks) * selections + 1)),
    }


def _part_counts(most: int, least: int) -> set[int]:
    counts = (step << power for power in range(12) for step in (1, 3))
    return {most, least, *(count for count in counts if least < count < most)}


def _split(given: PlanInput, most: tuple[int, ...], least_panel_parts: int) -> tuple[int, ...]:
    """Into how many parts to cut pixels, panels and rows, of `most` of each, for the least time.

    More slices cost more merging; more parts of one operand, more packing of the other.
    """
    geometry, target = given.geometry, given.target
    shape, lanes = geometry.shape, given.kernel.lanes
    pixels = ceil_div(geometry.pixels, given.kernel.kr)
    groups = 1 if shape.is_depthwise else shape.groups
    rows, vectors = shape.taps * geometry.inputs, ceil_div(geometry.output_dims[1] // groups, lanes)
    work = groups * (pixels + cpus.STORE_COST) * rows * vectors
    work *= 1 + shape.is_depthwise  # Each multiply-add has a load of its own.
    packs = 0 if shape.is_depthwise else cpus.PACK_COST * groups * pixels
    # Pairs of pixels are always packed, and a step waits for the one before it.
    paired = packs * (ceil_div(rows, lanes) + vectors) * (given.kernel.kr > 1)
    least = max(work, groups * pixels * cpus.SHORTEST_STEP) + paired
    threads = max(1, min(target.threads, int(least // cpus.LEAST_BWD_WORK_PER_THREAD)))

    def duration(parts: tuple[int, ...]) -> float:
        slices, panel_parts, row_parts = parts
        total = work + packs * (panel_parts * rows / lanes + row_parts * vectors)
        total += cpus.MERGE_COST * (slices - 1) * groups * rows * vectors
        tasks = groups * slices * panel_parts * row_parts
        total += cpus.TASK_COST * tasks + cpus.STEP_COST * (slices > 1)
        unevenness = np.prod([ceil_div(m, p) * p / m for m, p in zip(most, parts, strict=True)])
        lag = cpus.STRAGGLING if threads > 1 else 0
        return float(total / tasks * (ceil_div(tasks, threads) + lag + unevenness - 1))

    ranges = list(zip((1, least_panel_parts, 1), most, strict=True))
    choices = (_part_counts(max(min(high, 16 * threads), low), low) for low, high in ranges)
    best = min(product(*map(sorted, choices)), key=duration)
    tuned = map(target.chosen, ("slices", "ranges", "bands"), best)
    return tuple(min(max(n, low), high) for n, (low, high) in zip(tuned, ranges, strict=True))


def _block_count(given: PlanInput, tile: Tile, slices: int) -> int:
    """Each block adds to the sums once more, so blocks are sized for L2, unless the slices need
    more. Those of narrow groups use a small part of each line, and are sized for L1."""
    geometry, target = given.geometry, given.target
    steps = target.caches.l2 // cpus.L2_BYTES_PER_BLOCK_STEP
    if geometry.shape.is_depthwise:
        steps = target.caches.l1 // (BLOCK_ROWS * WORD_BYTES)
        share_sets = given.source.byte_strides[-1] % cpus.WAY_BYTES == 0
        if share_sets or lines.evicts_itself(geometry, given.source, given.kernel.lanes):
            steps = cpus.FEWEST_BLOCK_PIXELS
    elif geometry.shape.groups > 1:
        words = max(BLOCK_ROWS, 2 * tile.width, 4 * target.isa.lanes)
        steps = target.caches.l1 // (words * WORD_BYTES)
    blocks = ceil_div(geometry.pixels, target.chosen("pixels", steps * given.kernel.kr))
    return max(blocks, min(round_up(blocks, slices), geometry.pixels // cpus.FEWEST_BLOCK_PIXELS))


@lru_cache(maxsize=64)
def plan_bwd_weights(
    given: PlanInput, diff_dst: Source, follows_lines: bool, tile: Tile
) -> BwdWeightsPlan:
    """Blocks that were cut for threads, which then split something else, are only shorter."""
    blocks = _block_count(given, tile, given.target.threads)
    plan = _plan(given, diff_dst, tile, blocks, follows_lines)
    blocks = _block_count(given, tile, min(plan.slices, given.target.threads))
    if blocks >= len(plan.fields["blocks"]):
        return plan
    longer = _plan(given, diff_dst, tile, blocks, follows_lines)
    busy = min(len(plan.fields["tasks"]), given.target.threads)
    return longer if len(longer.fields["tasks"]) >= busy else plan


def _has_panels_in_place(geometry: Geometry, diff_dst: Source, tile: Tile, target: Target) -> bool:
    """Packing diff_dst pays where many tiles read it or its pixels evict each other, unless it
    lies as if packed."""
    channels = diff_dst.channel_offsets.reshape(geometry.shape.groups, -1)
    within = np.arange(1, channels.shape[1]) % tile.width != 0
    is_padded = geometry.shape.groups == 1 and diff_dst.layout.block(1) % tile.lanes == 0
    if diff_dst.dtype != "f32" or (geometry.outputs % tile.lanes and not is_padded):
        return False
    is_brief = geometry.shape.taps * geometry.inputs <= cpus.MOST_ROWS_IN_PLACE * tile.vectors
    is_aliased = diff_dst.byte_strides[-1] % cpus.ALIASING_STRIDE == 0
    is_profitable = (is_brief and not is_aliased) or diff_dst.layout.strides[-1] == tile.width
    are_adjacent = (np.diff(channels)[:, within] == WORD_BYTES).all()
    return bool(are_adjacent and target.chosen("gradient_in_place", is_profitable))


def _steps(tiling: Tiling, kr: int) -> tuple[Tiling, Array]:
    """A pair counts as one pixel. Also each step's pixels, where a lone one comes twice."""
    strips, blocks = tiling.strips, tiling.blocks
    if kr == 1:
        return tiling, tiling.order
    sizes = np.repeat(strips["rows"], strips["tiles"])
    pairs = tiling.order[np.column_stack([starts_of(sizes), np.cumsum(sizes) - 1])]
    paired = strips.copy()
    paired["first_pixel"], paired["rows"] = starts_of(strips["tiles"]), 1
    strip_blocks = np.repeat(np.arange(len(blocks)), blocks["end_strip"] - blocks["first_strip"])
    return Tiling.of(pairs[:, 0], paired, strip_blocks), pairs


def _plan(
    given: PlanInput, diff_dst: Source, tile: Tile, blocks: int, follows_lines: bool
) -> BwdWeightsPlan:
    geometry, src, target = given.geometry, given.source, given.target
    shape = geometry.shape
    groups = 1 if shape.is_depthwise else shape.groups
    lanes = np.tile(np.arange(geometry.output_dims[1] // groups) % tile.width, groups)
    src_channels, gradient_channels = dim_offsets(src.layout, 1), dim_offsets(diff_dst.layout, 1)
    adjacent = [gradient_channels, *[src_channels] * shape.is_depthwise]
    starts, item = _piece_starts(lanes, tile.lanes, *adjacent), item_bytes(diff_dst.dtype)
    first_piece, end_piece, widths = _piece_ranges(starts, lanes)
    group_panels, rows = len(widths) // groups, shape.taps * geometry.inputs
    vectors = -(-widths // tile.lanes)
    along = lines.plan_lines(geometry, src.byte_strides, blocks) if follows_lines else None
    tiling, pixels = _steps(
        along[0] if along else tile_pixels(geometry, given.kernel.kr, blocks), given.kernel.kr
    )
    listed = np.pad(pixels.ravel(), (0, tiling.largest_block * given.kernel.kr), "edge")
    fields: dict[str, Any] = {
        "src_pixels": geometry.pixel_bases(src.byte_strides)[listed],
        "diff_dst_pixels": pixel_offsets(diff_dst.layout)[listed] * item,
        "diff_dst_pieces": _pieces(starts, lanes, gradient_channels, item),
        "panels": table(first_piece=first_piece, end_piece=end_piece, vectors=vectors),
        "blocks": tiling.blocks,
    }
    if given.kernel.kr > 1:
        fields["pair_masks"] = np.where(pixels[:, 0] == pixels[:, 1], 0, -1)
    range_count, first_rows, least_panel_parts = 0, np.array([0]), 1
    if shape.is_depthwise:
        uses = np.pad(geometry.uses, [(0, 0), (0, -shape.taps % tile.rows)])
        pieces = _pieces(starts, lanes, src_channels, item_bytes(src.dtype))
        fields |= {"src_pieces": pieces, "strips": tiling.strips}
        fields["tap_offsets"] = geometry.tap_offsets(src.byte_strides)
        fields["tap_masks"] = uses.reshape(-1, tile.rows) @ (1 << np.arange(tile.rows))
        if along:
            _, steps, windows = along
            fields |= {"runs": steps.runs, "run_starts": steps.run_starts, "windows": windows}
    else:
        is_tall = _is_tall(geometry, src, tile, target)
        in_place = is_tall or _reads_in_place(geometry, src, group_panels, target)
        # Very few channels would be packed a word or two at a time.
        is_few = geometry.inputs <= cpus.FEW_CHANNELS and groups == 1
        scatters = not in_place and src.dtype == "f32" and target.chosen("in_place", is_few)
        if scatters:
            fields["row_offsets"] = np.append(_row_offsets(geometry, src), 0) * WORD_BYTES
        tile = replace(tile, rows=_TALL_ROWS) if is_tall else tile
        packed = np.arange(tiling.largest_block) * WORD_BYTES
        if not in_place and not scatters:
            fields["packed_src_pixels"] = packed * BLOCK_ROWS
        if not _has_panels_in_place(geometry, diff_dst, tile, target):
            fields["packed_diff_dst_pixels"] = packed * tile.width
        row_blocks, pieces, selected = _row_blocks(geometry, src, tile.lanes, in_place, is_tall)
        fields |= {
            "row_blocks": row_blocks,
            "src_pieces": pieces,
            **_selected_ranges(tiling, selected),
        }
        range_count, fields["selections"] = len(row_blocks), selected.shape[1]
        # Row ranges of different classes share rows, and so must share a task.
        fields["row_blocks_are_disjoint"] = are_disjoint = selected is geometry.uses
        first_rows = row_blocks["first_row"] if are_disjoint else first_rows
        packed_bytes = tiling.largest_block * tile.width * WORD_BYTES * group_panels
        least_panel_parts = min(group_panels, ceil_div(packed_bytes, target.caches.l2 // 2))

    most = (len(tiling.blocks), group_panels, len(first_rows))
    slices, panel_parts, row_parts = _split(given, most, least_panel_parts)
    block_cuts, panel_cuts = even_cuts(most[0], slices), even_cuts(group_panels, panel_parts)
    firsts = even_cuts(len(first_rows), row_parts)[:-1]
    range_cuts, row_cuts = np.append(firsts, range_count), np.append(first_rows[firsts], rows)
    slice_, group, part, panel = np.indices((slices, groups, row_parts, panel_parts))
    fields["tasks"] = table(
        slice=slice_, first_block=block_cuts[slice_], end_block=block_cuts[slice_ + 1],
        first_panel=group * group_panels + panel_cuts[panel],
        end_panel=group * group_panels + panel_cuts[panel + 1],
        src=src.channel_offsets[group * geometry.inputs], first_row_block=range_cuts[part],
        end_row_block=range_cuts[part + 1], first_row=row_cuts[part], end_row=row_cuts[part + 1],
    )  # fmt: skip
    # A prefetch in each step slows a tile by some 5%, so it needs a cause.
    room = target.all_l2 // 2
    fields["fetches_src"] = target.chosen("fetch_source", src.bytes > room)
    fields["fetches_diff_dst"] = target.chosen("fetch_gradient", diff_dst.bytes > room)
    fields |= {"rows": rows, "panel_width": tile.width, "tile_rows": tile.rows}
    return BwdWeightsPlan(tile, slices, tiling.largest_block, fields)
