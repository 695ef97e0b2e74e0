"""Describes the wrong values of a tensor: how many, how far off, and in what pattern."""

from collections.abc import Iterator

import numpy as np

from dnnbench.core.arrays import Array, widened
from dnnbench.toolchain.tensors import FLOAT_POISON, INTEGER_POISON

_MOST_LISTED = 5
_MAP_ROWS, _MAP_COLUMNS = 14, 64
_WIDEST_BORDER, _LONGEST_TAIL = 3, 64
_SIDES = (("front", "back"), ("top", "bottom"), ("left", "right"))


def _span(noun: str, indices: Array, size: int) -> str:
    first, last = indices[0], indices[-1]
    return f"{noun} {first} of {size}" if first == last else f"{noun}s {first} to {last} of {size}"


def _shrunk(shares: Array, axis: int, most: int) -> Array:
    size = shares.shape[axis]
    starts = np.arange(0, size, -(-size // most))
    counts = np.diff(starts, append=size).reshape(-1, *[1] * (shares.ndim - 1 - axis))
    return np.asarray(np.add.reduceat(shares, starts, axis) / counts)


def _drawn(shares: Array) -> str:
    cells = _shrunk(shares, 0, _MAP_COLUMNS)
    return "".join("." if share == 0 else "#" if share > 0.5 else "x" for share in cells)


class Diagnosis:
    def __init__(self, name: str, output: Array, expected: Array, wrong: Array) -> None:
        self._name, self._output, self._wrong = name, output, wrong
        self._got, self._wanted = widened(output[wrong]), expected[wrong]
        self.count = len(self._got)
        # Weights and statistics have no images or pixels.
        self._is_data = "wei" not in name and output.ndim > 1

    def _examples(self) -> Iterator[str]:
        places = np.flatnonzero(self._wrong)[:_MOST_LISTED]
        for place, got, wanted in zip(places, self._got, self._wanted, strict=False):
            where = list(map(int, np.unravel_index(place, self._wrong.shape)))
            yield f"at {where} it is {got!s}, not {wanted!s}"

    def _shares(self, *kept: int) -> Array:
        others = tuple(dim for dim in range(self._wrong.ndim) if dim not in kept)
        return np.asarray(self._wrong.mean(axis=others))

    def _unwritten(self) -> int:
        values = self._output[self._wrong]
        poison = INTEGER_POISON if values.dtype.kind in "iu" else FLOAT_POISON
        return int((values.view(np.uint8).reshape(self.count, -1) == poison).all(axis=1).sum())

    def _border(self) -> str | None:
        """The narrowest frame that holds all errors, if it leaves an inside."""
        sizes = self._wrong.shape[2:]
        pixels = np.argwhere(self._shares(*range(2, self._wrong.ndim)))
        distances = {
            side: distance
            for axis, size in enumerate(sizes)
            if size > 1
            for side, distance in zip(
                _SIDES[axis - len(sizes)],
                (pixels[:, axis], size - 1 - pixels[:, axis]),
                strict=True,
            )
        }
        if not distances:
            return None
        width = int(np.min(list(distances.values()), axis=0).max()) + 1
        sides = [side for side, distance in distances.items() if distance.max() < width]
        if width > _WIDEST_BORDER or any(1 < size <= 2 * width for size in sizes):
            return None
        return f"only the border ({', '.join(sides)}{', ' * bool(sides)}{width} wide)"

    def patterns(self) -> Iterator[str]:
        # One wrong byte in 256 looks like poison by chance.
        if (unwritten := self._unwritten()) == self.count:
            yield "never written"
        elif unwritten > self.count / 10:
            yield f"{unwritten} never written"
        if not self._is_data:
            return
        (images, channels), shape = (
            map(np.flatnonzero, map(self._shares, (0, 1))),
            self._wrong.shape,
        )
        if len(images) == 1 < shape[0]:
            yield f"only one image ({_span('image', images, shape[0])})"
        is_tail = channels[-1] == shape[1] - 1 and shape[1] - channels[0] <= _LONGEST_TAIL
        if is_tail and 2 * channels[0] >= shape[1]:
            yield f"only the channel tail ({_span('channel', channels, shape[1])})"
        elif len(channels) == channels[-1] - channels[0] + 1 < shape[1]:
            yield f"only {_span('channel', channels, shape[1])}"
        if 2 < len(shape) <= 2 + len(_SIDES) and (border := self._border()):
            yield border

    def complaint(self) -> str:
        count = f"{self.count} of {self._output.size} values of {self._name} are wrong"
        return "; ".join([count, next(self._examples()), *self.patterns()])

    def _sizes(self) -> str:
        errors = np.abs(self._got.astype(float) - self._wanted)
        finite = np.isfinite(errors)
        if not finite.any():
            return "each is, or should be, NaN or infinite"
        others = f", and {np.count_nonzero(~finite)} are NaN or infinite" * (not finite.all())
        return (
            f"errors are up to {errors[finite].max():.3g}, median {np.median(errors[finite]):.3g}, "
            f"on values around {np.median(np.abs(self._wanted[finite].astype(float))):.3g}{others}"
        )

    def _map(self) -> Iterator[str]:
        rank = self._wrong.ndim
        yield "map (. all right, x some wrong, # most wrong):"
        for dim in range(min(rank, 2) if self._is_data else rank):
            if self._wrong.shape[dim] > 1 or rank == 1:
                name = ("images", "channels")[dim] if self._is_data else f"dim {dim}"
                yield f"  {name:<9}{_drawn(self._shares(dim))}"
        if self._is_data and rank > 2:
            pixels = np.atleast_2d(self._shares(*range(max(2, rank - 2), rank)))
            for number, row in enumerate(_shrunk(pixels, 0, _MAP_ROWS)):
                yield f"  {'' if number else 'pixels':<9}{_drawn(row)}"

    def details(self) -> Iterator[str]:
        yield f"{self._name}: {self._sizes()}"
        yield from (f"  {example}" for example in self._examples())
        yield from self._map()
