"""The text of the columns that people read, for the terminal and for Markdown."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dnnbench.core.result import WHOLE_MODEL, Result, is_like_inside, is_reference
from dnnbench.report.totals import Total
from dnnbench.sets.entry import Entry

_REFERENCE_NOTE = "a reference kernel, which is no measure of the library's speed"
_LONGEST_NODE = 32


def printable(text: str) -> str:
    """A name may hold anything, but must not steer the terminal or break a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def layer_kind(result: Result) -> str:
    """What it computes and on which shape, which a node's name does not tell."""
    *options, descriptor = result.problem.split()
    given = dict(word[2:].partition("=")[::2] for word in options)
    types = result.dt if set((result.dt or "").split(":")) - {"f32"} else None
    words = [result.driver, given.get("alg", "").lower(), types, descriptor]
    fused = [term.partition(":")[0] for term in given.get("attr-post-ops", "").split("+") if term]
    return printable(" +".join([" ".join(filter(None, words)), *fused]))


def _occurrences(result: Result) -> str:
    return f" x{result.count}" if result.count != 1 else ""


def layer_title(result: Result) -> str:
    node = tail_of(result.name, _LONGEST_NODE)
    return printable(f"{layer_kind(result)}{_occurrences(result)} ({node})")


def label(entry: Entry | None, result: Result) -> str:
    """Stored results have no entry."""
    if not (result.model or result.name):
        return printable(result.problem)
    name = layer_title(result) if result.model else result.name + _occurrences(result)
    return printable(f"{name} {entry.variant if entry else ''}".rstrip())


def tail_of(name: str, limit: int) -> str:
    """The names of a model's layers differ at their ends."""
    return name if len(name) <= limit else f"...{name[3 - limit :]}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def target_text(cpu: str, isa: str, threads: int) -> str:
    return printable(f"{cpu}: {isa}, {counted(threads, 'thread')}")


def short_commit(commit: str) -> str:
    return re.sub(r"^([0-9a-f]{7})[0-9a-f]+", r"\1", commit)


def versions_text(results: Iterable[tuple[str, Result]]) -> str | None:
    """Takes each backend's name with one of its results."""
    known = []
    for name, each in results:
        commit = f"at {short_commit(each.commit)}" if each.commit else None
        if version := " ".join(filter(None, (each.backend_version, commit))):
            known.append(f"{name} {version}")
    return printable(f"Versions: {', '.join(known)}.") if known else None


def backend_labels(typed: Sequence[str]) -> list[str]:
    """For each the shortest that tells it apart: its kind, with its path's last part, or whole."""
    kinds = [name.partition(":")[0] for name in typed]
    short = [re.sub(r":.*/(?=.)", ":", name) for name in typed]
    return [
        printable(kind if kinds.count(kind) == 1 else brief if short.count(brief) == 1 else name)
        for kind, brief, name in zip(kinds, short, typed, strict=True)
    ]


def kernel_of(result: Result) -> str:
    """Of a whole run, the precision says more."""
    return printable((result.precision if result.driver == WHOLE_MODEL else result.impl) or "")


def inside_text(result: Result) -> str | None:
    """What a runtime's profile says of a layer."""
    if result.in_model_share is None:
        return result.fused_into and printable(f"fused into {result.fused_into}")
    mark = ", unlike alone" * (is_like_inside(result) is False)
    return f"{result.in_model_share:.1%} of the model{mark}"


def remark_on(result: Result) -> str:
    return result.reason or _REFERENCE_NOTE * bool(result.time_median_ms and is_reference(result))


def detail_lines(result: Result) -> list[str]:
    return [f"    {printable(line)}" for line in (result.details or "").splitlines()]


def failure_lines(result: Result) -> list[str]:
    heading = printable(f"{result.status}: {result.reason}")
    return [heading, *detail_lines(result), f"  {printable(result.repro)}"]


def three_digits(value: float | None) -> str:
    if not value:
        return "" if value is None else "0"
    return f"{value:.{min(5, max(0, 2 - math.floor(math.log10(value))))}f}"


def small_number(value: float | None) -> str:
    return "" if value is None else f"{value:.2g}" if not 0 < value < 0.001 else f"{value:.0e}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _ratio(speedup: float | None) -> str:
    return "" if speedup is None else f"{speedup:.2f}x" if speedup < 100 else f"{speedup:.0f}x"


def _rate(rate: float | None, is_effective: bool) -> str:
    return three_digits(rate) + ("*" if is_effective and rate is not None else "")


class Figures(NamedTuple):
    time: str
    spread: str = ""
    rate: str = ""
    roofline: str = ""
    speedup: str = ""

    @staticmethod
    def of_result(result: Result) -> "Figures":
        """In place of a rate, a whole model has its output error."""
        is_whole = result.driver == WHOLE_MODEL
        rate = _rate(result.median_rate, result.effective)
        return Figures(
            three_digits(result.time_median_ms),
            _percent(result.time_spread),
            small_number(result.output_error) if is_whole else rate,
            "" if is_whole else _percent(result.roof_share),
            _ratio(result.speedup),
        )

    @staticmethod
    def of_total(total: Total) -> "Figures":
        time, rate = three_digits(total.milliseconds), _rate(total.rate, total.effective)
        return Figures(time, "", rate, _percent(total.roof_share), _ratio(total.speedup))

    @staticmethod
    def headings(result: Result) -> "Figures":
        if result.driver == WHOLE_MODEL:
            return Figures("time ms", "spread", "error", "", "speedup")
        return Figures("time ms", "spread", result.unit, "roof", "speedup")
