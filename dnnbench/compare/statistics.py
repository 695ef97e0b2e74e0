"""Verdicts from speed-ups, one for each round of fresh processes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from dnnbench.core.comparison import Verdict
from dnnbench.runner.timing import median_with_interval

# The chance that a batch without any change has a slowdown confirmed, before the threshold counts.
_FALSE_ALARMS = 0.01
Key = TypeVar("Key")


@dataclass(frozen=True)
class Estimate:
    speedup: float
    low: float | None
    high: float | None

    @staticmethod
    def of(speedups: Sequence[float]) -> "Estimate":
        return Estimate(*median_with_interval(np.array(speedups)))

    def is_beyond(self, threshold: float) -> bool:
        return abs(math.log(self.speedup)) > math.log1p(threshold)

    def is_within(self, threshold: float) -> bool:
        ends = (self.low, self.high)
        return all(end and abs(math.log(end)) <= math.log1p(threshold) for end in ends)

    def verdict(self, threshold: float, is_confirmed: bool) -> Verdict:
        if is_confirmed and self.is_beyond(threshold):
            return "slower" if self.speedup < 1 else "faster"
        return "same" if self.is_within(threshold) else "inconclusive"


def confirmed(speedups: Mapping[Key, Sequence[float]]) -> set[Key]:
    """Those that differ from 1, by the signed-rank test with Holm's correction."""
    from scipy import stats  # It is slow to import, and only suspects need it.

    chances = {
        key: float(stats.wilcoxon(logs).pvalue) if (logs := np.log(values)).any() else 1.0
        for key, values in speedups.items()
    }
    found: set[Key] = set()
    for key in sorted(chances, key=chances.__getitem__):
        if chances[key] > _FALSE_ALARMS / (len(chances) - len(found)):
            break
        found.add(key)
    return found
