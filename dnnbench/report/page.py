"""Gathers what the HTML page shows. The page is one file, and needs no network."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TextIO

import jinja2
from markupsafe import Markup

from dnnbench.core import result as records
from dnnbench.core.result import FAILURES, Measurement, Result
from dnnbench.core.settings import Settings
from dnnbench.report import cells
from dnnbench.report.answer import Answer, best_side
from dnnbench.report.doubts import Doubts
from dnnbench.report.model_summary import ModelSummary, is_of_a_model, model_key
from dnnbench.report.plots import drawn, plots_of
from dnnbench.report.plots.common import Plot
from dnnbench.report.series import Row, grouped, rows_of
from dnnbench.report.totals import Tally
from dnnbench.report.writers import Writer
from dnnbench.sets.coverage import percent
from dnnbench.sets.entry import Entry

# A browser sorts a longer table too slowly.
MOST_ROWS = 5000
_NOT_RUN = {each.name: each.default for each in fields(Measurement)} | {"status": "SKIPPED"}
Layer = tuple[str, Sequence[Result]]


@dataclass(frozen=True)
class Choice:
    """A layer's best backend, and what it saves over the baseline."""

    name: str
    results: Sequence[Result]
    best: int
    saved_ms: float | None


def _sides(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(each.side for each in rows))


def _layers(rows: Sequence[Row]) -> Iterator[Layer]:
    """With a result for every side. A problem that comes several times is matched in order."""
    sides = _sides(rows)
    for own in grouped(rows, lambda each: (each.result.driver, each.layer)).values():
        by_side = grouped(own, lambda each: each.side)
        missing = replace(own[0].result, **_NOT_RUN)  # type: ignore[arg-type]
        for turn in range(max(map(len, by_side.values()))):
            found = (by_side.get(side, [])[turn : turn + 1] for side in sides)
            yield own[0].layer, [each[0].result if each else missing for each in found]


def _warnings(layers: Sequence[Layer]) -> Iterator[str]:
    if failed := sum(each.status in FAILURES for _, results in layers for each in results):
        yield f"Failed results: {failed}. They have no time; the last table gives the reasons."
    doubts = Doubts()
    for name, results in layers:
        doubts.add(name, results)
    yield from (f"Warning: {each}." for each in doubts.complaints(Settings().max_ms))


class TargetSection:
    """The layers on one CPU, ISA and thread count. Times of different targets are never pooled."""

    def __init__(self, rows: Sequence[Row]) -> None:
        layers = list(_layers(rows))
        self.first, self.answer = rows[0].result, Answer(_sides(rows))
        for layer in layers:
            self.answer.add(*layer)
        self.warnings = list(_warnings(layers))
        self.is_logged = any(results[0].logged_ms for _, results in layers)
        self.choices = sorted(self._choices(layers), key=lambda each: -(each.saved_ms or 0))
        skipped = (each for each in rows if each.result.status == "SKIPPED")
        self.skips = Counter((each.side, each.result.reason) for each in skipped)

    def _choices(self, layers: Sequence[Layer]) -> Iterator[Choice]:
        for name, results in layers:
            if (best := best_side(results)) is not None:
                baseline = results[self.answer.baseline]
                saved = baseline.weighted_ms - results[best].weighted_ms
                yield Choice(name, results, best, saved if baseline.time_median_ms else None)


def _models(rows: Sequence[Row]) -> tuple[list[ModelSummary], list[str]]:
    """With the warnings about all of them."""
    summaries, layers = [], list[Layer]()
    for own in grouped(rows, lambda each: model_key(each.result)).values():
        summaries.append(ModelSummary(_sides(own)))
        for name, results in _layers(own):
            summaries[-1].add(results)
            layers.append((name, results))
    return summaries, list(_warnings(layers))


def _shown(rows: Sequence[Row]) -> list[Row]:
    """The failures and then the longest, in their own order."""

    def rank(number: int) -> tuple[bool, float]:
        return rows[number].result.status in FAILURES, rows[number].result.weighted_ms

    return [rows[number] for number in sorted(heapq.nlargest(MOST_ROWS, range(len(rows)), rank))]


def inline_svg(plot: Plot) -> Markup:
    _, _, rest = drawn([plot], "svg", has_titles=False).decode().partition("<svg")
    return Markup('<svg role="img" aria-label="{}"').format(plot.title) + Markup(rest)


def _as_text(value: object) -> str:
    """Every value in a template passes through this, and is then escaped."""
    if isinstance(value, Markup):
        return value
    return "" if value is None else cells.printable(str(value))


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dnnbench.report"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(cells=cells, records=records, percent=percent, MOST_ROWS=MOST_ROWS)
    return environment.get_template(name)


def render(rows: Sequence[Row]) -> str:
    models, model_warnings = _models([each for each in rows if is_of_a_model(each.result)])
    others = (each for each in rows if not is_of_a_model(each.result))
    shown = _shown(rows)
    return template("report.html").render(
        rows=rows,
        shown=shown,
        tally=Tally(each.result.status for each in rows),
        models=models,
        model_warnings=model_warnings,
        runtimes=list(dict.fromkeys(name for each in models for name, _ in each.runs)),
        targets=[TargetSection(own) for own in grouped(others, lambda r: r.result.target).values()],
        plots=[(plot, inline_svg(plot)) for plot in plots_of(shown)],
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
