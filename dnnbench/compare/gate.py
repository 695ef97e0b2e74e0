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
class _Case:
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
        self._cases: dict[int, _Case] = {}
        self._mean = _Case(Comparison(kind="mean", problem=MEAN, verdict="untimed", paired=True))
        self._confirmed: set[_Case] = set()
        self._rounds = 0

    def check(self, items: Sequence[Item]) -> None:
        by_index = dict(items)
        for base, new in self._run_round(0, items):
            comparison = Comparison.of_statuses(base, new, paired=True)
            self._cases[new.index] = _Case(comparison, (new.index, by_index[new.index]))
            self._mean.comparison = replace(
                self._mean.comparison,
                isa=new.isa, threads=new.threads, base=base.backend, new=new.backend,
            )  # fmt: skip

    def _open(self) -> list[_Case]:
        return [case for case in self._cases.values() if case.is_open]

    def _time(self, cases: Sequence[_Case]) -> None:
        """One round. The mean needs every problem."""
        self._rounds += 1
        wanted = self._open() if self._mean in cases else cases
        items = [each.item for each in wanted if each.item and each.is_open]
        speedups = []
        for base, new in self._run_round(self._rounds, items) if items else ():
            case = self._cases[new.index]
            if new.speedup and base.time_median_ms:
                case.speedups[self._rounds] = new.speedup
                case.base_times[self._rounds] = base.time_median_ms
                speedups.append(new.speedup)
            else:
                case.comparison = _stopped(base, new)
        if speedups and self._mean in cases:
            self._mean.speedups[self._rounds] = geometric_mean(speedups)

    def _measured(self) -> list[_Case]:
        return [each for each in (*self._open(), self._mean) if each.speedups]

    def _is_suspect(self, case: _Case) -> bool:
        estimate = case.estimate
        is_far = estimate.is_beyond(self._threshold * _SUSPICIOUS_SHARE)
        return is_far and not estimate.is_within(self._threshold)

    def time(self) -> None:
        self._say(f"screening {len(self._open())} problems in {SCREENING_ROUNDS} rounds")
        for _ in range(SCREENING_ROUNDS):
            self._time([self._mean])
        undecided = [s for s in self._measured() if not s.estimate.is_within(self._threshold)]
        if undecided:
            self._say(f"screening {len(undecided)} undecided ones further")
            for _ in range(MOST_SCREENING_ROUNDS - SCREENING_ROUNDS):
                self._time(undecided)
        self._confirm([case for case in self._measured() if self._is_suspect(case)])

    def _confirm(self, suspects: Sequence[_Case]) -> None:
        """Only new rounds count, since a suspect was picked for how its first ones came out."""
        if not suspects:
            return
        self._say(f"confirming {len(suspects)} suspects in {CONFIRMING_ROUNDS} new rounds")
        screened = self._rounds
        for _ in range(CONFIRMING_ROUNDS):
            self._time(suspects)
        for case in suspects:
            case.speedups = {n: ratio for n, ratio in case.speedups.items() if n > screened}
        fresh = {s: list(s.speedups.values()) for s in suspects if s.is_open and s.speedups}
        self._confirmed = confirmed(fresh)

    def _judged(self, case: _Case) -> Comparison:
        if not case.is_open or not case.speedups:
            return case.comparison
        estimate = case.estimate
        verdict = estimate.verdict(self._threshold, case in self._confirmed)
        # Medians of the two sides may come from different rounds, and then contradict the ratio.
        base_ms = median(case.base_times[n] for n in case.speedups) if case.item else None
        new_ms = base_ms and base_ms / estimate.speedup
        return replace(
            case.comparison, verdict=verdict, regressed=verdict == "slower",
            speedup=estimate.speedup, speedup_low=estimate.low, speedup_high=estimate.high,
            rounds=len(case.speedups), base_ms=base_ms, new_ms=new_ms,
        )  # fmt: skip

    def comparisons(self) -> list[Comparison]:
        """Also good after an interruption, which leaves suspects inconclusive."""
        cases = [self._cases[index] for index in sorted(self._cases)]
        return [self._judged(each) for each in cases + [self._mean] * bool(self._mean.speedups)]


def _stopped(base: Result, new: Result) -> Comparison:
    """For a problem that passed its check but could not be timed. It was not `fixed` then."""
    comparison = Comparison.of_statuses(base, new, paired=True)
    is_undecided = comparison.verdict in ("untimed", "fixed", "added")
    return replace(comparison, verdict="inconclusive") if is_undecided else comparison
