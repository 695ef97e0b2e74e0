"""Describes the wrong values of a tensor: how many, how far off, and in what pattern."""

from collections.abc import Iterator, Sequence

import numpy as np

from dnnbench.core.arrays import Array, widened
from dnnbench.runner.patterns import patterns, plural
from dnnbench.toolchain.tensors import FLOAT_POISON, INTEGER_POISON

_MOST_LISTED = 5
_MAP_ROWS, _MAP_COLUMNS = 14, 64


def _shrunk(shares: Array, axis: int, most: int) -> Array:
    size = shares.shape[axis]
    starts = np.arange(0, size, -(-size // most))
    counts = np.diff(starts, append=size).reshape(-1, *[1] * (shares.ndim - 1 - axis))
    return np.asarray(np.add.reduceat(shares, starts, axis) / counts)


def _drawn(shares: Array) -> str:
    cells = _shrunk(shares, 0, _MAP_COLUMNS)
    return "".join("." if share == 0 else "#" if share > 0.5 else "x" for share in cells)


class Diagnosis:
    """`axes` has the name of each dimension, in the singular: channel, row."""

    def __init__(
        self, name: str, axes: Sequence[str], output: Array, expected: Array, wrong: Array
    ) -> None:
        self._name, self._axes, self._output, self._wrong = name, axes, output, wrong
        self._got, self._wanted = widened(output[wrong]), expected[wrong]
        self.count = len(self._got)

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

    def patterns(self) -> Iterator[str]:
        # One wrong byte in 256 looks like poison by chance.
        if (unwritten := self._unwritten()) == self.count:
            yield "never written"
        elif unwritten > self.count / 10:
            yield f"{unwritten} never written"
        if self.count > 1:
            yield from patterns(self._wrong, self._axes)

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
        rank, axes = self._wrong.ndim, self._axes
        plane = [dim for dim in range(rank)[-2:] if axes[dim] in ("row", "column")]
        yield "map (. all right, x some wrong, # most wrong):"
        for dim in (dim for dim in range(rank) if dim not in plane):
            if self._wrong.shape[dim] > 1 or rank == 1:
                name = f"dim {dim}" if " " in axes[dim] else plural(axes[dim])
                yield f"  {name:<9}{_drawn(self._shares(dim))}"
        if plane:
            heading = "pixels" if "channel" in axes else "rows"
            shares = np.atleast_2d(self._shares(*plane))
            for number, row in enumerate(_shrunk(shares, 0, _MAP_ROWS)):
                yield f"  {'' if number else heading:<9}{_drawn(row)}"

    def details(self) -> Iterator[str]:
        yield f"{self._name}: {self._sizes()}"
        yield from (f"  {example}" for example in self._examples())
        yield from self._map()
