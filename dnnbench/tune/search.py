"""Tries one choice at a time against the planner's own plan, and keeps what is faster.

A winner is checked on each fill, and timed in two fresh processes, where the speed-up's 95%
interval must lie above 1.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from statistics import geometric_mean

from dnnbench.compare.rounds import Rounds
from dnnbench.core.host import Choices
from dnnbench.core.result import FAILURES, Result
from dnnbench.runner.request import Request, Sweep
from dnnbench.runner.session import Executor
from dnnbench.sets.entry import Entry

_LEAST_GAIN = 1.015
_CONFIRMING_ROUNDS = 2
# How much longer than a candidate's each of those is timed.
_CONFIRMING_FACTOR = 8
_STARTING_SECONDS = 0.4
Knobs = Mapping[str, Sequence[int]]


@dataclass
class Finding:
    """`choices` are empty unless they were confirmed. `reason` says why nothing could be tried.
    `refutes_stored` says that the stored plan is wrong, or surely slower than the planner's own."""

    choices: Choices = ()
    speedup: float = 1.0
    candidates: int = 0
    failures: list[tuple[Choices, Result]] = field(default_factory=list)
    reason: str | None = None
    refutes_stored: bool = False


def _neighbours(best: Callable[[], Choices], knobs: Knobs, stored: Choices) -> Iterator[Choices]:
    """The stored plan, then each knob's values on top of the best, until a pass finds nothing."""
    seen: set[Choices] = {(), stored}
    yield from [stored] * bool(stored)
    before = None
    while before != best():
        before = best()
        for name, values in knobs.items():
            for value in values:
                choices = tuple(sorted({**dict(best()), name: value}.items()))
                if choices not in seen:
                    seen.add(choices)
                    yield choices


@dataclass(frozen=True)
class Tuner:
    """The request's backends are the untuned side, then the tuned one."""

    request: Request
    sweep: Sweep
    open_executor: Callable[[Request], Executor]

    def _search(self, entry: Entry, knobs: Knobs, deadline: float) -> Finding:
        found, brief = Finding(), replace(self.request.settings, fills=("real",), challenges=False)
        with closing(self.open_executor(replace(self.request, settings=brief))) as executor:
            executor.begin(self.sweep)
            for choices in _neighbours(lambda: found.choices, knobs, entry.choices):
                started = time.monotonic()
                ((_, (base, tuned)),) = executor.run([(0, replace(entry, choices=choices))])
                if base.status != "PASSED":
                    has_failed = base.status in FAILURES
                    return Finding(failures=[((), base)] if has_failed else [], reason=base.reason)
                found.candidates += 1
                if tuned.status in FAILURES:
                    found.failures.append((choices, tuned))
                speedup = 1 / base.speedup if base.speedup else 0
                if speedup > found.speedup * _LEAST_GAIN:
                    # The luckiest of many timings looks better than it is, so a second one counts.
                    ((_, (again, _)),) = executor.run([(0, replace(entry, choices=choices))])
                    speedup = min(speedup, 1 / again.speedup) if again.speedup else 0
                if speedup > found.speedup * _LEAST_GAIN:
                    found.choices, found.speedup = choices, speedup
                if 2 * time.monotonic() - started > deadline:
                    break
        return found

    def _thoroughly(self, entry: Entry, choices: Choices) -> Iterator[Result]:
        """Checked on every fill, and then timed in fresh processes."""
        settings = self.request.settings
        thorough = replace(settings, max_ms=settings.max_ms * _CONFIRMING_FACTOR)
        rounds = Rounds(replace(self.request, settings=thorough), self.sweep, self.open_executor)
        for number in range(1 + _CONFIRMING_ROUNDS):
            ((_, tuned),) = rounds(number, [(0, replace(entry, choices=choices))])
            yield tuned

    def _confirmed(self, entry: Entry, found: Finding) -> Finding:
        """Each timing must show a gain beyond doubt."""
        speedups = []
        for number, tuned in enumerate(self._thoroughly(entry, found.choices)):
            if tuned.status in FAILURES:
                found.failures.append((found.choices, tuned))
            if tuned.status in FAILURES or (
                number and (tuned.speedup_low or tuned.speedup or 0) <= 1
            ):
                return replace(found, choices=(), speedup=1.0)
            speedups += [tuned.speedup] if tuned.speedup else []
        return replace(found, speedup=geometric_mean(speedups))

    def _is_refuted(self, entry: Entry) -> bool:
        for number, tuned in enumerate(self._thoroughly(entry, entry.choices)):
            if tuned.status in FAILURES:
                return True
            if number and (tuned.speedup_high or 1) >= 1:
                return False
        return True

    def tune(self, entry: Entry, knobs: Knobs, seconds: float) -> Finding:
        """The entry's choices are the stored plan."""
        timing = 2 * _CONFIRMING_ROUNDS * _CONFIRMING_FACTOR * self.request.settings.max_ms / 1000
        reserved = timing + (1 + _CONFIRMING_ROUNDS) * _STARTING_SECONDS
        found = self._search(entry, knobs, time.monotonic() + seconds - reserved)
        found = self._confirmed(entry, found) if found.choices else found
        if entry.choices and not found.choices and not found.reason:
            found.refutes_stored = self._is_refuted(entry)
        return found
