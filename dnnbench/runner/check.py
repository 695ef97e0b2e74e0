"""Compares a backend's output with the reference."""

from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array, widened
from dnnbench.core.interval import Expected
from dnnbench.primitives.bounds import image_slices


@dataclass(frozen=True)
class Verdict:
    """`max_error` is the largest finite distance from the exact result."""

    max_error: float
    complaint: str | None
    errors: int = 0


def _passes(got: Array, expected: Expected, part: slice) -> Array:
    passes = (expected.low[part] <= got) & (got <= expected.high[part])
    if not passes.all():
        passes |= np.isnan(got) & np.isnan(expected.value[part])
        if expected.free is not None:
            passes |= expected.free[part]
    return np.asarray(passes)


def compare(name: str, output: Array, expected: Expected) -> Verdict:
    wrong, max_error, first = 0, 0.0, None
    for part in image_slices(len(output), output.size):
        got, value = widened(output[part]), expected.value[part]
        if np.array_equal(got, value):
            continue
        errors = np.abs(got.astype(np.float64) - value)
        counted = np.isfinite(errors)
        if expected.free is not None:
            counted &= ~expected.free[part]
        max_error = max(max_error, float(errors.max(initial=0, where=counted)))
        fails = ~_passes(got, expected, part)
        if first is None and fails.any():
            place = np.unravel_index(np.argmax(fails), fails.shape)
            first = (part.start + int(place[0]), *map(int, place[1:]))
        wrong += int(np.count_nonzero(fails))
    if first is None:
        return Verdict(max_error, None)
    found = widened(output[first[0] : first[0] + 1])[(0, *first[1:])]
    return Verdict(
        max_error,
        f"{wrong} of {output.size} values of {name} are wrong; "
        f"at {list(first)} it is {found!s}, not {expected.value[first]!s}",
        wrong,
    )
