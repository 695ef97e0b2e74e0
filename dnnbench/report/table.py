"""The table for people. Its columns have fixed widths, so each row is printed as it comes."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

from dnnbench.core.result import FAILURES, WHOLE_MODEL, Result, is_like_inside
from dnnbench.report.answer import Answer
from dnnbench.report.cells import (
    EFFECTIVE_NOTE,
    Figures,
    backend_labels,
    detail_lines,
    inside_text,
    kernel_of,
    label,
    printable,
    remark_on,
    three_digits,
)
from dnnbench.report.explain import explanation
from dnnbench.report.model_summary import ModelSummaries
from dnnbench.report.totals import Tally
from dnnbench.report.writers import Writer
from dnnbench.sets.entry import Entry

if TYPE_CHECKING:
    from rich.console import Console

_NARROWEST, _WIDEST = 80, 120
_STATUS_WIDTH = 7
_FIGURE_WIDTHS = (7, 6, 6, 4, 7)
_SHORT_STATUS = {"INVALID_ARGUMENTS": "INVALID", "INITIALIZED": "READY", "EXECUTED": "RAN"}
Cell = tuple[str, str]
"""Text and its rich style."""


def _status_style(status: str) -> str:
    return "bold red" if status in FAILURES else "yellow" if status == "SKIPPED" else "green"


def _speedup_style(result: Result) -> str:
    """Colour only where the interval leaves no doubt."""
    if (result.speedup_low or 0) > 1:
        return "green"
    return "red" if (result.speedup_high or 2) < 1 else ""


def _abridged(kernel: str, width: int) -> str:
    """Drops fields from the end of a kernel's name, but keeps a suffix such as +reorder."""
    name, plus, suffix = kernel.partition("+")
    while len(name + plus + suffix) > width and ":" in name:
        name = name.rpartition(":")[0]
    whole = name + plus + suffix
    return whole if len(whole) <= width else whole[: width - 2] + ".."


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


