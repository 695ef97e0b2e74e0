"""A report as one HTML page, which needs no other file and no network."""

import heapq
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import TextIO

from dnnbench.core.result import FAILURES, WHOLE_MODEL, Result
from dnnbench.report.answer import weighted_ms
from dnnbench.report.cells import Figures, remark_on
from dnnbench.report.page.markup import (
    MOST_ROWS,
    cell,
    headings,
    number,
    paragraphs,
    row,
    table,
    text,
)
from dnnbench.report.page.opening import opening
from dnnbench.report.plots import drawn, plots_of
from dnnbench.report.plots.common import Plot
from dnnbench.report.series import Row, rows_of
from dnnbench.report.totals import Tally
from dnnbench.report.writers import Writer
from dnnbench.sets.entry import Entry

_MACHINE = {
    "CPU": "cpu", "device": "device", "ISA": "isa", "threads": "threads", "backend": "backend",
    "host": "host", "compiler": "compiler", "dnnbench": "version", "started": "started",
    "label": "label",
}  # fmt: skip
_NO_PLOTS = "No result has a time, so there is nothing to plot."
_TEXTS = ("layer", "series", "status", "kernel", "bound", "unit")
_NUMBERS = ("count", "time ms", "spread", "rate", "roof", "speedup")


def _machines(rows: Sequence[Row]) -> str:
    """One line for each trait, with all the values that it has."""
    lines = []
    for heading, field in _MACHINE.items():
        values = dict.fromkeys(getattr(each.result, field) for each in rows)
        if listed := "; ".join(str(value) for value in values if value):
            lines.append(row([f'<th scope="row">{heading}</th>', cell(listed)]))
    return f'<table id="machine">{"".join(lines)}</table>'


def _result(own: Row, is_logged: bool) -> str:
    result, is_whole = own.result, own.result.driver == WHOLE_MODEL
    unit = "error" if is_whole else result.unit
    numbers = (
        result.count, result.time_median_ms, result.time_spread,
        own.rate, result.roof_share, result.speedup,
    )  # fmt: skip
    shown = (str(result.count), *Figures.of_result(result).texts())
    cells = [
        cell(own.layer, result.problem), cell(own.series), cell(result.status),
        cell(result.impl, " ".join(filter(None, (result.plan, result.passed_over, result.notes)))),
        cell(result.bound), cell(unit), *map(number, numbers, shown),
        *[number(result.logged_ms)] * is_logged, cell(remark_on(result)),
    ]  # fmt: skip
    return row(cells, "failed" * (result.status in FAILURES))


def _results(rows: Sequence[Row]) -> str:
    is_logged = any(each.result.logged_ms for each in rows)
    head = headings(_TEXTS, "text") + headings((*_NUMBERS, *["logged ms"] * is_logged), "number")
    body = (_result(each, is_logged) for each in rows)
    return table(head + headings(["reason"], "text"), body, 'id="results"')


def _section(plot: Plot) -> str:
    svg = drawn([plot], "svg", has_titles=False).decode()
    svg = svg[svg.index("<svg") :].replace(
        "<svg", f'<svg role="img" aria-label="{text(plot.title)}"', 1
    )
    return (
        f"<section><h2>{text(plot.title)}</h2>{paragraphs([plot.caption])}"
        f'<div class="scrolls">{svg}</div></section>'
    )


def _shown(rows: Sequence[Row]) -> list[Row]:
    """The failures and then the longest, in their own order."""

    def rank(number: int) -> tuple[bool, float]:
        return rows[number].result.status in FAILURES, weighted_ms(rows[number].result)

    return [rows[number] for number in sorted(heapq.nlargest(MOST_ROWS, range(len(rows)), rank))]


def render(rows: Sequence[Row]) -> str:
    shown = _shown(rows)
    sections = "\n".join(map(_section, plots_of(shown)))
    part = f"These and the plots are the failures and the longest: {len(shown):,} of {len(rows):,}."
    is_timed = any(each.result.time_median_ms for each in rows)
    return Template(Path(__file__).with_name("page.html").read_text()).substitute(
        summary=text(Tally(each.result.status for each in rows).summary()),
        answer=opening(rows),
        machines=_machines(rows),
        plots=sections or paragraphs([None if is_timed else _NO_PLOTS]),
        results=paragraphs([part] * (len(shown) < len(rows))) + _results(shown),
    )


class PageWriter(Writer):
    """Alone among the writers, it must keep the results until the end."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._results: list[Result] = []

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        self._results += results

    def finish(self, tally: Tally) -> None:
        self.stream.write(render(rows_of({Path(): self._results})))
