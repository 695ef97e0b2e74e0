"""Depthwise tiles that run along a line of the image: dwconv_wide's and dwconv_3x3's."""

from typing import NamedTuple

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, ranges, table
from dnnbench.core.host import Target
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.ops.conv.native.geometry import Geometry
from dnnbench.ops.conv.native.plan import FixedBlocks, Reduction, Source, Tiling, changes
from dnnbench.spec.window import ConvShape

_MOST_TAPS = 7
_CUT_OUTPUTS = 8  # A line is cut between tasks at multiples of this.


def is_wide(shape: ConvShape) -> bool:
    """Whether kernels_c/conv/dwconv_wide.c takes its width and stride."""
    return shape.axes[-1].kernel in (3, 5, _MOST_TAPS) and shape.axes[-1].stride <= 2


def spacing(shape: ConvShape) -> int:
    """Outputs this far apart share their inputs, so a dilated line is that many plain ones."""
    return shape.axes[-1].dilation + 1


def length(geometry: Geometry) -> int:
    return ceil_div(geometry.output_dims[-1], spacing(geometry.shape))


class Steps(NamedTuple):
    """In taps: from one output to the next, and from one input to the next. A tile's first input
    lies `phase` before its first tap."""

    stride: int
    spread: int = 1
    phase: int = 0


def steps(geometry: Geometry) -> Steps:
    axis = geometry.shape.axes[-1]
    if geometry.is_forward:
        return Steps(axis.stride)
    return Steps(1, axis.stride, axis.padding % axis.stride)


def is_3x3(shape: ConvShape) -> bool:
    """Whether the filter is one that kernels_c/conv/dwconv_3x3.h describes."""
    axis = shape.axes[-1]
    is_small = axis.kernel == 3 and shape.taps <= 9
    return is_small and axis.stride <= 2 and max(axis.padding, axis.right_padding) <= spacing(shape)


def why_not(geometry: Geometry, kernel: str) -> str | None:
    shape, axis, rolls = geometry.shape, geometry.shape.axes[-1], "3x3" in kernel
    if not (is_3x3 if rolls else is_wide)(shape):
        return "the filter has another size, stride or padding"
    if axis.stride > 1 and axis.dilation:
        return "it is both strided and dilated"
    if axis.stride > 1 and axis.kernel == 3 and not geometry.is_forward:
        return "a strided gradient of three taps has no loads to share"
    if rolls and not geometry.is_forward and {axis.padding, axis.right_padding} != {spacing(shape)}:
        return "going backward, it needs a padding of one tap"
    has_rival = axis.dilation and not (geometry.has_lone_pixels and axis.kernel == _MOST_TAPS)
    shortest = cpus.SHORTEST_DILATED_LINE if has_rival else cpus.SHORTEST_LINE
    return "the lines are too short" if length(geometry) < shortest else None


def column_bytes(geometry: Geometry, source: Source) -> int:
    return source.byte_strides[-1] * spacing(geometry.shape)


def is_aliased(geometry: Geometry, source: Source) -> bool:
    """Whether a line of cache may be evicted before a tile reads its second vector."""
    return column_bytes(geometry, source) % cpus.WIDE_ALIASING_STRIDE == 0


def evicts_itself(geometry: Geometry, source: Source, lanes: int) -> bool:
    """Whether the gradient's walk along a line would fetch each line of cache several times."""
    is_long = geometry.input_dims[-1] >= cpus.SHORTEST_EVICTING_LINE
    is_part = lanes * WORD_BYTES < cpus.CACHE_LINE
    return is_long and is_part and is_3x3(geometry.shape) and is_aliased(geometry, source)


def is_profitable(geometry: Geometry, source: Source, target: Target) -> bool:
    """Where channels are last, dwconv_3x3 takes one line of cache from each pixel. That is slow, so
    the image's lines must be long, cached and spread over its sets, and the filter have several
    rows."""
    is_long = length(geometry) >= cpus.SHORTEST_SCATTERED_LINE and geometry.shape.taps > 3
    stride = cpus.SLIDING_ALIASING_STRIDE[target.family]
    is_widened = source.dtype != "f32" and not (source.dtype == "bf16" and target.isa.dot_bf16)
    if is_widened and geometry.shape.axes[-1].stride == 1:
        # The walk then also widens each value the fewest times.
        stride = max(stride, cpus.ALIASING_STRIDE)
    is_spread = column_bytes(geometry, source) % stride != 0
    is_cached = source.bytes <= cpus.L3_SHARE_FOR_WALKS * target.all_l3
    return bool(source.layout.blocks) or (is_long and is_spread and is_cached)


