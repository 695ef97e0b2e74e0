"""How far a sum in f32 may be from the exact one. docs/checking.md derives the constants."""

import math
from collections.abc import Iterable

import numpy as np

from dnnbench.core.arrays import Array, slices, widened
from dnnbench.core.interval import ROUNDOFF, SMALLEST_F32, Expected
from dnnbench.core.layout import Dims
from dnnbench.core.pieces import Piece

_WANDERING_ERROR = 12
_DRIFTING_ERROR = 2
_ELEMENTS_AT_ONCE = 1 << 19


def sum_radius(value: Array, magnitude: Array, terms: int) -> Array:
    """`magnitude` is the sum of the terms' absolute values. Any order of addition fits."""
    likely = _WANDERING_ERROR * magnitude + _DRIFTING_ERROR * math.sqrt(terms) * np.abs(value)
    worst = (terms + 1) * magnitude
    return np.asarray(ROUNDOFF * np.minimum(likely, worst) + terms * SMALLEST_F32)


def are_small_integers(*tensors: Array) -> bool:
    """Whether all values are whole and fit 8 bits, so that even bf16 holds them."""
    for tensor in tensors:
        flat = tensor.reshape(-1)
        for part in slices(len(flat), _ELEMENTS_AT_ONCE):
            values = widened(flat[part])
            if not np.array_equal(values, values.astype(np.int8)):
                return False
    return True


def joined(parts: Iterable[tuple[Piece, Expected]], dims: Dims) -> Expected:
    """Puts the pieces of a tensor together, without holding them all."""
    whole: dict[str, Array] = {}
    for piece, part in parts:
        if part.value.shape == dims:
            return part
        for field, values in vars(part).items():
            if values is not None:
                if field not in whole:
                    whole[field] = np.zeros(dims, values.dtype)
                whole[field][piece] = values
    return Expected(**whole)