class TableWriter(Writer):
    """In colour on a `console`, and otherwise as plain text."""

    shows_failures = True

    def __init__(
        self, stream: TextIO, console: "Console | None", is_timed: bool, explains: bool
    ) -> None:
        super().__init__(stream)
        self.explains = explains
        self._console, self._is_timed = console, is_timed
        self._line_width = min(max(console.width if console else 0, _NARROWEST), _WIDEST)
        figures = sum(_FIGURE_WIDTHS) + len(_FIGURE_WIDTHS) if is_timed else 0
        room = self._line_width - figures - _STATUS_WIDTH - 2
        self._label_width = room // 2 if is_timed else room * 3 // 5
        self._kernel_width = room - self._label_width
        self._title: str | None = None
        self._unit: str | None = None
        self._remarks: set[str] = set()
        # By section, so that times from different CPUs are never pooled.
        self._answers: dict[str, Answer] = {}
        self._models = ModelSummaries()

    def _print(self, *cells: Cell) -> None:
        if self._console:
            from rich.text import Text

            line = Text.assemble(*cells)
            line.rstrip()
            self._console.print(line, soft_wrap=True)
        else:
            self.stream.write("".join(text for text, _ in cells).rstrip() + "\n")

    def _row(
        self, name: Cell, status: Cell, kernel: str, figures: Figures, ratio_style: str = ""
    ) -> None:
        text, style = name
        if _width(text) > self._label_width:
            self._print(name)
            text = ""
        kernel = _abridged(kernel, self._kernel_width)
        cells = [
            (text + " " * (self._label_width - _width(text) + 1), style),
            (f"{status[0]:<{_STATUS_WIDTH}} ", status[1]),
            (f"{kernel:<{self._kernel_width}}", style),
        ]
        if self._is_timed:
            widths = zip(figures.texts(), _FIGURE_WIDTHS, strict=True)
            cells += [(f" {figure:>{width}}", style) for figure, width in widths]
            cells[-1] = (cells[-1][0], ratio_style or style)
        self._print(*cells)

    def _rule(self) -> None:
        is_unicode = self._console and self._console.encoding.startswith("utf")
        self._print(
            (("\N{BOX DRAWINGS LIGHT HORIZONTAL}" if is_unicode else "-") * self._line_width, "dim")
        )

    def _shows(self, unit: str) -> bool:
        """Untimed, only a whole model's columns differ."""
        return self._is_timed or "ms" in (unit, self._unit)

    def _open_section(self, results: Sequence[Result], names: Sequence[str]) -> str:
        first = results[0]
        threads = f"{first.threads} thread{'s' * (first.threads > 1)}"
        sides = printable(" against ".join(names))
        machine = printable(f"on {first.cpu}: {first.isa}, {threads}")
        gap = " " if _width(f"{sides} {machine}") <= self._line_width else "\n"
        title = f"{sides}{gap}{machine}"
        if title != self._title:
            if self._title:
                self._print()
            self._title, self._unit = title, None
            self._print((title, "bold"))
        for name, each in zip(names, results, strict=True):
            is_other_isa = each.backend_isa not in (None, first.isa)
            remarks = [f"device: {each.device}"] * bool(each.device)
            remarks += [f"{name} uses {each.backend_isa}"] * is_other_isa
            for remark in (remark for remark in remarks if remark not in self._remarks):
                self._remarks.add(remark)
                self._print((printable(remark), "dim"))
        if self._unit is None or (first.unit != self._unit and self._shows(first.unit)):
            if self._unit:
                self._print()
            self._unit = first.unit
            what, how = (
                ("model", "precision") if first.driver == WHOLE_MODEL else ("layer", "kernel")
            )
            self._row((what, "bold"), ("status", "bold"), how, Figures.headings(first))
            self._rule()
        return title

    def _inside_row(self, result: Result) -> None:
        if (text := inside_text(result)) and result.in_model_ms is None:
            self._print((f"    inside: {text}", "dim"))
        elif text:
            style = "yellow" if is_like_inside(result) is False else "dim"
            width = self._label_width + _STATUS_WIDTH + self._kernel_width + 2
            time = three_digits(result.in_model_ms)
            self._print((f"{f'    inside: {text}':<{width}} {time:>{_FIGURE_WIDTHS[0]}}", style))

    def recall(self, results: Sequence[Result]) -> None:
        self._models.add(results, backend_labels([each.backend for each in results]))

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        names = backend_labels([each.backend for each in results])
        title, first = self._open_section(results, names), results[0]
        if is_apart := self._models.add(results, names):
            self._print((label(entry, first), ""))
        else:
            self._answers.setdefault(title, Answer(names)).add(label(entry, first), results)
        for position, (result, backend) in enumerate(zip(results, names, strict=True)):
            name = (f"  {backend}", "dim") if position or is_apart else (label(entry, result), "")
            status = (_SHORT_STATUS.get(result.status, result.status), _status_style(result.status))
            kernel = kernel_of(result).replace(f":{result.isa}:", ":")
            self._row(name, status, kernel, Figures.of_result(result), _speedup_style(result))
            self._inside_row(result)
            for line in textwrap.wrap(printable(remark_on(result)), self._line_width - 4):
                self._print((f"    {line}", status[1].removeprefix("bold ")))
            for line in detail_lines(result):
                self._print((line, ""))
            if result.status in FAILURES:
                self._print((f"    {printable(result.repro)}", ""))
            for line in explanation(result, self._line_width) if self.explains else ():
                self._print((line, "dim"))
        if results[0].logged_ms and self._is_timed:
            self._row(("  logged", "dim"), ("", ""), "", Figures.of_time(first.logged_ms))

    def _print_answer(self, title: str, answer: Answer) -> None:
        totals = answer.totals
        timed = totals.common()
        if timed:
            self._rule()
        if timed and len(self._answers) > 1:
            self._print((title, "bold"))
        for name, total in timed:
            heading = "total" if len(totals.backends) == 1 else f"total, {name}"
            self._row((heading, "bold"), ("", ""), "weighted by count", Figures.of_total(total))
        for name, total in timed:
            if total.mean_speedup and total.problems > 1:
                self._print((f"geometric mean speedup of {name}: {total.mean_speedup:.2f}x", ""))
        if note := totals.note():
            self._print((note, "yellow"))
        if any(total.effective for _, total in timed):
            self._print((EFFECTIVE_NOTE, "dim"))
        self._print_sentences(answer.in_brief())

    def _print_sentences(self, sentences: Sequence[str]) -> None:
        for sentence in sentences:
            for line in textwrap.wrap(sentence, self._line_width, subsequent_indent="  "):
                self._print((line, ""))

    def finish(self, tally: Tally) -> None:
        for title, answer in self._answers.items():
            self._print_answer(title, answer)
        for summary in self._models:
            self._rule()
            self._print((summary.title(), "bold"))
            self._print_sentences(summary.in_brief())
        self._print((tally.summary(), "bold red" if tally.exit_code == 1 else "bold"))
