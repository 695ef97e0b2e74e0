"""The layouts that a convolution takes for `any`."""

import math

from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.values import round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.gemm import choose_tile, full_tile
from dnnbench.native.implementation import Knobs
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.ops.conv.native import lines
from dnnbench.ops.conv.native.geometry import geometry_of
from dnnbench.ops.conv.native.operands import exact_factors
from dnnbench.ops.conv.spec import ConvProblem


def _preferred_blocks(problem: ConvProblem, target: Target, is_exchanged: bool) -> tuple[int, int]:
    """For src and dst: in vectors of channels, or 0 for channels last. Where a tile takes only a
    few channels of each pixel, blocks let it go through memory in order."""
    shape, lanes = problem.shape, target.isa.lanes
    is_grouped = shape.groups > 1 and shape.group_ic == shape.group_oc
    if shape.is_depthwise:
        geometry = geometry_of(shape, problem.direction != "BWD_D")
        has_lines = not all(lines.why_not(geometry, name) for name in ("dwconv_3x3", "dwconv_wide"))
        is_dense = shape.axes[-1].stride == lines.spacing(shape) == 1
        takes_lines = has_lines and (problem.is_float or is_dense)
        if geometry.has_lone_pixels and not takes_lines and problem.result != "diff_wei":
            return 0, 0  # A tile of one row needs the sums of many channels.
        if has_lines:
            return (0, 0) if problem.multiplies_bytes and lines.is_3x3(shape) else (1, 1)
    if is_grouped and problem.is_forward and shape.axes[-1].stride > shape.axes[-1].span:
        return 0, 0  # In blocks, the prefetcher would bring the pixels that a stride skips.
    is_tiny = shape.taps > 1 and math.prod(shape.src_dims[2:]) <= shape.taps
    if is_grouped and is_tiny and shape.group_ic >= lanes and problem.result != "diff_wei":
        return 0, 0  # As conv_by_tap reads them.
    if not problem.is_float:
        vectors, rest = divmod(shape.group_ic, lanes)
        return (vectors, vectors) if is_grouped and not rest and vectors in (1, 2, 4) else (0, 0)
    if shape.is_depthwise and problem.direction == "BWD_D" and shape.axes[-1].stride > 1:
        # A tile has so few taps that finding its pixels must be shared by many channels,
        # as long as their weights stay in L1.
        return (0, 0) if shape.ic * shape.taps * WORD_BYTES <= target.caches.l1 else (2, 2)
    if is_grouped and 4 * lanes % shape.group_ic == 0:
        return (1, 1) if 1 < shape.group_ic <= lanes else (2, 2)
    if problem.result != "diff_wei":
        inputs = shape.ic if problem.is_forward else shape.oc
        steps = inputs * shape.taps / microkernels.find(target.isa, exact_factors(problem), True).kr
        vector_bytes = lanes * item_bytes(problem.tensors[problem.result].dtype)
        blocks = 1 if vector_bytes >= cpus.CACHE_LINE else 2
        blocks *= shape.groups == 1 and steps <= cpus.MOST_STEPS_FOR_BLOCKS
        return (0, blocks) if problem.is_forward else (blocks, 0)
    kernel = microkernels.of_floats(target.isa)
    # The weights' gradient takes a few channels from each of many pixels.
    if lanes * WORD_BYTES >= cpus.CACHE_LINE and shape.groups == 1:
        # Each vector is then a line of cache, and both operands lie as if they were packed.
        if is_exchanged:
            is_packed = problem.tensors["src"].dtype != "f32"
            return 1 if is_packed else full_tile(kernel, shape.ic).vectors, 1
        return 1, full_tile(kernel, shape.oc).vectors
    tile = choose_tile(kernel, shape.oc)
    is_light = shape.groups == shape.taps == 1 and shape.oc <= cpus.MOST_UNPACKED_OUTPUTS
    if is_light and tile.width * WORD_BYTES == cpus.CACHE_LINE and shape.ic >= tile.width:
        return tile.vectors, tile.vectors
    is_vast = problem.bytes > 8 * target.caches.l2
    return int(is_vast), int(is_vast)


def preferred_tags(
    problem: ConvProblem, target: Target, is_exchanged: bool = False
) -> tuple[str, str]:
    """The layouts for `any`, on the side of src and of dst. `is_exchanged` is as in
    bwd_weights_exchanged."""
    shape, knobs = problem.shape, ("src_block", "dst_block")
    sides = zip(
        knobs, _preferred_blocks(problem, target, is_exchanged), (shape.ic, shape.oc), strict=True
    )
    blocks = ((target.chosen(knob, own) * target.isa.lanes, size) for knob, own, size in sides)
    # Only an input's padding costs no work.
    least = (
        cpus.LEAST_FILLED_BLOCKS
        if problem.result == "diff_wei" and (shape.groups == 1 or shape.is_depthwise)
        else 1
    )
    src, dst = (
        f"aBx{block}b" if block and size >= least * round_up(size, block) else "axb"
        for block, size in blocks
    )
    return src, dst


def layout_knobs(problem: ConvProblem, target: Target) -> Knobs:
    """The block of an open layout, in vectors; 0 is channels last."""
    shape, is_plain = problem.shape, problem.driver == "conv" and not problem.fusion
    sides = zip(("src_block", "dst_block"), problem.tags[::2], (shape.ic, shape.oc), strict=True)
    return {
        knob: (0, 1, 2)
        for knob, tag, channels in sides
        if is_plain and tag == "any" and channels % target.isa.lanes == 0
    }
