"""The verdict on one problem, or on the batch's mean. docs/reference.md describes each field."""

from dataclasses import dataclass
from typing import Literal

from dnnbench.core.result import FAILURES, Result

Verdict = Literal[
    "slower", "faster", "same", "inconclusive",
    "failing", "fixed", "broken", "added", "lost", "skipped", "untimed", "aborted",
]  # fmt: skip
MEAN, REST = "geometric mean", "the rest"


@dataclass(kw_only=True)
class Comparison:
    schema: int = 1
    kind: Literal["problem", "mean", "end"] = "problem"
    driver: str | None = None
    name: str = ""
    problem: str
    isa: str | None = None
    threads: int | None = None
    verdict: Verdict
    regressed: bool = False
    reason: str | None = None
    speedup: float | None = None
    speedup_low: float | None = None
    speedup_high: float | None = None
    paired: bool
    rounds: int = 0
    base: str | None = None
    new: str | None = None
    base_status: str | None = None
    new_status: str | None = None
    base_impl: str | None = None
    new_impl: str | None = None
    base_ms: float | None = None
    new_ms: float | None = None
    repro: str | None = None

    @staticmethod
    def of_statuses(base: Result | None, new: Result | None, paired: bool) -> "Comparison":
        """Its verdict is `untimed` if both sides ran well, and only their times can decide."""
        either = new or base
        assert either is not None
        verdict = _verdict(base, new)
        reasons = (each.reason for each in (new, base) if each and each.reason)
        sides = {
            f"{side}{suffix}": getattr(result, field)
            for side, result in (("base", base), ("new", new))
            for suffix, field in (("", "backend"), ("_status", "status"), ("_impl", "impl"))
            if result
        }
        return Comparison(
            driver=either.driver, name=either.name, problem=either.problem, isa=either.isa,
            threads=either.threads, verdict=verdict, regressed=verdict == "failing",
            reason=next(reasons, None), paired=paired, repro=either.repro, **sides,
        )  # fmt: skip


def _verdict(base: Result | None, new: Result | None) -> Verdict:
    failed, fails = (bool(each and each.status in FAILURES) for each in (base, new))
    ran, runs = (bool(each and each.status != "SKIPPED") for each in (base, new))
    if fails:
        return "broken" if failed else "failing"
    if not runs:
        return "lost" if ran else "skipped"
    is_judged = bool(new and new.status == "PASSED")
    if failed:
        return "fixed" if is_judged else "inconclusive"
    return "untimed" if ran else "added"
