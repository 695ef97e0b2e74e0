"""Times runs in short, interleaved slices, so that a noisy machine treats them all alike."""

import math
import random
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np

from dnnbench.backends.base import Run
from dnnbench.core.arrays import Array
from dnnbench.core.settings import Settings

_SLICE_SECONDS = 0.005
_FEWEST_ROUNDS = 5
_ROUNDS_OF_FIXED_COUNT = 50
# Calls are batched until a sample is long beside the cost of reading the clock.
_SHORTEST_SAMPLE = 5e-6
# A call this long fills the caches anew by itself, so a warming call before it changes nothing.
_LONGEST_WORTH_WARMING = 0.05
_MOST_SAMPLES_PER_SLICE = 1 << 16
_FAST_MODE_SECONDS = 0.01
_CONFIDENCE = 0.95


@dataclass
class Timing:
    """Seconds per call, by round."""

    rounds: list[Array] = field(default_factory=list)

    @property
    def samples(self) -> Array:
        return np.sort(np.concatenate(self.rounds))

    def medians(self) -> Array:
        return np.array([quantile(np.sort(each), 0.5) for each in self.rounds])


def quantile(ordered: Array, share: float) -> float:
    return float(np.interp(share * (len(ordered) - 1), np.arange(len(ordered)), ordered))


def paired_speedup(own: Timing, baseline: Timing) -> tuple[float, float | None, float | None]:
    """The median ratio of rounds, with the sign test's interval where there are enough of them."""
    ratios = np.sort(baseline.medians() / own.medians())
    count, outside, tail = len(ratios), 0, 0
    ways, allowed = 1, (2**count) // round(2 / (1 - _CONFIDENCE))
    while tail + ways <= allowed:
        tail += ways
        ways = ways * (count - outside) // (outside + 1)
        outside += 1
    if outside == 0:
        return quantile(ratios, 0.5), None, None
    return quantile(ratios, 0.5), float(ratios[outside - 1]), float(ratios[-outside])


class _Side:
    def __init__(self, run: Run, cold_cache: str) -> None:
        self.run, self.cold_cache, self.timing = run, cold_cache, Timing()
        self.estimate = float(run.sample(1, 0, 1, "none")[0])
        if self.estimate < _SLICE_SECONDS:
            self.estimate = float(run.sample(1, _SLICE_SECONDS / 2, 100, "none").min())

    def take_slice(self, count: int, is_alone: bool) -> None:
        """`count` single calls, or with a count of 0 as many as fit a slice."""
        run, is_cold = self.run, self.cold_cache != "none"
        if not is_alone and self.estimate < _LONGEST_WORTH_WARMING:
            run.sample(1, 0, 1, "none")
        if count:
            samples = run.sample(1, math.inf, count, self.cold_cache)
        else:
            calls = 1 if is_cold else math.ceil(_SHORTEST_SAMPLE / max(self.estimate, 1e-8))
            samples = run.sample(calls, _SLICE_SECONDS, _MOST_SAMPLES_PER_SLICE, self.cold_cache)
        self.timing.rounds.append(samples)


def measure(
    runs: Mapping[int, Run],
    settings: Settings,
    watch: Callable[[int], AbstractContextManager[None]],
) -> dict[int, Timing]:
    sides = {}
    for key, run in runs.items():
        with watch(key):
            sides[key] = _Side(run, settings.cold_cache)
    fixed = 1 if settings.mode == "S" else settings.fix_times
    fixed_rounds = max(min(fixed, _ROUNDS_OF_FIXED_COUNT), fixed // _MOST_SAMPLES_PER_SLICE)
    seconds = _FAST_MODE_SECONDS if settings.mode == "F" else settings.max_ms / 1000
    deadline = time.monotonic() + seconds * len(sides)
    pause = max(run.settling_time for run in runs.values()) if len(runs) > 1 else 0
    order, shuffler, done = list(sides), random.Random(settings.seed), 0
    while done < fixed_rounds if fixed else done < _FEWEST_ROUNDS or time.monotonic() < deadline:
        count = fixed and fixed * (done + 1) // fixed_rounds - fixed * done // fixed_rounds
        shuffler.shuffle(order)
        for key in order:
            with watch(key):
                sides[key].take_slice(count, is_alone=len(sides) == 1)
            if pause:
                time.sleep(pause)
        done += 1
    return {key: side.timing for key, side in sides.items()}
