"""The table for people. Its columns have fixed widths, so each row is printed as it comes."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

from dnnbench.core.result import FAILURES, Result
from dnnbench.report.cells import EFFECTIVE_NOTE, Figures, label, printable
from dnnbench.report.totals import Tally, Total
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
    return (
        "green"
        if (result.speedup_low or 0) > 1
        else "red"
        if (result.speedup_high or 2) < 1
        else ""
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


class TableWriter(Writer):
    """In colour on a `console`, and otherwise as plain text."""

    def __init__(self, stream: TextIO, console: "Console | None", is_timed: bool) -> None:
        super().__init__(stream)
        self._console, self._is_timed = console, is_timed
        self._line_width = min(max(console.width if console else 0, _NARROWEST), _WIDEST)
        figures = sum(_FIGURE_WIDTHS) + len(_FIGURE_WIDTHS) if is_timed else 0
        room = self._line_width - figures - _STATUS_WIDTH - 2
        self._label_width = room // 2 if is_timed else room * 3 // 5
        self._kernel_width = room - self._label_width
        self._target: tuple[str, int] | None = None
        self._unit: str | None = None
        self._totals: list[tuple[str, Total]] = []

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
        if len(kernel) > self._kernel_width:
            kernel = kernel[: self._kernel_width - 2] + ".."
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

    def _open_section(self, results: Sequence[Result]) -> None:
        first = results[0]
        if (first.isa, first.threads) != self._target:
            if self._target:
                self._close_section()
                self._print()
            self._target, self._unit = (first.isa, first.threads), None
            self._totals = [(each.backend.partition(":")[0], Total()) for each in results]
            threads = f"{first.threads} thread{'s' * (first.threads > 1)}"
            sides = " against ".join(name for name, _ in self._totals)
            self._print((f"{sides} on {first.cpu}: {first.isa}, {threads}", "bold"))
        if self._unit is None or (self._is_timed and first.unit != self._unit):
            if self._unit:
                self._print()
            self._unit = first.unit
            self._row(("layer", "bold"), ("status", "bold"), "kernel", Figures.headings(first.unit))
            self._rule()

    def write(self, entry: Entry, results: Sequence[Result]) -> None:
        self._open_section(results)
        for position, (result, (backend, total)) in enumerate(
            zip(results, self._totals, strict=True)
        ):
            total.add(result)
            name = (f"  {backend}", "dim") if position else (label(entry, result), "")
            status = (_SHORT_STATUS.get(result.status, result.status), _status_style(result.status))
            kernel = (result.impl or "").replace(f":{result.isa}:", ":")
            self._row(name, status, kernel, Figures.of_result(result), _speedup_style(result))
            for line in textwrap.wrap(printable(result.reason or ""), self._line_width - 4):
                self._print((f"    {line}", status[1].removeprefix("bold ")))
            if result.status in FAILURES:
                self._print((f"    {printable(result.repro)}", ""))

    def _close_section(self) -> None:
        timed = [(name, total) for name, total in self._totals if total.problems]
        if timed:
            self._rule()
        for name, total in timed:
            title = "total" if len(self._totals) == 1 else f"total, {name}"
            layers = "weighted by count"
            self._row((title, "bold"), ("", ""), layers, Figures.of_total(total))
        for name, total in timed:
            if total.mean_speedup and total.problems > 1:
                self._print((f"geometric mean speedup of {name}: {total.mean_speedup:.2f}x", ""))
        if any(total.effective for _, total in timed):
            self._print((EFFECTIVE_NOTE, "dim"))

    def finish(self, tally: Tally) -> None:
        self._close_section()
        self._print((tally.summary(), "bold red" if tally.exit_code == 1 else "bold"))
