"""How far a runtime's outputs are from the reference's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dnnbench.core.arrays import Array, slices
from dnnbench.core.errors import KernelError

_AT_ONCE = 1 << 20


class Distance(NamedTuple):
    """`error` is that of the worst output. Without one, `reason` says why."""

    error: float | None
    output: str = ""
    reason: str | None = None


def relative_rms(name: str, got: Array, wanted: Array) -> float | None:
    """Over the values that are finite in the reference. None if there are none."""
    distance = size = count = 0.0
    for part in slices(wanted.size, _AT_ONCE):
        own, other = (each.reshape(-1)[part].astype(np.float64) for each in (got, wanted))
        own, other = own[np.isfinite(other)], other[np.isfinite(other)]
        if not np.isfinite(own).all():
            raise KernelError(f"{name} holds NaN or infinity where the reference's does not")
        distance, size = distance + np.square(own - other).sum(), size + np.square(other).sum()
        count += len(other)
    return float(np.sqrt(distance / (size or distance or 1))) if count else None


def distance(got: Mapping[str, Array], wanted: Mapping[str, Array]) -> Distance:
    errors = {}
    for name in (name for name in wanted if name in got):
        if got[name].shape != wanted[name].shape:
            shapes = f"{list(got[name].shape)}, and the reference's {list(wanted[name].shape)}"
            return Distance(None, name, f"{name} is {shapes}")
        if (error := relative_rms(name, got[name], wanted[name])) is not None:
            errors[name] = error
    if not errors:
        return Distance(None, "", "the reference gave no tensor of finite numbers")
    worst = max(errors, key=errors.__getitem__)
    return Distance(errors[worst], worst)


def are_identical(first: Mapping[str, Array], second: Mapping[str, Array]) -> bool:
    return all(
        (each.shape, each.tobytes()) == (second[name].shape, second[name].tobytes())
        for name, each in first.items()
    )
