"""numpy's view of data types and layouts."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dnnbench.core.layout import Dims, Layout

Array = NDArray[Any]
Tensors = dict[str, Array]

_NUMPY_NAMES = {
    "f32": "float32", "f16": "float16", "s32": "int32", "s16": "int16",
    "s8": "int8", "u8": "uint8", "bin": "int8",
}  # fmt: skip


def numpy_type(dtype: str) -> np.dtype[Any]:
    """The type of a logical array. Bits are +1 and -1 there."""
    if dtype == "bf16":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(_NUMPY_NAMES[dtype])


def widened(array: Array) -> Array:
    """bf16 and f16 as f32; any other type as it is."""
    return array if array.dtype.kind in "iu" else array.astype(np.float32, copy=False)


def blocked_view(flat: Array, layout: Layout) -> Array:
    """A view of memory in logical order, with each blocked dimension split into its levels."""
    shape, strides = [], []
    for dim, outer_stride in enumerate(layout.strides):
        shape.append(layout.outer(dim))
        strides.append(outer_stride)
        for level, (blocked, size) in enumerate(layout.blocks):
            if blocked == dim:
                shape.append(size)
                strides.append(math.prod(inner for _, inner in layout.blocks[level + 1 :]))
    return np.ndarray(shape, flat.dtype, flat, 0, [stride * flat.itemsize for stride in strides])


def dim_offsets(layout: Layout, dim: int, count: int | None = None) -> Array:
    """The element offset of each index along one dimension."""
    index = np.arange(layout.dims[dim] if count is None else count)
    offsets = np.zeros_like(index)
    inner = 1
    for blocked, size in reversed(layout.blocks):
        if blocked == dim:
            offsets += index % size * inner
            index //= size
        inner *= size
    return np.asarray(offsets + index * layout.strides[dim])


def outer_sum(terms: Sequence[Array]) -> Array:
    """Every sum of one entry from each term, flat, with the last term varying fastest."""
    total = np.zeros(1, np.int64)
    for term in terms:
        total = (total[:, None] + term).ravel()
    return total


def pixel_offsets(layout: Layout, dims: Dims | None = None) -> Array:
    """The offset of channel 0 at each pixel of `dims`, to which the layout is broadcast."""
    return outer_sum(
        [
            np.broadcast_to(dim_offsets(layout, dim), size)
            for dim, size in enumerate(dims or layout.dims)
            if dim != 1
        ]
    )


def table(*columns: Array | int) -> Array:
    """Rows of int64, as C reads them for an array of structs."""
    return np.stack(np.broadcast_arrays(*columns), axis=-1).astype(np.int64, copy=False)


def even_cuts(count: int, parts: int) -> Array:
    """The `parts + 1` bounds that cut `count` things into nearly equal parts."""
    return np.arange(parts + 1) * count // parts


def slices(count: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
