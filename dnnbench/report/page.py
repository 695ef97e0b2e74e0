"""A report as one HTML page, which needs no other file and no network."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

from dnnbench.core.result import FAILURES
from dnnbench.report.cells import Figures, printable
from dnnbench.report.plots import Plot, drawn, plots_of
from dnnbench.report.series import Row
from dnnbench.report.totals import Tally

_MACHINE = {
    "CPU": "cpu", "device": "device", "ISA": "isa", "threads": "threads", "backend": "backend",
    "host": "host", "compiler": "compiler", "dnnbench": "version", "started": "started",
}  # fmt: skip
_TEXTS = ("layer", "series", "status", "kernel", "bound", "unit")
_NUMBERS = ("count", "time ms", "spread", "rate", "roof", "speedup")


def _text(value: object) -> str:
    return escape(printable("" if value is None else str(value)))


def _cell(text: object, tooltip: str | None = None) -> str:
    title = f' title="{_text(tooltip)}"' if tooltip else ""
    return f"<td{title}>{_text(text)}</td>"


def _table(name: str, headings: Iterable[str], rows: Iterable[str]) -> str:
    head, body = "".join(headings), "\n".join(rows)
    return f'<table id="{name}"><thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table>'


def _machines(rows: Sequence[Row]) -> str:
    """One line for each trait, with all the values that it has."""
    lines = []
    for heading, field in _MACHINE.items():
        values = dict.fromkeys(getattr(row.result, field) for row in rows)
        if text := "; ".join(str(value) for value in values if value):
            lines.append(f'<tr><th scope="row">{heading}</th>{_cell(text)}</tr>')
    return f'<table id="machine">{"".join(lines)}</table>'


def _result(row: Row) -> str:
    result = row.result
    numbers = (
        result.count, result.time_min_ms, result.time_spread, row.rate, result.roofline_fraction,
        result.speedup,
    )  # fmt: skip
    shown = (str(result.count), *Figures.of_result(result).texts())
    cells = [
        _cell(row.layer, result.problem), _cell(row.series), _cell(result.status),
        _cell(result.impl, " ".join(filter(None, (result.plan, result.passed_over, result.notes)))),
        _cell(result.bound), _cell(result.unit),
        *(f'<td data-value="{n or 0}">{text}</td>' for n, text in zip(numbers, shown, strict=True)),
        _cell(result.reason),
    ]  # fmt: skip
    kind = ' class="failed"' if result.status in FAILURES else ""
    return f"<tr{kind}>{''.join(cells)}</tr>"


def _section(plot: Plot) -> str:
    svg = drawn([plot], "svg", has_titles=False).decode()
    svg = svg[svg.index("<svg") :].replace(
        "<svg", f'<svg role="img" aria-label="{_text(plot.title)}"', 1
    )
    return (
        f"<section><h2>{_text(plot.title)}</h2><p>{_text(plot.caption)}</p>"
        f'<div class="scrolls">{svg}</div></section>'
    )


def render(rows: Sequence[Row]) -> bytes:
    headings = (
        f'<th class="{"number" if name in _NUMBERS else "text"}"><button>{name}</button></th>'
        for name in (*_TEXTS, *_NUMBERS, "reason")
    )
    sections = list(map(_section, plots_of(rows)))
    page = Template(Path(__file__).with_name("page.html").read_text()).substitute(
        summary=_text(Tally(row.result.status for row in rows).summary()),
        machines=_machines(rows),
        plots="\n".join(sections) or "<p>No result has a time, so there is nothing to plot.</p>",
        results=_table("results", headings, map(_result, rows)),
    )
    return page.encode()
