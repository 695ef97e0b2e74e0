"""Compares a backend's output with the reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array, widened
from dnnbench.core.expected import Expected
from dnnbench.runner.diagnosis import Diagnosis
from dnnbench.spec.problem import numbered_dims


@dataclass(frozen=True)
class Verdict:
    """`max_error` is the largest finite distance from the exact result. `checked` leaves out the
    values that may be anything."""

    max_error: float
    complaint: str | None
    checked: int
    errors: int = 0
    details: str | None = None


def wrong_values(output: Array, expected: Expected) -> Array:
    wrong = np.empty(output.shape, bool)
    for piece, part in expected.parts():
        wrong[piece] = ~part.passes(widened(output[piece]))
    return wrong


def compare(name: str, output: Array, expected: Expected, axes: Sequence[str] = ()) -> Verdict:
    max_error, wrong, checked = 0.0, None, output.size
    for piece, part in expected.parts():
        got = widened(output[piece])
        checked -= 0 if part.free is None else int(np.count_nonzero(part.free))
        if np.array_equal(got, part.value):
            continue
        errors = np.abs(got.astype(np.float64) - part.value)
        counted = np.isfinite(errors) if part.free is None else np.isfinite(errors) & ~part.free
        max_error = max(max_error, float(errors.max(initial=0, where=counted)))
        if (fails := ~part.passes(got)).any():
            wrong = np.zeros(output.shape, bool) if wrong is None else wrong
            wrong[piece] = fails
    if wrong is None:
        return Verdict(max_error, None, checked)
    axes = axes or numbered_dims(output.ndim)
    found = Diagnosis(name, axes, output, expected.value, wrong)
    return Verdict(max_error, found.complaint(), checked, found.count, "\n".join(found.details()))
