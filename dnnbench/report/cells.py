"""The text of the columns that people read, for the terminal and for Markdown."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dnnbench.core.result import Result
from dnnbench.report.totals import Total
from dnnbench.sets.entry import Entry

EFFECTIVE_NOTE = "* effective: Winograd does fewer operations than are counted"


def printable(text: str) -> str:
    """A name may hold anything, but must not steer the terminal or break a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def label(entry: Entry | None, result: Result) -> str:
    """Stored results have no entry."""
    if not result.name:
        return printable(result.problem)
    count = f" x{result.count}" if result.count != 1 else ""
    return printable(f"{result.name}{count} {entry.variant if entry else ''}".rstrip())


def tail_of(name: str, limit: int) -> str:
    """The names of a model's layers differ at their ends."""
    return name if len(name) <= limit else f"...{name[3 - limit :]}"


def short_commit(commit: str) -> str:
    return re.sub(r"^([0-9a-f]{7})[0-9a-f]+", r"\1", commit)


def backend_labels(typed: Sequence[str]) -> list[str]:
    """For each the shortest that tells it apart: its kind, with its path's last part, or whole."""
    kinds = [name.partition(":")[0] for name in typed]
    short = [re.sub(r":.*/(?=.)", ":", name) for name in typed]
    return [
        printable(kind if kinds.count(kind) == 1 else brief if short.count(brief) == 1 else name)
        for kind, brief, name in zip(kinds, short, typed, strict=True)
    ]


def detail_lines(result: Result) -> list[str]:
    return [f"    {printable(line)}" for line in (result.details or "").splitlines()]


def failure_lines(result: Result) -> list[str]:
    heading = printable(f"{result.status}: {result.reason}")
    return [heading, *detail_lines(result), f"  {printable(result.repro)}"]


def three_digits(value: float | None) -> str:
    if not value:
        return "" if value is None else "0"
    return f"{value:.{min(5, max(0, 2 - math.floor(math.log10(value))))}f}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _ratio(speedup: float | None) -> str:
    return "" if speedup is None else f"{speedup:.2f}x" if speedup < 100 else f"{speedup:.0f}x"


@dataclass(frozen=True)
class Figures:
    time: str
    spread: str
    rate: str
    roofline: str
    speedup: str

    @staticmethod
    def of_result(result: Result) -> "Figures":
        rate = three_digits(result.gbps if result.unit == "GB/s" else result.gflops)
        return Figures(
            three_digits(result.time_min_ms),
            _percent(result.time_spread),
            rate + "*" * bool(rate and result.effective),
            _percent(result.roofline_fraction),
            _ratio(result.speedup),
        )

    @staticmethod
    def of_total(total: Total) -> "Figures":
        rate = three_digits(total.rate)
        return Figures(
            three_digits(total.milliseconds),
            "",
            rate + "*" * bool(rate and total.effective),
            _percent(total.roofline_fraction),
            _ratio(total.speedup),
        )

    @staticmethod
    def of_log(result: Result) -> "Figures":
        return Figures(three_digits(result.logged_ms), "", "", "", "")

    @staticmethod
    def headings(unit: str) -> "Figures":
        return Figures("time ms", "spread", unit, "roof", "speedup")

    def texts(self) -> list[str]:
        return list(vars(self).values())
