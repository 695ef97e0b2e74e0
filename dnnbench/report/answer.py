"""What a run comes to: where the time goes, and which backend runs each layer best."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dnnbench.core.result import Result
from dnnbench.report.cells import printable, short_commit, tail_of, three_digits
from dnnbench.report.totals import Totals, is_unfair
from dnnbench.sets.coverage import percent

_MOST_LAYERS, _MOST_IN_A_SENTENCE, _LONGEST_NAME = 10, 3, 40


def weighted_ms(result: Result) -> float:
    return result.count * (result.time_median_ms or 0)


def ms_above_roof(result: Result) -> float:
    """What it would save by running at its roof."""
    share = result.roof_share
    return 0 if share is None else weighted_ms(result) * max(0, 1 - share)


def best_side(results: Sequence[Result]) -> int | None:
    """In a tie the later one, since the last is the baseline."""
    timed = [side for side, each in enumerate(results) if each.time_median_ms is not None]
    return min(reversed(timed), key=lambda side: weighted_ms(results[side]), default=None)


@dataclass(frozen=True, order=True)
class SlowLayer:
    above_roof_ms: float
    name: str
    result: Result = field(compare=False)


@dataclass
class _Side:
    """Over the layers that this backend timed. `best_ms` is their time on the best backend of
    each, and `doubtful_wins` counts those where the paired calls do not confirm that one."""

    layers: int = 0
    own_ms: float = 0
    best_ms: float = 0
    above_roof_ms: float = 0
    logged_ms: float = 0
    own_ms_where_logged: float = 0
    doubtful_wins: int = 0
    wins: Counter[int] = field(default_factory=Counter)
    slowest: list[SlowLayer] = field(default_factory=list)
    version: str = ""

    def add(self, name: str, own: Result, winner: int, best: Result) -> None:
        self.layers += 1
        self.own_ms += weighted_ms(own)
        self.best_ms += weighted_ms(best)
        self.wins[winner] += 1
        self.doubtful_wins += best.speedup is not None and (best.speedup_low or best.speedup) <= 1
        if own.logged_ms:
            self.logged_ms += own.count * own.logged_ms
            self.own_ms_where_logged += weighted_ms(own)
        if above := ms_above_roof(own):
            self.above_roof_ms += above
            push = heapq.heappush if len(self.slowest) < _MOST_LAYERS else heapq.heappushpop
            push(self.slowest, SlowLayer(above, name, own))
        commit = f"at {short_commit(own.commit)}" if own.commit else None
        self.version = " ".join(filter(None, (own.backend_version, commit)))


class Answer:
    """For the backends on one target. It keeps no more than a few results, however many come.

    The subject is the last backend that timed anything: the baseline, which others must beat.
    """

    def __init__(self, backends: Sequence[str]) -> None:
        self.backends, self.totals = backends, Totals(backends)
        self._sides = [_Side() for _ in backends]
        self._coverages: dict[tuple[float | None, str | None], None] = {}
        self._problems = 0

    def add(self, name: str, results: Sequence[Result]) -> None:
        self._problems += not is_unfair(results)
        self.totals.add(results)
        self._coverages[results[0].coverage, results[0].left_out] = None
        if not is_unfair(results) and (winner := best_side(results)) is not None:
            for side, each in zip(self._sides, results, strict=True):
                if each.time_median_ms is not None:
                    side.add(name, each, winner, results[winner])

    @property
    def subject(self) -> int:
        return max((n for n, side in enumerate(self._sides) if side.layers), default=0)

    @property
    def timed_layers(self) -> int:
        return max(side.layers for side in self._sides)

    def slowest(self) -> list[SlowLayer]:
        return sorted(self._sides[self.subject].slowest, reverse=True)

    def ranking(self) -> str | None:
        ranked = sorted(self.totals.common(), key=lambda pair: pair[1].milliseconds)
        if not ranked:
            return None
        (first, best), *others = ranked
        if not others:
            return f"{first} takes {three_digits(best.milliseconds)} ms in all."
        rest = (f"{three_digits(total.milliseconds)} on {name}" for name, total in others)
        own = three_digits(best.milliseconds)
        return f"{first} is fastest in all: {own} ms, against {' and '.join(rest)}."

    def headroom(self, names_layers: bool) -> str | None:
        side = self._sides[self.subject]
        if not side.slowest:
            return None
        text = (
            f"{self.backends[self.subject]} spends {three_digits(side.above_roof_ms)} of its "
            f"{three_digits(side.own_ms)} ms above the roof"
        )
        named = (
            f"{tail_of(each.name, _LONGEST_NAME)} ({three_digits(each.above_roof_ms)})"
            for each in self.slowest()[:_MOST_IN_A_SENTENCE]
        )
        return f"{text}, most of all in {', '.join(named)}." if names_layers else f"{text}."

    def choice(self) -> str | None:
        side, subject = self._sides[self.subject], self.backends[self.subject]
        if sum(bool(each.layers) for each in self._sides) < 2:
            return None
        if set(side.wins) == {self.subject}:
            return f"{subject} is the best backend for each of its layers."
        wins = ", ".join(f"{self.backends[n]} for {count}" for n, count in side.wins.most_common())
        saved = side.own_ms - side.best_ms
        return (
            f"The best backend for each layer ({wins}) would take {three_digits(side.best_ms)} ms, "
            f"and save {three_digits(saved)} ms ({saved / side.own_ms:.0%}) on {subject} alone."
        ) + f" Wins within the noise: {side.doubtful_wins}." * bool(side.doubtful_wins)

    def logged(self) -> str | None:
        sides = zip(self.backends, self._sides, strict=True)
        parts = [
            f"{name} takes {three_digits(side.own_ms_where_logged)} ms for layers that took "
            f"{three_digits(side.logged_ms)} ms"
            for name, side in sides
            if side.logged_ms
        ]
        return f"Beside the log, {'; '.join(parts)}." if parts else None

    def uncovered(self) -> Iterator[str]:
        for share, left_out in self._coverages:
            if share is not None:
                yield f"The imported layers hold {percent(share)} of their source's time."
            if left_out:
                yield f"Left out: {printable(left_out)}."
        for name, side in zip(self.backends, self._sides, strict=True):
            if self.timed_layers and (untimed := self._problems - side.layers):
                yield f"{name} has no time for {untimed} of the {self._problems} layers."

    def versions(self) -> str | None:
        sides = zip(self.backends, self._sides, strict=True)
        known = [f"{name} {side.version}" for name, side in sides if side.version]
        return printable(f"Versions: {', '.join(known)}.") if known else None

    def in_brief(self) -> list[str]:
        """To follow a table's totals. One layer is its own summary."""
        if self.timed_layers < 2:
            return list(self.uncovered()) if any(map(any, self._coverages)) else []
        sentences = (
            self.headroom(names_layers=True), self.choice(), self.logged(), *self.uncovered(),
            self.versions(),
        )  # fmt: skip
        return list(filter(None, sentences))
