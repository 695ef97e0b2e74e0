"""How far Winograd's results may be from the exact ones.

Every input of a patch and every tap has a part in each output's error. The bound is 3.18 u M
times the amplification along each axis, or that of a sum if it is larger. The errors add like a
random walk, whose deviation is 0.3 of the amplified error. A bias adds 2 u of its size.

For dst and diff_src, M sums over the input channels and the filter's slices: the largest input
that a patch with this output could read, times the filter's root mean square. For diff_wei it
sums over the pixels: that input times |diff_dst|, over the root of a patch's outputs. The zeros
that fill up a small filter or image count in neither mean.

Those sums count on many terms, which spread evenly over the taps and whose errors partly cancel.
A few terms may all meet the transform's largest coefficient. So M is at least the root of the sum
of the squared terms, which by Cauchy-Schwarz holds wherever they lie, times 1.5 for its tails.

Outputs near an infinity or NaN may be anything, since the transforms spread them. So the hard
fill plants few of those, and `values_checked` counts only the other outputs.
"""

import math
from collections.abc import Iterator

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32
from dnnbench.ops.conv import winograd
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.ops.conv.sums import data_sums, weight_sums
from dnnbench.ops.conv.winograd import Transform
from dnnbench.spec.window import Axis, ConvShape

# Ten and a half deviations of a random walk's error.
_ERROR_PER_AMPLIFICATION = 3.18
# In f32, a lone product in the worst place erred by up to 1.07 times the bound without this.
_TAILS_OF_FEW_TERMS = 1.5


def _transforms(problem: ConvProblem) -> tuple[Transform, ...]:
    return winograd.transforms_of(problem.wino_tile or winograd.USUAL_TILE, problem.shape)


def _by_axis(problem: ConvProblem) -> Iterator[tuple[Transform, Axis]]:
    return zip(_transforms(problem), problem.shape.axes, strict=True)


def margin(problem: ConvProblem) -> int:
    """How far beyond an output's own inputs its patch may reach."""
    return max(each.points * each.input_step(axis) for each, axis in _by_axis(problem))


def _nearby(problem: ConvProblem, shape: ConvShape, data: Array) -> tuple[ConvShape, Array]:
    """For each pixel of the other side, the largest input of any patch that may hold it. Also the
    convolution of one tap over those."""
    nearby, reads_input = np.abs(data), problem.direction != "BWD_D"
    for dim, (axis, each) in enumerate(zip(shape.axes, _transforms(problem), strict=True), start=2):
        if reads_input:
            firsts, stride = np.arange(axis.output) * axis.stride - axis.padding, 1
        else:
            firsts, stride = np.arange(axis.input) + axis.padding - axis.span + 1, axis.stride
        step, last = each.tap_step(axis), each.slice_starts(axis)[-1]
        peaks = np.zeros((*nearby.shape[:dim], len(firsts), *nearby.shape[dim + 1 :]))
        for tap in range((1 - each.outputs) * step, last + (each.points - 1) * step + 1):
            places = (firsts + tap * (axis.dilation + 1)) // stride
            np.maximum(peaks, nearby.take(places, dim, mode="clip"), out=peaks)
        nearby = peaks
    axes = tuple(Axis(size, size, 1) for size in nearby.shape[2:])
    return ConvShape(len(data), shape.ic, shape.oc, axes, shape.groups), nearby


def radius(problem: ConvProblem, scale: Array) -> Array:
    gives_filter = problem.result == "diff_wei"
    gain = math.prod(winograd.amplification(each, gives_filter) for each in _transforms(problem))
    flushed = problem.terms * SMALLEST_NORMAL_F32
    return np.asarray(_ERROR_PER_AMPLIFICATION * gain * ROUNDOFF * scale + flushed)


def scale_of(many: Array, squares: Array) -> Array:
    return np.asarray(np.maximum(many, _TAILS_OF_FEW_TERMS * np.sqrt(squares)))


def data_scale(problem: ConvProblem, shape: ConvShape, data: Array, by_tap: Array) -> Array:
    """Every input of a patch, and every tap, has a part in the error of each of its outputs."""
    slices = winograd.slice_count(problem.wino_tile or winograd.USUAL_TILE, shape)
    taps = math.prod(min(each.taps, axis.kernel) for each, axis in _by_axis(problem))
    squares = np.sum(by_tap**2, axis=0, keepdims=True)
    one_tap, peaks = _nearby(problem, shape, data)
    # No less than the sum of the slices' root mean squares.
    many = data_sums(one_tap, peaks, np.sqrt(squares * slices / taps), problem.is_forward)
    return scale_of(many, data_sums(one_tap, peaks**2, squares, problem.is_forward))


def weights_terms(problem: ConvProblem, shape: ConvShape, src: Array, diff_dst: Array) -> Array:
    """Likewise, with a patch of diff_dst as the filter. These are the two sums for scale_of, which
    add up over pieces of the pixels, and are the same for all taps."""
    outputs = math.prod(min(each.outputs, axis.output) for each, axis in _by_axis(problem))
    one_tap, peaks = _nearby(problem, shape, src)
    many = weight_sums(one_tap, peaks, np.abs(diff_dst)) / math.sqrt(outputs)
    sums = np.stack([many, weight_sums(one_tap, peaks**2, diff_dst**2)])
    return sums.reshape(2, *shape.wei_dims[: -len(shape.axes)], *[1] * len(shape.axes))
