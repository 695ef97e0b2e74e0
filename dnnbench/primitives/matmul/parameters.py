"""Scales and zero points, spread over the elements that they are for."""

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.layout import Dims
from dnnbench.core.pieces import Piece


def spread(values: Array, dims: Dims, piece: Piece | None = None) -> Array:
    """With each group's value repeated, so that they broadcast to this piece of a tensor."""
    for dim, (size, count) in enumerate(zip(dims, values.shape, strict=True)):
        if count > 1:
            indices = np.arange(size)[piece[dim] if piece else slice(None)]
            values = values.take(indices // (size // count), dim)
    return values
