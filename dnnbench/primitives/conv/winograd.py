"""What `--alg wino` means here: F(4x4, 3x3). Its rounding errors depend on these sizes."""

from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.primitives.conv.shape import ConvShape

TAPS, INPUTS, OUTPUTS, POINTS = 3, 6, 4, 36


def slice_grid(shape: ConvShape) -> Dims:
    """How many slices of 3x3 taps the filter has along each axis."""
    kernels = [axis.kernel for axis in shape.axes]
    return (*kernels[:-2], *(ceil_div(size, TAPS) for size in kernels[-2:]))
