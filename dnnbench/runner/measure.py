"""Times runs in short, interleaved slices, so that a noisy machine treats them all alike."""

import math
import random
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from dnnbench.backends.base import Timed
from dnnbench.core.host import seconds_waited
from dnnbench.core.settings import Settings
from dnnbench.runner.timing import Timing, clean_ratios

SLICE_SECONDS = 0.005
_FEWEST_ROUNDS = 5
_ROUNDS_OF_FIXED_COUNT = 50
# Calls are batched until a sample is long beside the cost of reading the clock.
_SHORTEST_SAMPLE = 5e-6
# A call this long fills the caches anew by itself, so a warming call before it changes nothing.
_LONGEST_WORTH_WARMING = 0.05
MOST_SAMPLES_PER_SLICE = 1 << 16
_FAST_MODE_SECONDS = 0.01
_FEWEST_CLEAN_ROUNDS, _MOST_ROUNDS_FOR_CLEAN_ONES = 3, 15


@dataclass(frozen=True)
class Turns:
    """How long a slice lasts, and how many rounds there are at least."""

    seconds: float = SLICE_SECONDS
    fewest: int = _FEWEST_ROUNDS


_USUAL_TURNS = Turns()


Interlude = Callable[[float, float], bool]
"""Has a turn after a run's slice. It gets the time of a call and about how many rounds are left,
and says whether it used the caches."""


class _Side:
    """Each sample has at least `batch` calls, since a mean of many is never as low as their
    best."""

    def __init__(self, run: Timed, cold_cache: str, batch: int, seconds: float) -> None:
        self.run, self.cold_cache, self.batch, self.timing = run, cold_cache, batch, Timing()
        self.seconds = seconds
        self.estimate = float(run.sample(batch, 0, 1, "none")[0])
        if self.estimate * run.facts.repeats < SLICE_SECONDS:
            self.estimate = float(run.sample(batch, SLICE_SECONDS / 2, 100, "none").min())
        if cold_cache != "none":
            run.sample(1, 0, 1, cold_cache)  # It may have copies of its weights to make.

    def take_slice(self, count: int, is_warm: bool) -> None:
        """`count` samples, or with a count of 0 as many as fit a slice."""
        run, calls = self.run, self.batch
        if not is_warm and self.estimate * run.facts.repeats < _LONGEST_WORTH_WARMING:
            run.sample(1, 0, 1, self.cold_cache)
        waited = seconds_waited(run.facts.process)
        if count:
            samples = run.sample(calls, math.inf, count, self.cold_cache)
        else:
            if self.cold_cache == "none":
                calls = max(calls, math.ceil(_SHORTEST_SAMPLE / max(self.estimate, 1e-8)))
            samples = run.sample(calls, self.seconds, MOST_SAMPLES_PER_SLICE, self.cold_cache)
        self.timing.rounds.append(samples)
        self.timing.waits.append(max(0, seconds_waited(run.facts.process) - waited))


def measure(
    runs: Mapping[int, Timed],
    settings: Settings,
    watch: Callable[[int], AbstractContextManager[None]],
    probe: Callable[[], bool] | None,
    turns: Turns = _USUAL_TURNS,
    interludes: Mapping[int, Interlude] | None = None,
) -> dict[int, Timing]:
    """`watch` encloses each use of a run, and takes one that fails out of `runs`. `probe` has a
    turn after each round, and says whether it used the caches."""
    batch, sides = max((run.facts.least_calls for run in runs.values()), default=1), {}
    for key, run in list(runs.items()):
        with watch(key):
            sides[key] = _Side(run, settings.cold_cache, batch, max(turns.seconds, SLICE_SECONDS))
    fixed = 1 if settings.mode == "S" else math.ceil(settings.fix_times / batch)
    fixed_rounds = max(min(fixed, _ROUNDS_OF_FIXED_COUNT), fixed // MOST_SAMPLES_PER_SLICE)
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
            len(clean_ratios(each, last)) < _FEWEST_CLEAN_ROUNDS for each in others
        )

    def rounds_left() -> float:
        if fixed:
            return fixed_rounds - done
        one = sum(max(side.seconds, side.estimate) + side.estimate for side in sides.values())
        return max(turns.fewest - done, (deadline - time.monotonic()) / one, 1)

    while runs and wants_round():
        count = fixed and fixed * (done + 1) // fixed_rounds - fixed * done // fixed_rounds
        is_warm, is_evicted = len(sides) == 1 and not is_evicted, False
        for key in shuffler.sample(list(runs), len(runs)):
            with watch(key):
                sides[key].take_slice(count, is_warm)
                if interludes and key in interludes:
                    call = float(np.median(sides[key].timing.rounds[-1]))
                    is_evicted |= interludes[key](call, rounds_left())
        is_evicted |= bool(probe and probe())
        done += 1
    return {key: sides[key].timing for key in runs}
