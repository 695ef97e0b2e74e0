"""A dense tensor's memory as nested axes, along which a smaller tensor varies or is broadcast."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from dnnbench.core.arrays import Array, outer_sum
from dnnbench.core.layout import Dims, Layout


@dataclass(frozen=True)
class Axis:
    """With its strides in the data and in the smaller tensor."""

    size: int
    stride: int
    operand_stride: int

    def offsets(self, stride: int) -> Array:
        return np.arange(self.size) * stride


def data_offsets(axes: Iterable[Axis]) -> Array:
    """Of every place along these axes, which are given from the innermost out."""
    return outer_sum([axis.offsets(axis.stride) for axis in axes][::-1])


def operand_layout(data: Layout, dims: Dims) -> Layout:
    """A smaller tensor in the data's own order, which is how the kernels read or write it."""
    blocks = tuple(block for block in data.blocks if dims[block[0]] == data.dims[block[0]])
    shape, strides = Layout(dims, (), blocks), [0] * len(dims)
    stride = math.prod(size for _, size in blocks)
    for dim in sorted(range(len(dims)), key=lambda dim: (data.strides[dim], -dim)):
        strides[dim] = stride
        stride *= shape.outer(dim)
    return Layout(dims, tuple(strides), blocks)


def axes_of(data: Layout, dims: Dims) -> list[Axis]:
    """From the innermost out, with neighbours merged, so `dims` has every other one."""
    outer = sorted(range(len(dims)), key=data.strides.__getitem__)
    levels = [*reversed(data.blocks), *((dim, data.outer(dim)) for dim in outer)]
    kinds = [(dims[dim] == data.dims[dim], size) for dim, size in levels if size > 1]
    axes, stride, operand_stride = [], 1, 1
    for varies, same in groupby(kinds or [(True, 1)], key=lambda kind: kind[0]):
        size = math.prod(size for _, size in same)
        axes.append(Axis(size, stride, operand_stride * varies))
        stride, operand_stride = stride * size, operand_stride * (size if varies else 1)
    return axes
