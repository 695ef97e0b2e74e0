"""A convolution as the kernels see it, and the layouts of its data."""

import math

import numpy as np

from dnnbench.backends.opencl.forms import Form
from dnnbench.core.arrays import dim_offsets
from dnnbench.core.dtypes import BYTES
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.ops.conv.spec import ConvProblem

BLOCK = 32
# A word is four input channels, and a unit the words that one load takes.
UNIT_WORDS = 4
_BLOCKED, _MINIBATCH_BLOCKED = "aBx32b", "ABx32a32b"
_MINIBATCH_MULTIPLE = 16
_FEW_CHANNELS = 4


class Flow:
    """A convolution in the direction that its data flow. Channels are counted per group."""

    def __init__(self, problem: ConvProblem, src: Layout, dst: Layout) -> None:
        self.problem, self.src, self.dst = problem, src, dst
        self.groups = problem.shape.groups
        self.inputs, self.outputs = src.dims[1] // self.groups, dst.dims[1] // self.groups
        self.rows = dst.dims[0] * math.prod(dst.dims[2:-1])
        self.pixels = self.rows * dst.dims[-1]

    @property
    def skips_taps(self) -> bool:
        """Going backward with a stride, each output pixel has only some of the taps."""
        return not self.problem.is_forward and any(a.stride > 1 for a in self.problem.shape.axes)

    @property
    def variant(self) -> str:
        problem = self.problem
        if problem.shape.is_depthwise:
            return "depthwise"
        if _is_first_layer(problem):
            return "first"
        is_blocked = self.src == Layout.from_tag(self.src.dims, _MINIBATCH_BLOCKED)
        if is_blocked and _suits_minibatch_blocks(problem):
            return "minibatch"
        return "nhwc" if _is_channels_last(self.src) else "width"

    @property
    def has_units(self) -> bool:
        channels = 4 * UNIT_WORDS
        return self.inputs >= channels and has_runs(self.src, self.groups, channels, padded=True)


def check_supported(problem: ConvProblem) -> None:
    data, weights = (problem.tensors[name].dtype for name in problem.factors)
    if problem.result == "diff_wei" or data not in BYTES or weights != "s8":
        raise Unsupported("the OpenCL kernels take the data types u8 or s8 by s8, as in u8:s8:u8")
    if problem.algorithm == "wino" or problem.fusion or "wei_zero_point" in problem.tensors:
        raise Unsupported("the OpenCL kernels have no Winograd, fused dw or weight zero point")


def _is_first_layer(problem: ConvProblem) -> bool:
    return problem.is_forward and problem.shape.groups == 1 and problem.shape.ic <= _FEW_CHANNELS


def _suits_minibatch_blocks(problem: ConvProblem) -> bool:
    shape = problem.shape
    inputs = shape.group_ic if problem.is_forward else shape.group_oc
    whole_blocks = shape.groups == 1 or inputs % BLOCK == 0
    return shape.mb % _MINIBATCH_MULTIPLE == 0 and whole_blocks and not shape.is_depthwise


def choose_layouts(problem: ConvProblem, form: Form) -> Flow:
    """A layout that is left open follows the other side's, if that one is channels-last."""
    src, dst = problem.tensors[problem.factors[0]], problem.tensors[problem.result]
    given = [spec.layout() for spec in (src, dst) if not spec.is_any]
    # Tensor cores are as fast without blocks of images, and are spared their padding.
    has_image_blocks = form.name != "mma" and _suits_minibatch_blocks(problem)
    tag = _MINIBATCH_BLOCKED if has_image_blocks else _BLOCKED
    if form.name == "baseline" or any(_is_channels_last(layout) for layout in given):
        return Flow(problem, src.layout("axb"), dst.layout("axb"))
    if any(layout.block(0) == 1 for layout in given):
        tag = _BLOCKED
    return Flow(problem, src.layout("aBx4b" if _is_first_layer(problem) else tag), dst.layout(tag))


def _is_channels_last(layout: Layout) -> bool:
    return not layout.blocks and layout.strides[1] == 1 and layout.dims[1] > 1


def has_runs(layout: Layout, groups: int, length: int, padded: bool = False) -> bool:
    """Whether each group's channels lie in aligned runs of this length. Unless the padding
    completes it, a last, shorter run is left to the kernel."""
    count = layout.dims[1] // groups
    whole = round_up(count, length) if padded else count // length * length
    if not whole or (whole > count and (groups > 1 or whole > layout.padded_dims[1])):
        return False
    channels = np.arange(groups)[:, None] * count + np.arange(whole)
    runs = dim_offsets(layout, 1, layout.padded_dims[1])[channels].reshape(-1, length)
    others = (dim_offsets(layout, dim) for dim in range(len(layout.dims)) if dim != 1)
    is_aligned = not any((offsets % length).any() for offsets in (runs[:, 0], *others))
    return is_aligned and bool((np.diff(runs) == 1).all())
