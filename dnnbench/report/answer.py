"""What a run comes to: where the time goes, and which backend runs each layer best."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dnnbench.core.result import Result
from dnnbench.report.cells import printable, tail_of, three_digits, versions_text
from dnnbench.report.totals import Totals, is_unfair
from dnnbench.sets.coverage import percent

_MOST_LAYERS, _MOST_IN_A_SENTENCE, _LONGEST_NAME = 10, 3, 40


def best_side(results: Sequence[Result]) -> int | None:
    """In a tie the later one, since the last is the baseline."""
    timed = [side for side, each in enumerate(results) if each.time_median_ms is not None]
    return min(reversed(timed), key=lambda side: results[side].weighted_ms, default=None)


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
    latest: Result | None = None

    def add(self, name: str, own: Result, winner: int, best: Result) -> None:
        self.layers += 1
        self.own_ms += own.weighted_ms
        self.best_ms += best.weighted_ms
        self.wins[winner] += 1
        self.doubtful_wins += best.speedup is not None and (best.speedup_low or best.speedup) <= 1
        if own.logged_ms:
            self.logged_ms += own.count * own.logged_ms
            self.own_ms_where_logged += own.weighted_ms
        if own.roof_share is not None and (above := own.weighted_ms * (1 - own.roof_share)) > 0:
            self.above_roof_ms += above
            push = heapq.heappush if len(self.slowest) < _MOST_LAYERS else heapq.heappushpop
            push(self.slowest, SlowLayer(above, name, own))
        self.latest = own


class Answer:
    """For the backends on one target. It keeps no more than a few results, however many come.

    The baseline, which others must beat, is the last backend that timed anything.
    """

    def __init__(self, backends: Sequence[str]) -> None:
        self.backends, self.totals = backends, Totals(backends)
        self._sides = [_Side() for _ in backends]
        self._coverages: dict[tuple[float | None, str | None], None] = {}
        self._problems = 0

    def add(self, name: str, results: Sequence[Result]) -> None:
        self.totals.add(results)
        self._coverages[results[0].coverage, results[0].left_out] = None
        if is_unfair(results):
            return
        self._problems += 1
        if (winner := best_side(results)) is not None:
            for side, each in zip(self._sides, results, strict=True):
                if each.time_median_ms is not None:
                    side.add(name, each, winner, results[winner])

    @property
    def baseline(self) -> int:
        return max((n for n, side in enumerate(self._sides) if side.layers), default=0)

    @property
    def timed_layers(self) -> int:
        return max(side.layers for side in self._sides)

    def slowest(self) -> list[SlowLayer]:
        return sorted(self._sides[self.baseline].slowest, reverse=True)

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
        side = self._sides[self.baseline]
        if not side.slowest:
            return None
        text = (
            f"{self.backends[self.baseline]} spends {three_digits(side.above_roof_ms)} of its "
            f"{three_digits(side.own_ms)} ms above the roof"
        )
        named = (
            f"{tail_of(each.name, _LONGEST_NAME)} ({three_digits(each.above_roof_ms)})"
            for each in self.slowest()[:_MOST_IN_A_SENTENCE]
        )
        return f"{text}, most of all in {', '.join(named)}." if names_layers else f"{text}."

    def choice(self) -> str | None:
        side, baseline = self._sides[self.baseline], self.backends[self.baseline]
        if sum(bool(each.layers) for each in self._sides) < 2:
            return None
        if set(side.wins) == {self.baseline}:
            return f"{baseline} is the best backend for each of its layers."
        wins = ", ".join(f"{self.backends[n]} for {count}" for n, count in side.wins.most_common())
        saved = side.own_ms - side.best_ms
        return (
            f"The best backend for each layer ({wins}) would take {three_digits(side.best_ms)} ms, "
            f"and save {three_digits(saved)} ms ({saved / side.own_ms:.0%}) on {baseline} alone."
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
        return versions_text((name, side.latest) for name, side in sides if side.latest)

    def in_brief(self) -> list[str]:
        """To follow a table's totals. One layer is its own summary."""
        if self.timed_layers < 2:
            return list(self.uncovered()) if any(map(any, self._coverages)) else []
        sentences = (
            self.headroom(names_layers=True), self.choice(), self.logged(), *self.uncovered(),
            self.versions(),
        )  # fmt: skip
        return list(filter(None, sentences))
