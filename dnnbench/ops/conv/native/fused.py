"""A convolution and its dw post-op. Each task runs both on a range of rows, so what lies between
them never leaves the thread's cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import even_cuts
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.gemm import packed_layout
from dnnbench.native.implementation import choose
from dnnbench.native.program import Program
from dnnbench.native.reorders import writable
from dnnbench.ops.conv.native.direct import DirectConv, Stage, scratch_for_results
from dnnbench.ops.conv.native.dwconv import DWCONVS
from dnnbench.ops.conv.native.plan import FixedBlocks
from dnnbench.ops.conv.spec import ConvProblem, Fusion
from dnnbench.spec.window import ConvShape


def _row_ranges(
    depthwise: ConvShape, pixel_bytes: int, target: Target
) -> tuple[FixedBlocks, FixedBlocks]:
    """Each range's pixels between the stages, which stay in one core's cache, and after them."""
    down, across = depthwise.axes
    fitting = max(target.caches.l2 // 2 // (pixel_bytes * across.input), cpus.FEWEST_FUSED_ROWS)
    count = round_up(ceil_div(down.input, fitting) * depthwise.mb, target.threads)
    cuts = even_cuts(down.output, min(ceil_div(count, depthwise.mb), down.output))
    first = np.clip(cuts[:-1] * down.stride - down.padding, 0, down.input - 1)
    end = np.clip((cuts[1:] - 1) * down.stride - down.padding + down.kernel, first + 1, down.input)
    image = np.arange(depthwise.mb)[:, None]
    between = (((image * down.input + rows) * across.input).ravel() for rows in (first, end))
    after = (
        ((image * down.output + rows) * across.output).ravel() for rows in (cuts[:-1], cuts[1:])
    )
    return FixedBlocks(*between), FixedBlocks(*after)


def prepare_fused(
    problem: ConvProblem, fusion: Fusion, kinds: Sequence[type[DirectConv]], program: Program
) -> str:
    first, second, target = fusion.first, fusion.second, program.target
    dims, dtype = first.shape.dst_dims, first.types[2]
    pixel_bytes = packed_layout(dims, dims[1], dtype).strides[-1] * item_bytes(dtype)
    inner, outer = _row_ranges(second.shape, pixel_bytes, target)
    given = program.place(first.tensors["src"], "axb")
    between = scratch_for_results(program, dims, dtype, inner)

    stage = Stage(first, given.layout, inner)
    head = choose((kind(first, target, stage) for kind in kinds), program)
    calls = head.calls(program, head.feed(program, given), between)

    stage = Stage(second, between.layout, outer, fusion.names)
    tails = (kind(second, target, stage) for kind in DWCONVS)
    tail = next(each for each in tails if not each.why_not())
    feed, blocks = tail.feed(program, between), tail.route.plan.tiling.block_of_pixel
    feed = replace(feed, pixels=feed.pixels - inner.first[blocks] * pixel_bytes)
    with writable(program, problem.tensors["dst"], "axb") as dst:
        program.step([*calls, *tail.calls(program, feed, dst)], len(inner.first))
    program.extras.insert(0, "dw")
    return head.detail
