"""Times runs in short, interleaved slices, so that a noisy machine treats them all alike."""

import math
import random
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np

from dnnbench.backends.base import Timed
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
# A call was interrupted if it lost more than its own length, and more than the shortest turn that
# a scheduler gives another process.
_SHORTEST_TURN = 0.00075
_FEWEST_CLEAN_ROUNDS, _MOST_ROUNDS_FOR_CLEAN_ONES = 3, 15


@dataclass(frozen=True)
class Turns:
    """How long a slice lasts, and how many rounds there are at least."""

    seconds: float = _SLICE_SECONDS
    fewest: int = _FEWEST_ROUNDS


_USUAL_TURNS = Turns()


@dataclass
class Timing:
    """Seconds per call, by round."""

    rounds: list[Array] = field(default_factory=list)

    @property
    def samples(self) -> Array:
        return np.sort(np.concatenate(self.rounds))

    @property
    def median(self) -> float:
        return quantile(self.samples, 0.5)

    def medians(self, is_strict: bool) -> Array:
        """If strict, of the calls that were not interrupted, and NaN for a round without any."""
        shortest = min(each.min() for each in self.rounds)
        limit = shortest + max(shortest, _SHORTEST_TURN) if is_strict else math.inf
        kept = (np.sort(each[each <= limit]) for each in self.rounds)
        return np.array([quantile(each, 0.5) if len(each) else math.nan for each in kept])


def quantile(ordered: Array, share: float) -> float:
    return float(np.interp(share * (len(ordered) - 1), np.arange(len(ordered)), ordered))


def _clean_ratios(own: Timing, baseline: Timing) -> Array:
    ratios = baseline.medians(is_strict=True) / own.medians(is_strict=True)
    return np.asarray(ratios[~np.isnan(ratios)])


def paired_speedup(own: Timing, baseline: Timing) -> tuple[float, float | None, float | None]:
    """The median ratio of rounds, with the sign test's interval where there are enough of them."""
    ratios = np.sort(_clean_ratios(own, baseline))
    if not len(ratios):
        ratios = np.sort(baseline.medians(is_strict=False) / own.medians(is_strict=False))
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
    """Each sample has at least `batch` calls, since a mean of many is never as low as their
    best."""

    def __init__(self, run: Timed, cold_cache: str, batch: int, seconds: float) -> None:
        self.run, self.cold_cache, self.batch, self.timing = run, cold_cache, batch, Timing()
        self.seconds = seconds
        self.estimate = float(run.sample(batch, 0, 1, "none")[0])
        if self.estimate * run.facts.repeats < _SLICE_SECONDS:
            self.estimate = float(run.sample(batch, _SLICE_SECONDS / 2, 100, "none").min())
        if cold_cache != "none":
            run.sample(1, 0, 1, cold_cache)  # It may have copies of its weights to make.

    def take_slice(self, count: int, is_warm: bool) -> None:
        """`count` samples, or with a count of 0 as many as fit a slice."""
        run, calls = self.run, self.batch
        if not is_warm and self.estimate * run.facts.repeats < _LONGEST_WORTH_WARMING:
            run.sample(1, 0, 1, self.cold_cache)
        if count:
            samples = run.sample(calls, math.inf, count, self.cold_cache)
        else:
            if self.cold_cache == "none":
                calls = max(calls, math.ceil(_SHORTEST_SAMPLE / max(self.estimate, 1e-8)))
            samples = run.sample(calls, self.seconds, _MOST_SAMPLES_PER_SLICE, self.cold_cache)
        self.timing.rounds.append(samples)


def measure(
    runs: Mapping[int, Timed],
    settings: Settings,
    watch: Callable[[int], AbstractContextManager[None]],
    probe: Callable[[], bool] | None,
    turns: Turns = _USUAL_TURNS,
) -> dict[int, Timing]:
    """`watch` encloses each use of a run, and takes one that fails out of `runs`. `probe` has a
    turn after each round, and says whether it used the caches."""
    batch, sides = max((run.facts.least_calls for run in runs.values()), default=1), {}
    for key, run in list(runs.items()):
        with watch(key):
            sides[key] = _Side(run, settings.cold_cache, batch, max(turns.seconds, _SLICE_SECONDS))
    fixed = 1 if settings.mode == "S" else math.ceil(settings.fix_times / batch)
    fixed_rounds = max(min(fixed, _ROUNDS_OF_FIXED_COUNT), fixed // _MOST_SAMPLES_PER_SLICE)
    seconds = _FAST_MODE_SECONDS if settings.mode == "F" else settings.max_ms / 1000
    deadline = time.monotonic() + seconds * len(sides)
    shuffler, done, is_evicted = random.Random(settings.seed), 0, False

    def wants_round() -> bool:
        if fixed:
            return done < fixed_rounds
        if done < turns.fewest or time.monotonic() < deadline:
            return True
        *others, last = (sides[key].timing for key in runs)
        return done < _MOST_ROUNDS_FOR_CLEAN_ONES and any(
            len(_clean_ratios(each, last)) < _FEWEST_CLEAN_ROUNDS for each in others
        )

    while runs and wants_round():
        count = fixed and fixed * (done + 1) // fixed_rounds - fixed * done // fixed_rounds
        for key in shuffler.sample(list(runs), len(runs)):
            with watch(key):
                sides[key].take_slice(count, is_warm=len(sides) == 1 and not is_evicted)
        is_evicted = bool(probe and probe())
        done += 1
    return {key: sides[key].timing for key in runs}
