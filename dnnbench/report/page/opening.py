"""The opening of the page: the answer, for each machine and target."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

from dnnbench.core.result import FAILURES, Measurement, Result
from dnnbench.core.settings import Settings
from dnnbench.report.answer import Answer, best_side, weighted_ms
from dnnbench.report.cells import Figures
from dnnbench.report.doubts import Doubts
from dnnbench.report.model_summary import ModelSummary, is_of_a_model, model_key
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
from dnnbench.report.page.models import models_opening
from dnnbench.report.plots.common import grouped
from dnnbench.report.series import Row

_MOST_REASONS = 10
_NOT_RUN = {each.name: each.default for each in fields(Measurement)} | {"status": "SKIPPED"}
Layer = tuple[str, Sequence[Result]]


def _layers(rows: Sequence[Row], sides: Sequence[str]) -> Iterator[Layer]:
    """With a result for every side. A problem that comes several times is matched in order."""
    for own in grouped(rows, lambda each: (each.result.driver, each.layer)).values():
        by_side = grouped(own, lambda each: each.side)
        missing = replace(own[0].result, **_NOT_RUN)  # type: ignore[arg-type]
        for turn in range(max(map(len, by_side.values()))):
            found = (by_side.get(side, [])[turn : turn + 1] for side in sides)
            yield own[0].layer, [each[0].result if each else missing for each in found]


def _totals(answer: Answer) -> str:
    rows = []
    for name, total in answer.totals.common():
        shown = Figures.of_total(total)
        figures = [
            number(total.milliseconds), number(total.roof_share, shown.roofline),
            number(total.speedup, shown.speedup),
        ]  # fmt: skip
        rows.append(row([cell(name), *figures]))
    head = headings(["backend"], "text") + headings(["total ms", "roof", "speedup"], "number")
    notes = ["Each layer's median call, times its count.", answer.logged(), answer.totals.note()]
    return paragraphs(notes) + (table(head, rows, 'class="totals"') if rows else "")


def _slowest(answer: Answer) -> str:
    rows = []
    for layer in answer.slowest():
        result = layer.result
        figures = [
            number(result.count, str(result.count)), number(weighted_ms(result)),
            number(result.roof_share, Figures.of_result(result).roofline),
            number(layer.above_roof_ms),
        ]  # fmt: skip
        names = [cell(layer.name, result.problem), cell(result.driver), cell(result.bound)]
        rows.append(row([*names, *figures]))
    head = headings(["layer", "driver", "bound"], "text")
    head += headings(["count", "total ms", "roof", "ms above the roof"], "number")
    explained = (
        f"{answer.headroom(names_layers=False)} The roof is the time that this machine's "
        "arithmetic and memory allow a layer. These layers hold the most of that time."
    )
    content = paragraphs([explained]) + table(head, rows, 'class="slowest"')
    return f"<h3>Where time could be won</h3>{content}" if rows else ""


def _choices(answer: Answer, layers: Sequence[Layer]) -> str:
    rows, is_logged = [], any(results[0].logged_ms for _, results in layers)
    for name, results in layers:
        if (best := best_side(results)) is None:
            continue
        first, own = results[0], results[answer.subject]
        saved = weighted_ms(own) - weighted_ms(results[best]) if own.time_median_ms else None
        cells = [cell(name, first.problem), cell(answer.backends[best])]
        cells += [number(first.count, str(first.count))]
        cells += [number(each.time_median_ms, is_best=n == best) for n, each in enumerate(results)]
        rows.append(
            (saved or 0, row([*cells, *[number(first.logged_ms)] * is_logged, number(saved)]))
        )
    times = [f"{name} ms" for name in (*answer.backends, *["logged"] * is_logged)]
    head = headings(["layer", "best"], "text") + headings(["count", *times, "saves ms"], "number")
    subject = answer.backends[answer.subject]
    explained = (
        f"The times are of one call. The saving is on {subject}, over all of a layer's calls."
    )
    ordered = (each for _, each in sorted(rows, key=lambda pair: -pair[0])[:MOST_ROWS])
    explained += f" These {MOST_ROWS:,} save the most." * (len(rows) > MOST_ROWS)
    content = paragraphs([explained]) + table(head, ordered, 'class="choices"')
    return f"<h3>The best backend for each of {len(rows)} layers</h3>{content}"


def _uncovered(answer: Answer, rows: Sequence[Row]) -> str:
    skips = Counter(
        (each.side, each.result.reason) for each in rows if each.result.status == "SKIPPED"
    )
    reasons = (f"{side} skipped {n}: {why}" for (side, why), n in skips.most_common(_MOST_REASONS))
    content = paragraphs([*answer.uncovered(), *reasons])
    return f"<h3>What is not covered</h3>{content}" if content else ""


def _warnings(layers: Sequence[Layer]) -> Iterator[str]:
    if failed := sum(each.status in FAILURES for _, results in layers for each in results):
        yield f"Failed results: {failed}. They have no time; the last table gives the reasons."
    doubts = Doubts()
    for name, results in layers:
        doubts.add(name, results)
    yield from (f"Warning: {each}." for each in doubts.complaints(Settings().max_ms))


def _answer(rows: Sequence[Row]) -> str:
    sides = list(dict.fromkeys(each.side for each in rows))
    answer, layers = Answer(sides), list(_layers(rows, sides))
    for layer in layers:
        answer.add(*layer)
    parts = [paragraphs([answer.ranking(), answer.choice()], "lead")]
    parts += [paragraphs(_warnings(layers), "warning"), paragraphs([answer.versions()])]
    if answer.timed_layers:
        parts += [f"<h3>Totals</h3>{_totals(answer)}", _slowest(answer)]
    if answer.choice():
        parts += [_choices(answer, layers)]
    return "\n".join([*parts, _uncovered(answer, rows)])


def _models(rows: Sequence[Row]) -> str:
    summaries, layers = [], list[Layer]()
    for own in grouped(rows, lambda each: model_key(each.result)).values():
        summaries.append(ModelSummary(list(dict.fromkeys(each.side for each in own))))
        for name, results in _layers(own, summaries[-1].backends):
            summaries[-1].add(results)
            layers.append((name, results))
    return models_opening(summaries) + paragraphs(_warnings(layers), "warning")


def opening(rows: Sequence[Row]) -> str:
    """Times from different targets are never pooled. The last target is shown, and others fold."""
    others = [each for each in rows if not is_of_a_model(each.result)]
    targets = grouped(others, lambda each: (each.result.cpu, each.result.isa, each.result.threads))
    sections: list[str] = []
    for (cpu, isa, threads), own in reversed(targets.items()):
        title = text(f"On {cpu}: {isa}, {threads} thread{'s' * (threads != 1)}")
        if sections:
            sections.append(f"<details><summary>{title}</summary>{_answer(own)}</details>")
        else:
            sections.append(f'<p class="note">{title}</p>{_answer(own)}')
    of_models = [each for each in rows if is_of_a_model(each.result)]
    return "\n".join([_models(of_models), *sections] if of_models else sections)
