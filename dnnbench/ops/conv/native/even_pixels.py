"""Finds the evenly spaced pixels that ukernel/brgemm_even.h takes, four at a time."""

from typing import NamedTuple

import numpy as np

from dnnbench.core.arrays import Array, ranges

_IN_A_ROW, _ROWS = 4, 6


class EvenPixels(NamedTuple):
    """In `order`, each strip begins with its `tiles` even ones."""

    order: Array
    tiles: Array
    source_pitch: int
    result_pitch: int


def even_pixels(strips: Array, read: Array, written: Array) -> EvenPixels:
    """From the offsets of each pixel. Those that a line leaves over go to the end of its strip."""
    steps = [np.diff(offsets, prepend=0) for offsets in (read, written)]
    source_pitch, result_pitch = (int(np.median(each)) for each in steps)
    breaks = (steps[0] != source_pitch) | (steps[1] != result_pitch)
    breaks[strips["first_pixel"]] = True
    lengths = np.diff(np.flatnonzero(breaks), append=len(read))
    is_even = ranges(np.zeros_like(lengths), lengths) < (lengths & -_IN_A_ROW).repeat(lengths)
    strip = np.arange(len(strips)).repeat(strips["rows"] * strips["tiles"])
    counts = np.bincount(strip[is_even], minlength=len(strips)) * (strips["rows"] == _ROWS)
    order = np.argsort(2 * strip + ~is_even, kind="stable")
    return EvenPixels(order, counts // (_IN_A_ROW * _ROWS), source_pitch, result_pitch)
