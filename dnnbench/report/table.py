"""The table for people. Its columns have fixed widths, so each row is printed as it comes."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

from dnnbench.core.result import FAILURES, WHOLE_MODEL, Result, is_like_inside
from dnnbench.report.cells import (
    Figures,
    backend_labels,
    detail_lines,
    kernel_of,
    printable,
    target_text,
)
from dnnbench.report.explain import explanation
from dnnbench.report.model_summary import is_of_a_model
from dnnbench.report.readable import Line, ReadableWriter, Section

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


class TableWriter(ReadableWriter):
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
        self._section: Section | None = None
        self._unit: str | None = None
        self._remarks: set[str] = set()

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
            widths = zip(figures, _FIGURE_WIDTHS, strict=True)
            cells += [(f" {figure:>{width}}", style) for figure, width in widths]
            cells[-1] = (cells[-1][0], ratio_style or style)
        self._print(*cells)

    def _rule(self) -> None:
        is_unicode = self._console and self._console.encoding.startswith("utf")
        dash = "\N{BOX DRAWINGS LIGHT HORIZONTAL}" if is_unicode else "-"
        self._print((dash * self._line_width, "dim"))

    def _section_title(self, section: Section) -> None:
        sides = " against ".join(section.backends)
        machine = f"on {target_text(section.cpu, section.isa, section.threads)}"
        gap = " " if _width(f"{sides} {machine}") <= self._line_width else "\n"
        self._print((f"{sides}{gap}{machine}", "bold"))

    def _remark_once(self, remark: str) -> None:
        if remark not in self._remarks:
            self._remarks.add(remark)
            self._print((printable(remark), "dim"))

    def _headings(self, first: Result) -> None:
        # Untimed, only a whole model's columns differ.
        shows_unit = self._is_timed or "ms" in (first.unit, self._unit)
        if self._unit and (first.unit == self._unit or not shows_unit):
            return
        if self._unit:
            self._print()
        self._unit = first.unit
        what, how = ("model", "precision") if first.driver == WHOLE_MODEL else ("layer", "kernel")
        self._row((what, "bold"), ("status", "bold"), how, Figures.headings(first))
        self._rule()

    def _result_row(self, name: Cell, line: Line) -> None:
        result, style = line.result, _status_style(line.result.status)
        status = _SHORT_STATUS.get(result.status, result.status)
        kernel = kernel_of(result).replace(f":{result.isa}:", ":")
        self._row(name, (status, style), kernel, line.figures, _speedup_style(result))

    def _details(self, result: Result, remark: str) -> None:
        for text in textwrap.wrap(printable(remark), self._line_width - 4):
            self._print((f"    {text}", _status_style(result.status).removeprefix("bold ")))
        for text in detail_lines(result):
            self._print((text, ""))
        if result.status in FAILURES:
            self._print((f"    {printable(result.repro)}", ""))
        for text in explanation(result, self._line_width) if self.explains else ():
            self._print((text, "dim"))

    def _inside_row(self, line: Line) -> None:
        style = "yellow" if is_like_inside(line.result) is False else "dim"
        width = self._label_width + _STATUS_WIDTH + self._kernel_width + 2
        text = f"    inside: {line.remark}"
        self._print((f"{text:<{width}} {line.figures.time:>{_FIGURE_WIDTHS[0]}}", style))

    def _backend_names(self, results: Sequence[Result]) -> list[str]:
        return backend_labels([each.backend for each in results])

    def _write_lines(self, section: Section, lines: Sequence[Line]) -> None:
        if section != self._section:
            if self._section:
                self._print()
            self._section, self._unit = section, None
            self._section_title(section)
        for line in (line for line in lines if line.kind == "result"):
            if line.result.device:
                self._remark_once(f"device: {line.result.device}")
            if line.result.backend_isa not in (None, section.isa):
                self._remark_once(f"{line.backend} uses {line.result.backend_isa}")
        self._headings(lines[0].result)
        # The first backend shares its row with the layer's name, except in a model.
        if is_of_a_model(lines[0].result):
            self._print((lines[0].layer, ""))
        for line in lines:
            if line is lines[0] and not is_of_a_model(line.result):
                self._result_row((line.layer, ""), line)
            elif line.kind == "result":
                self._result_row((f"  {line.backend}", "dim"), line)
            elif line.kind == "inside":
                self._inside_row(line)
            elif line.kind == "details":
                self._details(line.result, line.remark)
            elif self._is_timed:
                self._row(("  logged", "dim"), ("", ""), "", line.figures)

    def _write_totals(self, section: Section, totals: Sequence[tuple[str, Figures]]) -> None:
        self._rule()
        if len(self._answers) > 1:
            self._section_title(section)
        for name, figures in totals:
            heading = "total" if len(section.backends) == 1 else f"total, {name}"
            self._row((heading, "bold"), ("", ""), "weighted by count", figures)

    def _write_title(self, title: str) -> None:
        self._rule()
        self._print((title, "bold"))

    def _write_sentence(self, sentence: str, style: str = "") -> None:
        """Styled ones, such as the counts that end a run, stay on one line."""
        wrapped = textwrap.wrap(sentence, self._line_width, subsequent_indent="  ")
        for text in [sentence] if style else wrapped:
            self._print((text, style))
