"""The sums of products of the three directions: one matrix product per filter tap.

Taps in the padding are left out, never multiplied by zero, so infinities stay where they are.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.spec.window import ConvShape

_Index = tuple[slice, ...]


def _taps(shape: ConvShape) -> Iterator[tuple[int, _Index, _Index]]:
    """Each tap's number, and the pixels of dst and of src that it joins."""
    both = (slice(None), slice(None))
    per_axis = [[axis.tap_slices(tap) for tap in range(axis.kernel)] for axis in shape.axes]
    for tap, pairs in enumerate(product(*per_axis)):
        outputs, inputs = zip(*pairs, strict=True)
        if all(each.stop > each.start for each in outputs):
            yield tap, (*both, *outputs), (*both, *inputs)


def _grouped(tensor: Array, shape: ConvShape) -> Array:
    """(N, C, spatial) as (G, N, spatial, C / G), or for depthwise as (1, N, spatial, C)."""
    groups = 1 if shape.is_depthwise else shape.groups
    split = tensor.reshape(len(tensor), groups, tensor.shape[1] // groups, *tensor.shape[2:])
    return np.ascontiguousarray(np.moveaxis(split, (1, 2), (0, -1)))


def _ungrouped(tensor: Array) -> Array:
    split = np.moveaxis(tensor, (0, -1), (1, 2))
    return split.reshape(len(split), split.shape[1] * split.shape[2], *split.shape[3:])


def _matrices(pixels: Array) -> Array:
    return pixels.reshape(len(pixels), -1, pixels.shape[-1])


def weights_by_tap(shape: ConvShape, weights: Array, dtype: type) -> Array:
    """(taps, G, OC / G, IC / G)"""
    split = weights.reshape(shape.groups, shape.group_oc, shape.group_ic, shape.taps)
    return np.ascontiguousarray(np.moveaxis(split, -1, 0)).astype(dtype, copy=False)


def data_sums(shape: ConvShape, data: Array, by_tap: Array, forward: bool) -> Array:
    """dst from src, or diff_src from diff_dst, for any number of images."""
    dims = shape.dst_dims if forward else shape.src_dims
    source = _grouped(data, shape)
    result = np.zeros((*source.shape[:2], *dims[2:], dims[1] // len(source)), data.dtype)
    for tap, at_dst, at_src in _taps(shape):
        read, written = (at_src, at_dst) if forward else (at_dst, at_src)
        if shape.is_depthwise:
            result[written] += source[read] * by_tap[tap].ravel()
        else:
            matrix = by_tap[tap].swapaxes(1, 2) if forward else by_tap[tap]
            result[written] += (_matrices(source[read]) @ matrix).reshape(result[written].shape)
    return _ungrouped(result)


def weight_sums(shape: ConvShape, src: Array, diff_dst: Array) -> Array:
    src, diff_dst = _grouped(src, shape), _grouped(diff_dst, shape)
    result = np.zeros((shape.groups, shape.group_oc, shape.group_ic, shape.taps), src.dtype)
    for tap, at_dst, at_src in _taps(shape):
        gradients, values = _matrices(diff_dst[at_dst]), _matrices(src[at_src])
        if shape.is_depthwise:
            result[:, 0, 0, tap] = np.einsum("pc,pc->c", gradients[0], values[0])
        else:
            result[..., tap] = gradients.swapaxes(1, 2) @ values
    return result.reshape(shape.wei_dims)
