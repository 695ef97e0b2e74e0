"""The plan of a Winograd convolution, and the choice between it and the direct one."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from dnnbench.backends.native import cpus, microkernels
from dnnbench.backends.native.conv.operands import exact_factors
from dnnbench.backends.native.gemm.panels import Panels, Tile, full_tile, gemm_panels
from dnnbench.backends.native.loops.window import Geometry, geometry_of
from dnnbench.backends.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.core.arrays import Array, even_cuts, outer_sum, ranges, table
from dnnbench.core.host import Target
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div, round_up
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.winograd import INPUTS, OUTPUTS, POINTS, TAPS, slice_grid

# Row i evaluates a filter at point i, over the product of that point's distances from the others.
_FILTER_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
# For bytes; kernels_c/conv/winograd_integer.c has the method and its limit.
_WHOLE_FILTER_TRANSFORM = np.array(
    [[15, 0, 0], [-5, -5, -5], [5, -5, 5], [1, 2, 4], [-4, 2, -1], [0, 0, 15]]
)
Transformer = Literal["task", "thread", "all"]


def _words(geometry: Geometry, is_float: bool, lanes: int) -> int:
    """How many hold a transformed point. Each slice begins a new vector."""
    each = geometry.inputs if is_float else ceil_div(geometry.inputs, 2)
    return (math.prod(slice_grid(geometry.shape)) - 1) * round_up(each, lanes) + each


def _patch_grid(geometry: Geometry) -> Dims:
    images, _, *depth, height, width = geometry.output_dims
    return (images, *depth, ceil_div(height, OUTPUTS), ceil_div(width, OUTPUTS))


def _are_cached(words: int, geometry: Geometry, target: Target) -> bool:
    """Whether the transformed weights stay in the last-level cache."""
    return POINTS * words * geometry.outputs * WORD_BYTES <= target.caches.l3 * 0.6


def is_profitable(problem: ConvProblem, kernel: Microkernel, target: Target) -> bool:
    geometry, lanes = geometry_of(problem.shape, problem.is_forward), target.isa.lanes
    words, vectors = _words(geometry, problem.is_float, lanes), ceil_div(geometry.outputs, lanes)
    patches = int(np.prod(_patch_grid(geometry)))
    weights = POINTS * words * vectors
    fetching = (weights * target.isa.vector_bytes / cpus.CACHE_LINE) * (
        cpus.CACHED_FETCH_COST if _are_cached(words, geometry, target) else cpus.MEMORY_FETCH_COST
    )
    transforms = patches * (ceil_div(words, lanes) + vectors) * cpus.TRANSFORM_COST
    row = microkernels.find(target.isa, exact_factors(problem))
    direct = problem.ops / 2 / geometry.outputs * ceil_div(geometry.outputs, row.lanes)
    direct *= row.slots / row.kr
    steps = ceil_div(words * WORD_BYTES, kernel.a_bytes)
    multiplying = patches * POINTS * steps * ceil_div(geometry.outputs, kernel.lanes) * kernel.slots
    return direct > cpus.LEAST_WINOGRAD_GAIN * (max(multiplying, fetching) + transforms)


@dataclass(frozen=True)
class WinogradPlan:
    """Each task transforms its own patches, which then stay in its cache. If there are too few,
    each thread transforms all, or one step does so for all threads. `patches` go by slice first."""

    tile: Tile
    panels: Panels
    patches: Array
    order: Array
    transform_tasks: Array
    multiply_tasks: Array
    transformed_by: Transformer
    patch_stride: int
    point_stride: int
    largest_block: int
    expands_weights: bool
    words: int


def _patches(geometry: Geometry, strides: Dims) -> tuple[Array, Array]:
    """The patches of each slice in turn, and the output pixels in their order."""
    grid, (height, width) = _patch_grid(geometry), geometry.output_dims[-2:]
    image, *places = np.indices(grid).reshape(len(grid), -1)
    slices = np.indices(slice_grid(geometry.shape)).reshape(len(places), -1, 1)
    source, bounds, sizes, is_inside = image * strides[0], [], [], np.array(True)
    for dim, (place, which) in enumerate(zip(places, slices, strict=True)):
        is_depth, size = dim < len(places) - 2, geometry.input_dims[2 + dim]
        corner, tap = (place, which) if is_depth else (place * OUTPUTS, which * TAPS)
        first = geometry.bases[dim][corner] + geometry.deltas[dim].min() + tap
        source = source + first * strides[2 + dim]
        if is_depth:
            is_inside = (first >= 0) & (first < size)
        else:
            sizes.append(np.minimum(OUTPUTS, geometry.output_dims[2 + dim] - corner))
            end = np.minimum(size - first, sizes[-1] + TAPS - 1)
            bounds += [np.maximum(-first, 0), end * is_inside]
    counts = sizes[0] * sizes[1]
    row, column = divmod(ranges(np.zeros_like(counts), counts), np.repeat(sizes[1], counts))
    steps = (height * width, OUTPUTS * width, OUTPUTS)
    origins = outer_sum(
        [np.arange(n) * s for n, s in zip((math.prod(grid[:-2]), *grid[-2:]), steps, strict=True)]
    )
    order = np.repeat(origins, counts) + row * width + column
    limits = dict(zip(("first_row", "end_row", "first_column", "end_column"), bounds, strict=True))
    firsts = np.cumsum(counts) - counts
    return table(src=source, **limits, first_pixel=firsts, rows=sizes[0], columns=sizes[1]), order


def _odd_lines(size: int) -> int:
    """Rounds up to an odd number of cache lines, so that multiples fall in different sets."""
    return round_up(size, cpus.CACHE_LINE) | cpus.CACHE_LINE


def _tasks(*columns: Array | int) -> Array:
    names = ("first_patch", "patches", "points", "first", "end")
    return table(**dict(zip(names, columns, strict=True)))


@lru_cache(maxsize=64)
def plan_winograd(
    geometry: Geometry, byte_strides: Dims, kernel: Microkernel, target: Target
) -> WinogradPlan:
    isa, threads = target.isa, target.threads
    words = _words(geometry, kernel.a_type == "f32", isa.lanes)
    tile = full_tile(kernel, geometry.outputs)
    panels = gemm_panels(1, geometry.outputs, tile)
    patches, order = _patches(geometry, byte_strides)
    count = math.prod(_patch_grid(geometry))
    vectors = ceil_div(words, isa.lanes) // (len(patches) // count)
    patch_stride = _odd_lines(round_up(words * WORD_BYTES, max(isa.vector_bytes, kernel.a_bytes)))
    fitting = target.caches.l2 // 2 // (POINTS * patch_stride)
    in_block = target.chosen("patches", min(max(fitting, cpus.FEWEST_PATCHES), cpus.MOST_PATCHES))
    blocks = max(1, round(count / in_block))
    is_shared = blocks < threads
    transformed_by: Transformer = "all" if is_shared else "task"
    if not is_shared:
        blocks = round_up(blocks, threads)
    cuts = np.minimum(even_cuts(ceil_div(count, tile.rows), blocks) * tile.rows, count)
    first, sizes = cuts[:-1], np.diff(cuts)
    if is_shared:
        each = np.arange(count)[:, None]
        parts = even_cuts(vectors, min(vectors, ceil_div(2 * threads, count)))
        transform = _tasks(each, 1, each * patch_stride, parts[:-1], parts[1:])
        if panels.vectors.sum() >= threads * cpus.VECTORS_WORTH_A_TRANSFORM:
            transformed_by = "thread"
            transform = _tasks(np.zeros(threads, int), count, 0, 0, vectors)
        panel = np.arange(len(panels))[:, None]
        multiply = _tasks(first, sizes, first * patch_stride, panel, panel + 1)
    else:
        transform, multiply = (_tasks(first, sizes, 0, 0, end) for end in (vectors, len(panels)))
    largest = int(sizes.max())
    expands = count <= cpus.MOST_PATCHES_TO_EXPAND and not _are_cached(words, geometry, target)
    return WinogradPlan(
        tile, panels, patches, order, transform, multiply,
        transformed_by, patch_stride, _odd_lines((count if is_shared else largest) * patch_stride),
        largest, expands, words,
    )  # fmt: skip


def _sliced(weights: Array, problem: ConvProblem, lanes: int) -> Array:
    """From (output, input, tap) to (output, slice and input, tap of a slice)."""
    kernels = [axis.kernel for axis in problem.shape.axes]
    outputs, inputs, _ = weights.shape
    filters = (weights if problem.is_forward else weights[..., ::-1]).reshape(
        outputs, inputs, -1, *kernels[-2:]
    )
    ends = (0, -inputs % lanes, 0, *(-size % TAPS for size in kernels[-2:]))
    filters = np.pad(filters, [(0, end) for end in ends])
    down, across = slice_grid(problem.shape)[-2:]
    filters = filters.reshape(*filters.shape[:3], down, TAPS, across, TAPS)
    return filters.transpose(0, 2, 3, 5, 1, 4, 6).reshape(outputs, -1, TAPS**2)


def transform_filters(
    weights: Array, problem: ConvProblem, plan: WinogradPlan, lanes: int
) -> Array:
    """From (output, input, tap) to (output, point, channel), with a point's column first."""
    one_axis = _FILTER_TRANSFORM if problem.is_float else _WHOLE_FILTER_TRANSFORM
    down = np.array([one_axis[0], (0, 1, 0), one_axis[-1]]) if plan.expands_weights else one_axis
    both = np.einsum("yi,xj->xyij", down, one_axis).reshape(len(down) * INPUTS, -1)
    dtype, per_word = (np.float32, 1) if problem.is_float else (np.int16, 2)
    result = np.empty((len(weights), len(both), plan.words * per_word), dtype)
    for output, filters in enumerate(_sliced(weights, problem, lanes * per_word)):
        result[output] = both @ filters[: result.shape[2]].astype(float).T
    return result
