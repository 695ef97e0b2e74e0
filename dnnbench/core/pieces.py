"""Cuts tensors into pieces, so that their float64 copies take little memory."""

import math
from collections.abc import Collection, Iterator

from dnnbench.core.layout import Dims

Piece = tuple[slice, ...]
_ELEMENTS_AT_ONCE = 1 << 19
# Of a reference. A larger one is computed piece by piece whenever it is needed.
MOST_ELEMENTS_KEPT = 1 << 24


def _steps(dims: Dims, elements: int) -> list[int]:
    steps = [max(1, size) for size in dims]
    steps[0] = max(1, _ELEMENTS_AT_ONCE * dims[0] // max(1, elements))
    if elements > _ELEMENTS_AT_ONCE * dims[0] and len(dims) > 2:
        longest = max(range(2, len(dims)), key=dims.__getitem__)
        steps[longest] = max(1, _ELEMENTS_AT_ONCE * dims[0] * dims[longest] // elements)
    return steps


def pieces(dims: Dims, elements: int = 0) -> Iterator[Piece]:
    """Whole images, or slices along a large image's longest axis. `elements` is how many take part
    in all, if that is more than the tensor has."""
    return _cut(dims, _steps(dims, elements or math.prod(dims)))


def pieces_across(dims: Dims, whole: Collection[int] = ()) -> Iterator[Piece]:
    """Each has all of the dimensions in `whole`."""
    steps = [max(1, size) for size in dims]
    for dim in (dim for dim in range(len(dims)) if dim not in whole):
        steps[dim] = max(1, min(steps[dim], _ELEMENTS_AT_ONCE * steps[dim] // math.prod(steps)))
    return _cut(dims, steps)


def _cut(dims: Dims, steps: list[int]) -> Iterator[Piece]:
    counts = [-(-size // step) for size, step in zip(dims, steps, strict=True)]
    for number in range(math.prod(counts)):
        starts = (number // math.prod(counts[d + 1 :]) % n * steps[d] for d, n in enumerate(counts))
        yield tuple(
            slice(start, min(start + step, size))
            for start, step, size in zip(starts, steps, dims, strict=True)
        )


def piece_share(dims: Dims, elements: int) -> float:
    """The largest piece's part of the whole."""
    return math.prod(
        min(1, s / max(1, n)) for s, n in zip(_steps(dims, elements), dims, strict=True)
    )


def broadcast_piece(piece: Piece, dims: Dims) -> Piece:
    """Of a tensor that is broadcast along its dimensions of size 1."""
    return tuple(part if size > 1 else slice(None) for part, size in zip(piece, dims, strict=False))