def _cut_image(geometry: Geometry, count: int) -> FixedBlocks:
    """Of whole lines if there are enough, and otherwise of their parts."""
    pixels, width = geometry.pixels, geometry.output_dims[-1]
    unit = width if pixels // width >= count else _CUT_OUTPUTS
    units = ceil_div(pixels, unit)
    cuts = np.minimum(even_cuts(units, min(units, count)) * unit, pixels)
    cuts -= cuts % width % _CUT_OUTPUTS
    return FixedBlocks(cuts[:-1], cuts[1:])


def _tile_classes(geometry: Geometry, first_pixels: Array, outputs: Array, rolls: bool) -> Array:
    """For each tile: a class with its rows of the filter, its real inputs as bits, its outputs."""
    axis, width = geometry.shape.axes[-1], geometry.output_dims[-1]
    line, x = divmod(first_pixels % len(geometry.classes), width)
    left = geometry.bases[-1][x] + geometry.deltas[-1].min()
    stride, spread, phase = steps(geometry)
    needed = ((outputs - 1) * stride + axis.kernel - 1 + phase) // spread + 1
    edges = (-((left - edge) // spacing(geometry.shape)) for edge in (0, geometry.input_dims[-1]))
    first, end = (np.clip(edge, 0, needed) for edge in edges)
    columns = (first == 0) + 2 * (end == needed) if rolls else (1 << end) - (1 << first)
    # A pixel that lies wholly in the padding does not show which rows its line uses.
    by_line = geometry.classes.reshape(-1, width)
    telling = geometry.uses.sum(axis=1)[by_line].argmax(axis=1)
    return np.column_stack([by_line[line, telling[line]], columns, outputs])


def _reduction(geometry: Geometry, byte_strides: Dims, classes: Array) -> Reduction:
    """A run is a row of the filter. Rows and weights lie in the order of their inputs."""
    kernel = geometry.shape.kernel[-1]
    taps = np.arange(geometry.shape.taps)[:: 1 if geometry.is_forward else -1].reshape(-1, kernel)
    is_used = np.any(geometry.uses[classes][:, taps], axis=2)
    rows = np.nonzero(is_used)[1]
    offsets = geometry.tap_offsets(byte_strides)[taps[rows, 0]]
    runs = table(offset=offsets, first_step=rows * kernel, steps=1, tail=0)
    run_starts = np.append(0, np.cumsum(is_used.sum(axis=1)))
    words = np.zeros(taps.size, int)
    return Reduction(taps.ravel(), words, runs, run_starts, np.array([0, taps.size]))


def plan_lines(
    geometry: Geometry, byte_strides: Dims, blocks: int | FixedBlocks, tile_outputs: int = 0
) -> tuple[Tiling, Reduction, Array]:
    """The last is the table of conv_window. Without `tile_outputs` it is for dwconv_3x3.h."""
    blocks = blocks if isinstance(blocks, FixedBlocks) else _cut_image(geometry, blocks)
    sizes = blocks.end - blocks.first
    pixels, block = ranges(blocks.first, sizes), np.repeat(np.arange(len(sizes)), sizes)
    row, x = divmod(pixels, geometry.output_dims[-1])
    step = spacing(geometry.shape)
    # A dilated line's parts may differ in length. Equal ones from a band of lines share a strip.
    band = max(1, cpus.DILATED_BAND_PIXELS // geometry.output_dims[-1])
    line = ((block * geometry.pixels + row // band) * step + x % step) * band + row % band
    order = np.argsort(line, kind="stable")
    pixels, lines = pixels[order], changes(line[order])
    lengths = np.diff(lines, append=len(pixels))
    longest = tile_outputs or cpus.LONGEST_SEGMENT
    firsts = np.flatnonzero(ranges(np.zeros_like(lengths), lengths) % longest == 0)
    outputs = np.diff(firsts, append=len(pixels))
    described = _tile_classes(geometry, pixels[firsts], outputs, rolls=not tile_outputs)
    numbers = np.ravel_multi_index(tuple(described.T), described.max(axis=0) + 1)
    _, examples, classes = np.unique(numbers, return_index=True, return_inverse=True)
    axis, (filter_rows, columns, _) = geometry.shape.axes[-1], described[examples].T
    windows = table(columns=columns, stride=axis.stride)
    tiling = Tiling.of_tiles(pixels, outputs, classes, block[firsts])
    return tiling, _reduction(geometry, byte_strides, filter_rows), windows
