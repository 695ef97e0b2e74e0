"""Gathers output pixels into register tiles, and tiles into blocks that stay in cache."""

from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array, ranges, starts_of, table
from dnnbench.ops.conv.native.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Bands:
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

    @property
    def block_of_pixel(self) -> Array:
        return np.repeat(np.arange(len(self.blocks)), self.blocks["pixels"])

    @property
    def largest_block(self) -> int:
        return int(self.blocks["pixels"].max())


def changes(values: Array) -> Array:
    return np.flatnonzero(np.diff(values, prepend=values[0] - 1))


def tile_pixels(geometry: Geometry, rows: int, blocks: int | Bands) -> Tiling:
    """A tile's pixels share a class but need not be neighbours: the left border of six image rows
    makes one full tile. So nearly all tiles are full, whatever the image's size."""
    class_count = len(geometry.uses)
    if isinstance(blocks, Bands):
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
    if not isinstance(blocks, Bands):
        by_place = np.argsort(pixels[starts + sizes // 2], kind="stable")
        work = (np.maximum(sizes, rows // 2) * (geometry.uses.sum(axis=1) + 0.25)[tap_class])[
            by_place
        ]
        block[by_place] = (np.cumsum(work) - work / 2) * (blocks / work.sum())

    strip_keys = (block * class_count + tap_class) * (rows + 1) + rows - sizes
    by_strip = np.argsort(strip_keys, kind="stable")
    block, tap_class, sizes = block[by_strip], tap_class[by_strip], sizes[by_strip]
    first_tiles = changes(strip_keys[by_strip])
    first_pixels = starts_of(sizes)[first_tiles]
    tile_counts = np.diff(first_tiles, append=len(sizes))
    strips = table(
        first_pixel=first_pixels, rows=sizes[first_tiles], tiles=tile_counts,
        tap_class=tap_class[first_tiles],
    )  # fmt: skip
    return Tiling.of(pixels[ranges(starts[by_strip], sizes)], strips, block[first_tiles])
