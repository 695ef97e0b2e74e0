"""Checks two backends, then times them in paired rounds. docs/regressions.md has the method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import geometric_mean, median

from dnnbench.compare.statistics import Estimate, confirmed
from dnnbench.core.comparison import MEAN, Comparison
from dnnbench.core.result import Result
from dnnbench.runner.request import Item

SCREENING_ROUNDS, MOST_SCREENING_ROUNDS, CONFIRMING_ROUNDS = 6, 12, 20
# A screening median is itself uncertain, so this share of the threshold makes a suspect.
_SUSPICIOUS_SHARE = 0.75

Pair = tuple[Result, Result]
"""The base's result and the new side's."""
Round = Callable[[int, Sequence[Item]], Iterator[Pair]]
"""Runs problems in fresh processes. Round 0 checks them, and the others time them."""


@dataclass(eq=False)
class _Subject:
    """A problem, or without an item the batch's mean. Speed-ups go by the number of their round."""

    comparison: Comparison
    item: Item | None = None
    speedups: dict[int, float] = field(default_factory=dict)
    base_times: dict[int, float] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        return self.comparison.verdict == "untimed"

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(list(self.speedups.values()))


class Gate:
    def __init__(self, run_round: Round, threshold: float, say: Callable[[str], None]) -> None:
        self._run_round, self._threshold, self._say = run_round, threshold, say
        self._subjects: dict[int, _Subject] = {}
        self._mean = _Subject(Comparison(kind="mean", problem=MEAN, verdict="untimed", paired=True))
        self._confirmed: set[_Subject] = set()
        self._rounds = 0

    def check(self, items: Sequence[Item]) -> None:
        by_index = dict(items)
        for base, new in self._run_round(0, items):
            comparison = Comparison.of_statuses(base, new, paired=True)
            self._subjects[new.index] = _Subject(comparison, (new.index, by_index[new.index]))
            self._mean.comparison = replace(
                self._mean.comparison,
                isa=new.isa, threads=new.threads, base=base.backend, new=new.backend,
            )  # fmt: skip

    def _open(self) -> list[_Subject]:
        return [subject for subject in self._subjects.values() if subject.is_open]

    def _time(self, subjects: Sequence[_Subject]) -> None:
        """One round. The mean needs every problem."""
        self._rounds += 1
        wanted = self._open() if self._mean in subjects else subjects
        items = [each.item for each in wanted if each.item and each.is_open]
        speedups = []
        for base, new in self._run_round(self._rounds, items) if items else ():
            subject = self._subjects[new.index]
            if new.speedup and base.time_median_ms:
                subject.speedups[self._rounds] = new.speedup
                subject.base_times[self._rounds] = base.time_median_ms
                speedups.append(new.speedup)
            else:
                subject.comparison = _stopped(base, new)
        if speedups and self._mean in subjects:
            self._mean.speedups[self._rounds] = geometric_mean(speedups)

    def _measured(self) -> list[_Subject]:
        return [each for each in (*self._open(), self._mean) if each.speedups]

    def _is_suspect(self, subject: _Subject) -> bool:
        estimate = subject.estimate
        is_far = estimate.is_beyond(self._threshold * _SUSPICIOUS_SHARE)
        return is_far and not estimate.is_within(self._threshold)

    def time(self) -> None:
        self._say(f"screening {len(self._open())} problems in {SCREENING_ROUNDS} rounds")
        for _ in range(SCREENING_ROUNDS):
            self._time([self._mean])
        unsettled = [s for s in self._measured() if not s.estimate.is_within(self._threshold)]
        if unsettled:
            self._say(f"screening {len(unsettled)} unsettled ones further")
            for _ in range(MOST_SCREENING_ROUNDS - SCREENING_ROUNDS):
                self._time(unsettled)
        self._confirm([subject for subject in self._measured() if self._is_suspect(subject)])

    def _confirm(self, suspects: Sequence[_Subject]) -> None:
        """Only new rounds count, since a suspect was picked for how its first ones came out."""
        if not suspects:
            return
        self._say(f"confirming {len(suspects)} suspects in {CONFIRMING_ROUNDS} new rounds")
        screened = self._rounds
        for _ in range(CONFIRMING_ROUNDS):
            self._time(suspects)
        for subject in suspects:
            subject.speedups = {n: ratio for n, ratio in subject.speedups.items() if n > screened}
        fresh = {s: list(s.speedups.values()) for s in suspects if s.is_open and s.speedups}
        self._confirmed = confirmed(fresh)

    def _judged(self, subject: _Subject) -> Comparison:
        if not subject.is_open or not subject.speedups:
            return subject.comparison
        estimate = subject.estimate
        verdict = estimate.verdict(self._threshold, subject in self._confirmed)
        # Medians of the two sides may come from different rounds, and then contradict the ratio.
        base_ms = median(subject.base_times[n] for n in subject.speedups) if subject.item else None
        new_ms = base_ms and base_ms / estimate.speedup
        return replace(
            subject.comparison, verdict=verdict, regressed=verdict == "slower",
            speedup=estimate.speedup, speedup_low=estimate.low, speedup_high=estimate.high,
            rounds=len(subject.speedups), base_ms=base_ms, new_ms=new_ms,
        )  # fmt: skip

    def comparisons(self) -> list[Comparison]:
        """Also good after an interruption, which leaves suspects inconclusive."""
        subjects = [self._subjects[index] for index in sorted(self._subjects)]
        return [self._judged(each) for each in subjects + [self._mean] * bool(self._mean.speedups)]


def _stopped(base: Result, new: Result) -> Comparison:
    """For a problem that passed its check but could not be timed. It was not `fixed` then."""
    comparison = Comparison.of_statuses(base, new, paired=True)
    is_undecided = comparison.verdict in ("untimed", "fixed", "added")
    return replace(comparison, verdict="inconclusive") if is_undecided else comparison
