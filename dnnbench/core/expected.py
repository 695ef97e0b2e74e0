"""What a reference says that a result must be."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.layout import Dims
from dnnbench.core.pieces import MOST_ELEMENTS_KEPT, Piece, pieces_across

_FIELDS = ("value", "low", "high", "free")


@dataclass(frozen=True)
class Expected:
    """A reference result in the output's type, with narrow floats widened.

    A point passes if it lies from `low` to `high`, or is NaN where `value` is, or is `free`.
    """

    value: Array
    low: Array
    high: Array
    free: Array | None = None

    @staticmethod
    def exactly(value: Array) -> "Expected":
        return Expected(value, value, value)

    def moved(self, move: Callable[[Array], Array]) -> "Expected":
        """In another shape or order."""
        free = None if self.free is None else move(self.free)
        return Expected(move(self.value), move(self.low), move(self.high), free)

    def parts(self) -> Iterator[tuple[Piece, "Expected"]]:
        for piece in pieces_across(self.value.shape):
            yield piece, self.moved(itemgetter(piece))

    def passes(self, got: Array) -> Array:
        is_right = (self.low <= got) & (got <= self.high)
        if not is_right.all():
            is_right |= np.isnan(got) & np.isnan(self.value)
            if self.free is not None:
                is_right |= self.free
        return np.asarray(is_right)


Parts = Callable[[], Iterable[tuple[Piece, Expected]]]


def _whole(parts: Parts, dims: Dims, fields: Collection[str]) -> dict[str, Array]:
    whole: dict[str, Array] = {}
    for piece, part in parts():
        for field in fields:
            if (values := getattr(part, field)) is None:
                continue
            if values.shape == dims:
                whole[field] = values
                continue
            if field not in whole:
                whole[field] = np.zeros(dims, values.dtype)
            whole[field][piece] = values
    return whole


class _Unkept(Expected):
    """Too large to keep, so each comparison computes its parts anew."""

    def __init__(self, parts: Parts, dims: Dims) -> None:
        self._parts, self._dims = parts, dims

    def parts(self) -> Iterator[tuple[Piece, Expected]]:
        return iter(self._parts())

    def moved(self, move: Callable[[Array], Array]) -> Expected:
        return Expected(**_whole(self._parts, self._dims, _FIELDS)).moved(move)

    @cached_property
    def value(self) -> Array:
        """For a diagnosis or a dump."""
        return _whole(self._parts, self._dims, ["value"])["value"]


def joined(parts: Parts, dims: Dims, most_kept: int | None = None) -> Expected:
    if math.prod(dims) > (most_kept or MOST_ELEMENTS_KEPT):
        return _Unkept(parts, dims)
    return Expected(**_whole(parts, dims, _FIELDS))
