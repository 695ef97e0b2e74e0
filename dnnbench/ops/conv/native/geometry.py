"""Which taps each output pixel uses, and where they read: forward and backward data alike.

Tap classes replace padding. Tiles stay full on small images, a strided backward pass is only
more classes, and zero points and binary padding become a starting value for each class and
channel.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dnnbench.core.arrays import Array, outer_sum
from dnnbench.core.host import available_memory
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.spec.window import Axis, ConvShape

_PLANNING_BYTES_PER_ENTRY, _ALWAYS_AFFORDABLE = 48, 1 << 26


@dataclass(frozen=True, eq=False)
class Geometry:
    """Along each axis, output x reads input bases[x] + deltas[tap].

    `classes` has the class of each pixel of one image, and `uses[class, tap]` its taps. Going
    backward, "input" is diff_dst and "output" diff_src. Channels are counted per group.
    """

    shape: ConvShape
    is_forward: bool
    input_dims: Dims
    output_dims: Dims
    bases: tuple[Array, ...]
    deltas: tuple[Array, ...]
    classes: Array
    uses: Array

    @property
    def inputs(self) -> int:
        return self.input_dims[1] // self.shape.groups

    @property
    def outputs(self) -> int:
        return self.output_dims[1] // self.shape.groups

    @property
    def pixels(self) -> int:
        return self.shape.mb * len(self.classes)

    @property
    def has_lone_pixels(self) -> bool:
        """Whether most are a class of their own, so that tiles have one row."""
        return 2 * self.pixels < 3 * len(self.uses)

    def classes_of(self, pixels: Array) -> Array:
        return np.asarray(self.classes[pixels % len(self.classes)])

    def pixel_bases(self, strides: Dims) -> Array:
        """Each output pixel's base in an input with these strides. It may lie in the padding."""
        spatial = (base * stride for base, stride in zip(self.bases, strides[2:], strict=True))
        return outer_sum([np.arange(self.shape.mb) * strides[0], *spatial])

    def tap_offsets(self, strides: Dims) -> Array:
        return outer_sum([d * stride for d, stride in zip(self.deltas, strides[2:], strict=True)])


def _axis_classes(axis: Axis, forward: bool) -> tuple[Array, Array, Array, Array]:
    """Bases, deltas, each output's class, and each class's taps."""
    reach = np.arange(axis.kernel) * (axis.dilation + 1)
    if forward:
        bases, deltas = np.arange(axis.output) * axis.stride - axis.padding, reach
        phases, tap_phases = np.zeros_like(bases), np.zeros_like(reach)
        lowest, highest = -bases, axis.input - 1 - bases
    else:
        shifted = np.arange(axis.input) + axis.padding
        bases, phases = divmod(shifted, axis.stride)
        steps, tap_phases = divmod(reach, axis.stride)
        deltas = -steps
        lowest, highest = shifted - (axis.output - 1) * axis.stride, shifted
    first, end = np.searchsorted(reach, lowest), np.searchsorted(reach, highest, side="right")
    keys = (phases * (axis.kernel + 1) + first) * (axis.kernel + 1) + end
    _, examples, by_key = np.unique(keys, return_index=True, return_inverse=True)
    taps = np.arange(axis.kernel)
    uses = (first[examples, None] <= taps) & (taps < end[examples, None])
    uses &= phases[examples, None] == tap_phases
    numbers: dict[bytes, int] = {}
    by_use = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in uses])
    return bases, deltas, by_use[by_key], uses[np.unique(by_use, return_index=True)[1]]


def class_table_size(shape: ConvShape, forward: bool) -> int:
    """No fewer than the classes times the taps."""

    def classes(axis: Axis) -> int:
        sides = (axis.padding, axis.right_padding)
        if forward:
            borders = (min(axis.kernel, ceil_div(max(side, 0), axis.stride)) for side in sides)
            return min(axis.output, sum(borders) + 1)
        borders = (min(axis.kernel, max(axis.span - axis.stride - side, 0)) for side in sides)
        return min(axis.input, sum(borders) + min(axis.stride, axis.kernel + 1))

    return math.prod(map(classes, shape.axes)) * shape.taps


@lru_cache(maxsize=128)
def geometry_of(shape: ConvShape, forward: bool) -> Geometry:
    table_bytes = class_table_size(shape, forward) * _PLANNING_BYTES_PER_ENTRY
    if table_bytes > _ALWAYS_AFFORDABLE and table_bytes > available_memory():
        raise MemoryError
    bases, deltas, classes, uses = zip(
        *(_axis_classes(a, forward) for a in shape.axes), strict=True
    )
    counts = [len(each) for each in uses]
    joint_uses = np.ones((1, 1), bool)
    for each in uses:
        joint_uses = np.kron(joint_uses, each)
    joint = outer_sum([each * math.prod(counts[i + 1 :]) for i, each in enumerate(classes)])
    dims = (shape.src_dims, shape.dst_dims) if forward else (shape.dst_dims, shape.src_dims)
    return Geometry(shape, forward, *dims, bases, deltas, joint, joint_uses)
