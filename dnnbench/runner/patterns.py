"""Says in words where a tensor's wrong values lie: the last 3 channels, every second image."""

from collections.abc import Iterator, Sequence

import numpy as np

from dnnbench.core.arrays import Array

_WIDEST_BORDER, _LONGEST_TAIL, _LONGEST_PERIOD = 3, 64, 64
_SIDES = {"slice": ("front", "back"), "row": ("top", "bottom"), "column": ("left", "right")}
_ORDINALS = {2: "second", 3: "third"}


def plural(axis: str) -> str:
    return axis.replace("index", "indices") if axis.endswith("index") else f"{axis}s"


def _span(axis: str, indices: Array) -> str:
    first, last = indices[0], indices[-1]
    return f"{axis} {first}" if first == last else f"{plural(axis)} {first} to {last}"


def _is_range(indices: Array) -> bool:
    return bool(len(indices) == indices[-1] - indices[0] + 1)


def _periodic(axis: str, is_wrong: Array) -> str | None:
    for period in range(2, min(_LONGEST_PERIOD, (len(is_wrong) + 1) // 2) + 1):
        within = np.flatnonzero(is_wrong[:period])
        if np.array_equal(is_wrong[period:], is_wrong[:-period]) and _is_range(within):
            if len(within) > 1:
                return f"only {_span(axis, within)} of every {period}"
            ordinal = _ORDINALS.get(period) or f"{period}{_ending(period)}"
            return f"only every {ordinal} {axis} ({within[0]}, {within[0] + period}, ...)"
    return None


def _ending(number: int) -> str:
    return "th" if number // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


def _along(axis: str, is_wrong: Array) -> str | None:
    indices, size = np.flatnonzero(is_wrong), len(is_wrong)
    if len(indices) == size:
        return None
    tail = size - indices[0]
    if indices[-1] == size - 1 and tail <= min(_LONGEST_TAIL, size // 2) and _is_range(indices):
        last = axis if tail == 1 else f"{tail} {plural(axis)}"
        return f"only the last {last} ({_span(axis, indices)} of {size})"
    if _is_range(indices):
        return f"only {_span(axis, indices)} of {size}"
    if periodic := _periodic(axis, is_wrong):
        return periodic
    is_narrow = 2 * (indices[-1] - indices[0] + 1) <= size
    return f"only among {_span(axis, indices)} of {size}" if is_narrow else None


def _border(pixels: Array, axes: Sequence[str]) -> str | None:
    """The narrowest frame that holds all errors, if it leaves an inside."""
    places = np.argwhere(pixels)
    distances = {
        side: distance
        for axis, size, place in zip(axes, pixels.shape, places.T, strict=True)
        if size > 1
        for side, distance in zip(_SIDES[axis], (place, size - 1 - place), strict=True)
    }
    if not distances:
        return None
    width = int(np.min(list(distances.values()), axis=0).max()) + 1
    if width > _WIDEST_BORDER or any(1 < size <= 2 * width for size in pixels.shape):
        return None
    whole = [side for side, distance in distances.items() if distance.max() < width]
    return f"only the {' '.join([*whole, 'border'])} ({width} wide)"


def patterns(wrong: Array, axes: Sequence[str]) -> Iterator[str]:
    """`axes` has the name of each dimension, in the singular: channel, row."""

    def projected(*kept: int) -> Array:
        return np.asarray(wrong.any(axis=tuple(set(range(wrong.ndim)) - set(kept))))

    spatial = [dim for dim, axis in enumerate(axes) if axis in _SIDES] * ("channel" in axes)
    border = _border(projected(*spatial), [axes[dim] for dim in spatial]) if spatial else None
    for dim, axis in enumerate(axes):
        if not (border and dim in spatial) and (pattern := _along(axis, projected(dim))):
            yield pattern
    if border:
        yield border
