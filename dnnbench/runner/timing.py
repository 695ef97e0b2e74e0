"""The statistics of timed calls."""

import math
from dataclasses import dataclass, field

import numpy as np

from dnnbench.core.arrays import Array

_CONFIDENCE = 0.95
# A stalled call lost more than its own length, and more than the shortest turn that a scheduler
# gives another process.
_SHORTEST_TURN = 0.00075
# The rest of what it lost goes to filling the caches again.
_SHARE_WAITED = 0.75


def quantile(ordered: Array, share: float) -> float:
    return float(np.interp(share * (len(ordered) - 1), np.arange(len(ordered)), ordered))


def _without_stalls(calls: Array, waited: float, shortest: float) -> Array:
    """The slowest go first, as far as the wait accounts for the time that they lost."""
    ordered = np.sort(calls)
    lost = ordered - shortest
    is_accounted_for = _SHARE_WAITED * np.cumsum(lost[::-1])[::-1] <= waited
    return np.asarray(ordered[~(is_accounted_for & (lost > max(shortest, _SHORTEST_TURN)))])


@dataclass
class Timing:
    """By round: the seconds of each call, and those that its threads waited for a core."""

    rounds: list[Array] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)

    @property
    def samples(self) -> Array:
        return np.sort(np.concatenate(self.rounds))

    def medians(self, drops_stalls: bool) -> Array:
        """NaN for a round that has no call left."""
        shortest = min(each.min() for each in self.rounds)
        rounds = zip(self.rounds, self.waits, strict=True)
        kept = (_without_stalls(calls, waited * drops_stalls, shortest) for calls, waited in rounds)
        return np.array([quantile(each, 0.5) if len(each) else math.nan for each in kept])

    @property
    def median(self) -> float:
        """Each round counts once, as it does in a speed-up."""
        return float(np.nanmedian(self.medians(drops_stalls=True)))


def clean_ratios(own: Timing, baseline: Timing) -> Array:
    ratios = baseline.medians(drops_stalls=True) / own.medians(drops_stalls=True)
    return np.asarray(ratios[~np.isnan(ratios)])


def median_with_interval(values: Array) -> tuple[float, float | None, float | None]:
    """The interval is the sign test's, which needs six values."""
    ordered = np.sort(values)
    count, outside, tail = len(ordered), 0, 0
    ways, allowed = 1, (2**count) // round(2 / (1 - _CONFIDENCE))
    while tail + ways <= allowed:
        tail += ways
        ways = ways * (count - outside) // (outside + 1)
        outside += 1
    if outside == 0:
        return quantile(ordered, 0.5), None, None
    return quantile(ordered, 0.5), float(ordered[outside - 1]), float(ordered[-outside])


def paired_speedup(own: Timing, baseline: Timing) -> tuple[float, float | None, float | None]:
    """The median ratio of rounds, with its interval."""
    ratios = clean_ratios(own, baseline)
    if not len(ratios):
        ratios = baseline.medians(drops_stalls=False) / own.medians(drops_stalls=False)
    return median_with_interval(ratios)
