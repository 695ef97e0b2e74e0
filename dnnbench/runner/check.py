"""Compares a backend's output with the reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array, widened
from dnnbench.core.interval import Expected
from dnnbench.core.pieces import Piece, pieces
from dnnbench.primitives.base import numbered_nouns
from dnnbench.runner.diagnosis import Diagnosis


@dataclass(frozen=True)
class Verdict:
    """`max_error` is the largest finite distance from the exact result. `checked` leaves out the
    values that may be anything."""

    max_error: float
    complaint: str | None
    checked: int
    errors: int = 0
    details: str | None = None


def _passes(got: Array, expected: Expected, part: Piece) -> Array:
    passes = (expected.low[part] <= got) & (got <= expected.high[part])
    if not passes.all():
        passes |= np.isnan(got) & np.isnan(expected.value[part])
        if expected.free is not None:
            passes |= expected.free[part]
    return np.asarray(passes)


def compare(name: str, output: Array, expected: Expected, nouns: Sequence[str] = ()) -> Verdict:
    max_error, wrong = 0.0, None
    for part in pieces(output.shape):
        got, value = widened(output[part]), expected.value[part]
        if np.array_equal(got, value):
            continue
        errors = np.abs(got.astype(np.float64) - value)
        counted = np.isfinite(errors)
        if expected.free is not None:
            counted &= ~expected.free[part]
        max_error = max(max_error, float(errors.max(initial=0, where=counted)))
        fails = ~_passes(got, expected, part)
        if fails.any():
            wrong = np.zeros(output.shape, bool) if wrong is None else wrong
            wrong[part] = fails
    checked = output.size - (0 if expected.free is None else int(np.count_nonzero(expected.free)))
    if wrong is None:
        return Verdict(max_error, None, checked)
    nouns = nouns or numbered_nouns(output.ndim)
    found = Diagnosis(name, nouns, output, expected.value, wrong)
    return Verdict(max_error, found.complaint(), checked, found.count, "\n".join(found.details()))
