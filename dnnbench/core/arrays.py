"""numpy's view of data types and layouts."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dnnbench.core.dtypes import INTEGER_RANGES, TYPES
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.pieces import Piece

Array = NDArray[Any]
Tensors = dict[str, Array]


@cache
def numpy_type(dtype: str) -> np.dtype[Any]:
    """The type of a logical array. Bits are +1 and -1 there."""
    if not hasattr(np, TYPES[dtype].storage):
        import ml_dtypes  # noqa: F401  It is slow to import, and teaches numpy these names.
    return np.dtype(TYPES[dtype].storage)


def rounded(values: Array, dtype: str) -> Array:
    """As a kernel stores them. A float goes through f32."""
    limits = INTEGER_RANGES.get(dtype)
    nearest = np.rint(np.clip(values, *limits)) if limits else values.astype(np.float32)
    return np.asarray(nearest).astype(numpy_type(dtype), copy=False)


def widened(array: Array) -> Array:
    """A narrow float as f32, and anything else as it is."""
    return array if array.dtype.kind in "iu" or array.itemsize >= 4 else array.astype(np.float32)


def pack_nibbles(values: Array) -> Array:
    """Along the last axis, with each even element in the low half of a byte."""
    codes = values.view(np.uint8) & 0xF
    pairs = codes[..., 0::2].copy()
    pairs[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return np.asarray(pairs)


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
    sizes = [(dim, size) for dim, size in enumerate(dims or layout.dims) if dim != 1]
    return outer_sum([np.broadcast_to(dim_offsets(layout, dim), size) for dim, size in sizes])


def table(**columns: Array | int | tuple[Array, ...]) -> Array:
    """Rows with named fields, from columns that broadcast. A tuple of columns is an array field."""
    single = [column for column in columns.values() if not isinstance(column, tuple)]
    sizes = {name: (len(c),) if isinstance(c, tuple) else () for name, c in columns.items()}
    rows = np.empty(np.broadcast(*single).shape, [(name, np.int64, sizes[name]) for name in sizes])
    for name, column in columns.items():
        rows[name] = np.stack(column, axis=-1) if isinstance(column, tuple) else column
    return rows.ravel()


def columns_of(rows: Array) -> dict[str, Array]:
    return {name: rows[name] for name in rows.dtype.names or ()}


def even_cuts(count: int, parts: int) -> Array:
    """The `parts + 1` bounds that cut `count` things into nearly equal parts."""
    return np.arange(parts + 1) * count // parts


def slices(count: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def starts_of(counts: Array) -> Array:
    """Where each of these stretches begins, if they follow one another."""
    return np.asarray(np.cumsum(counts) - counts)


def ranges(firsts: Array, counts: Array) -> Array:
    """The concatenation of range(first, first + count) for each pair."""
    return np.asarray(np.repeat(firsts - starts_of(counts), counts) + np.arange(counts.sum()))


def spread(values: Array, dims: Dims, piece: Piece | None = None) -> Array:
    """Scales or zero points with each group's repeated, to broadcast to a piece of a tensor."""
    for dim, (size, count) in enumerate(zip(dims, values.shape, strict=True)):
        if count > 1:
            indices = np.arange(size)[piece[dim] if piece else slice(None)]
            values = values.take(indices // (size // count), dim)
    return values
