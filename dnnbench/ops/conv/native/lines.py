"""Depthwise tiles that run along a line of the image: dwconv_wide's and dwconv_3x3's."""

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, ranges, table
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.ops.conv.native.geometry import Geometry
from dnnbench.ops.conv.native.plan import FixedBlocks, Reduction, Source, Tiling, changes
from dnnbench.spec.window import ConvShape

OUTPUTS = 8


def is_wide(shape: ConvShape) -> bool:
    """Whether kernels_c/conv/dwconv_wide.c has its width and stride."""
    return (shape.axes[-1].kernel, shape.axes[-1].stride) in ((5, 1), (7, 1), (5, 2))


def is_3x3(shape: ConvShape) -> bool:
    """Whether the filter is one that kernels_c/conv/dwconv_3x3.h describes."""
    axis = shape.axes[-1]
    is_small = axis.kernel == 3 and shape.taps <= 9
    return is_small and axis.stride <= 2 and max(axis.padding, axis.right_padding) <= 1


def why_not(geometry: Geometry, kernel: str) -> str | None:
    shape, axis = geometry.shape, geometry.shape.axes[-1]
    if not (is_3x3 if "3x3" in kernel else is_wide)(shape):
        return "the filter has another size, stride or padding"
    if axis.dilation or (axis.stride > 1 and not geometry.is_forward):
        return "it is dilated, or strided and backward"
    if is_3x3(shape) and not geometry.is_forward and (axis.padding, axis.right_padding) != (1, 1):
        return "going backward, it needs a padding of 1"
    return "the lines are too short" if geometry.output_dims[-1] < cpus.SHORTEST_LINE else None


def is_profitable(geometry: Geometry, source: Source, family: str) -> bool:
    """Where channels are last, dwconv_3x3 takes one line of cache from each pixel. That is slow, so
    the image's lines must be long and spread over the cache, and the filter have several rows."""
    layout, is_long = source.layout, geometry.output_dims[-1] >= cpus.SHORTEST_SCATTERED_LINE
    is_long &= source.byte_strides[-1] % cpus.SLIDING_ALIASING_STRIDE[family] != 0
    return bool(layout.blocks) or (is_long and geometry.shape.taps > 3) or is_wide(geometry.shape)


def _cut_image(geometry: Geometry, count: int) -> FixedBlocks:
    """Of whole lines if there are enough, and otherwise of whole tiles."""
    pixels, width = geometry.pixels, geometry.output_dims[-1]
    unit = width if pixels // width >= count else OUTPUTS
    units = ceil_div(pixels, unit)
    cuts = np.minimum(even_cuts(units, min(units, count)) * unit, pixels)
    return FixedBlocks(cuts[:-1], cuts[1:])


def _tile_classes(geometry: Geometry, first_pixels: Array, outputs: Array) -> Array:
    """For each tile: a class with its rows of the filter, its real inputs as bits, its outputs."""
    axis, width = geometry.shape.axes[-1], geometry.output_dims[-1]
    line, x = divmod(first_pixels % len(geometry.classes), width)
    left = geometry.bases[-1][x] + geometry.deltas[-1].min()
    needed = (outputs - 1) * axis.stride + axis.kernel
    first, end = (np.clip(edge - left, 0, needed) for edge in (0, geometry.input_dims[-1]))
    if is_3x3(geometry.shape):
        columns = (first == 0) + 2 * (end == needed)
    else:
        columns = (1 << end) - (1 << first)
    # A pixel that lies wholly in the padding does not show which rows its line uses.
    by_line = geometry.classes.reshape(-1, width)
    telling = geometry.uses.sum(axis=1)[by_line].argmax(axis=1)
    return np.column_stack([by_line[line, telling[line]], columns, outputs])


def _reduction(geometry: Geometry, byte_strides: Dims, classes: Array) -> Reduction:
    """A run is a row of the filter, whose weights lie in the order of its inputs."""
    kernel = geometry.shape.kernel[-1]
    taps = np.arange(geometry.shape.taps).reshape(-1, kernel)[:, np.argsort(geometry.deltas[-1])]
    is_used = np.any(geometry.uses[classes].reshape(len(classes), -1, kernel), axis=2)
    rows = np.nonzero(is_used)[1]
    offsets = geometry.tap_offsets(byte_strides)[taps[rows, 0]]
    runs = table(offset=offsets, first_step=rows * kernel, steps=1)
    run_starts = np.append(0, np.cumsum(is_used.sum(axis=1)))
    words = np.zeros(taps.size, int)
    return Reduction(taps.ravel(), words, runs, run_starts, np.array([0, taps.size]))


def plan_lines(
    geometry: Geometry, byte_strides: Dims, blocks: int | FixedBlocks
) -> tuple[Tiling, Reduction, Array]:
    """The last is the table of conv_window."""
    blocks = blocks if isinstance(blocks, FixedBlocks) else _cut_image(geometry, blocks)
    sizes = blocks.end - blocks.first
    pixels, block = ranges(blocks.first, sizes), np.repeat(np.arange(len(sizes)), sizes)
    lines = changes(block * geometry.pixels + pixels // geometry.output_dims[-1])
    lengths = np.diff(lines, append=len(pixels))
    longest = cpus.LONGEST_SEGMENT if is_3x3(geometry.shape) else OUTPUTS
    firsts = np.flatnonzero(ranges(np.zeros_like(lengths), lengths) % longest == 0)
    outputs = np.diff(firsts, append=len(pixels))
    described = _tile_classes(geometry, pixels[firsts], outputs)
    numbers = np.ravel_multi_index(tuple(described.T), described.max(axis=0) + 1)
    _, examples, classes = np.unique(numbers, return_index=True, return_inverse=True)
    axis, (filter_rows, columns, _) = geometry.shape.axes[-1], described[examples].T
    windows = table(columns=columns, taps=axis.kernel, stride=axis.stride)
    tiling = Tiling.of_tiles(pixels, outputs, classes, block[firsts])
    return tiling, _reduction(geometry, byte_strides, filter_rows), windows
