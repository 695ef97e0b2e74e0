"""Running totals over results, which are not kept."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from dnnbench.core.result import FAILURES, Result, is_reference


@dataclass
class Total:
    """One backend on one target. Times and work are weighted by each problem's count."""

    problems: int = 0
    milliseconds: float = 0
    at_roofline: float = 0
    with_roofline: float = 0
    ops: int = 0
    bytes: int = 0
    units: set[str] = field(default_factory=set)
    effective: bool = False
    _compared_own: float = 0
    _compared_baseline: float = 0
    _log_speedups: float = 0
    _speedups: int = 0

    def add(self, result: Result) -> None:
        if result.time_median_ms is None:
            return
        weighted = result.weighted_ms
        self.problems += 1
        self.milliseconds += weighted
        self.at_roofline += weighted * (result.roof_share or 0)
        self.with_roofline += weighted * (result.roof_share is not None)
        self.ops += result.count * result.ops
        self.bytes += result.count * result.bytes
        self.units.add(result.unit)
        self.effective |= result.effective
        if result.speedup:
            self._compared_own += weighted
            self._compared_baseline += weighted * result.speedup
            self._log_speedups += math.log(result.speedup)
            self._speedups += 1

    @property
    def rate(self) -> float | None:
        """In the problems' unit, if they share one."""
        if len(self.units) != 1 or not self.milliseconds:
            return None
        return (self.bytes if self.units == {"GB/s"} else self.ops) / self.milliseconds / 1e6

    @property
    def roof_share(self) -> float | None:
        """Of the problems that have a roof."""
        return self.at_roofline / self.with_roofline if self.with_roofline else None

    @property
    def speedup(self) -> float | None:
        return self._compared_baseline / self._compared_own if self._compared_own else None

    @property
    def mean_speedup(self) -> float | None:
        """The geometric mean, with every problem counted once."""
        return math.exp(self._log_speedups / self._speedups) if self._speedups else None


def is_unfair(results: Sequence[Result]) -> bool:
    return len(results) > 1 and any(each.time_median_ms and is_reference(each) for each in results)


class Totals:
    """The backends on one target. Their totals cover the same problems: those that every backend
    timed, ignoring a backend that timed none."""

    def __init__(self, backends: Sequence[str]) -> None:
        self.backends, self._problems, self._references = backends, 0, 0
        self._by_timed_sides: dict[frozenset[int], list[Total]] = {}

    def add(self, results: Sequence[Result]) -> None:
        if is_unfair(results):
            self._references += 1
        elif timed := frozenset(
            n for n, each in enumerate(results) if each.time_median_ms is not None
        ):
            self._problems += 1
            totals = self._by_timed_sides.setdefault(timed, [Total() for _ in results])
            for total, result in zip(totals, results, strict=True):
                total.add(result)

    def common(self) -> list[tuple[str, Total]]:
        sides = frozenset[int]().union(*self._by_timed_sides)
        totals = self._by_timed_sides.get(sides)
        return [(self.backends[side], totals[side]) for side in sorted(sides)] if totals else []

    def note(self) -> str | None:
        shared = next((total.problems for _, total in self.common()), 0)
        common = f"totals cover the {shared} of {self._problems} problems that every backend timed"
        references = f"totals and means leave out {self._references} where oneDNN ran a ref kernel"
        notes = [common] * (shared != self._problems) + [references] * bool(self._references)
        return "; ".join(notes) or None


class Tally(Counter[str]):
    """Results by status."""

    @property
    def exit_code(self) -> int:
        if any(self[status] for status in FAILURES):
            return 1
        return 0 if self.total() > self["SKIPPED"] else 3

    def summary(self) -> str:
        parts = (f"{count} {status.lower().replace('_', ' ')}" for status, count in self.items())
        return ", ".join(parts) or "no problems"
