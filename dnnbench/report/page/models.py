"""The opening of the page for models: the answer for each file, shape and target."""

from collections.abc import Iterator, Sequence

from dnnbench.core.result import AGREEMENT, Result, is_like_inside
from dnnbench.report.cells import layer_kind, small_number, tail_of
from dnnbench.report.model_summary import ModelSummary
from dnnbench.report.page.markup import cell, headings, number, paragraphs, row, table, text
from dnnbench.sets.coverage import percent

_MOST_HEADROOM, _MOST_STEPS, _MOST_NODES, _LONGEST_NAME = 10, 200, 4, 60


def _share(share: float | None, has_bar: bool = False) -> str:
    if share is None or not has_bar:
        return number(share, "" if share is None else percent(share))
    width = f"{min(max(share, 0), 1):.1%}"
    return f'<td class="bar" data-value="{share}" style="--share: {width}">{percent(share)}</td>'


def _layer_cells(result: Result) -> list[str]:
    node = f"<small>{text(tail_of(result.name, _LONGEST_NAME))}</small>"
    name = f'<td title="{text(result.problem)}">{text(layer_kind(result))}{node}</td>'
    return [name, number(result.count, str(result.count))]


_LAYER_HEADINGS = headings(["layer"], "text") + headings(["count"], "number")


def _kinds(summary: ModelSummary) -> str:
    sides = [side for side in summary.ranked() if summary.whole[side].time_by_kind]
    shares = [summary.whole[side].time_by_kind or {} for side in sides]
    rows = []
    for kind in dict.fromkeys(kind for each in shares for kind in each):
        cells = [cell(kind)]
        for side, each in zip(sides, shares, strict=True):
            whole_ms = summary.whole[side].time_median_ms or 0
            cells += [
                _share(each.get(kind), True),
                number((kind in each and each[kind] * whole_ms) or None),
            ]
        rows.append(row(cells))
    names = (name for side in sides for name in (summary.backends[side], "ms"))
    head = headings(["kind of layer"], "text") + headings(names, "number")
    note = paragraphs(["The shares are from each runtime's own profiler."])
    return f"<h3>Where the time goes</h3>{note}{table(head, rows, 'class=kinds')}" if rows else ""


def _headroom(summary: ModelSummary, side: int) -> str:
    name, found = summary.backends[side], summary.headroom(side)
    rows = (
        row([
            *_layer_cells(each.layer), _share(each.layer.in_model_share),
            number(each.layer.in_model_ms), number(each.best_ms), cell(each.best),
            _share(each.share),
        ])
        for each in found[:_MOST_HEADROOM]
    )  # fmt: skip
    head = _LAYER_HEADINGS + headings(["share", "inside ms", "best ms"], "number")
    head += headings(["best on"], "text") + headings(["would save"], "number")
    finding = (
        f"At the speed of the best other backend, its layers would save "
        f"{percent(sum(each.share for each in found))} of the model's time."
        if found
        else "No other backend here beats one of its layers at its precision."
    )
    content = paragraphs([f"{finding} {summary.agreement(side)}"])
    content += table(head, rows, 'class="headroom"') if found else ""
    return f"<h3>Most headroom on {text(name)}</h3>{content}"


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{text(title)}</summary>{content}</details>"


def _inside(summary: ModelSummary, side: int) -> str:
    steps = sorted(summary.whole[side].profile or (), key=lambda step: -step["ms"])
    rows = []
    for step in steps[:_MOST_STEPS]:
        nodes = list(map(str, step["nodes"]))
        more = f" and {len(nodes) - _MOST_NODES} more" * (len(nodes) > _MOST_NODES)
        shown = ", ".join(nodes[:_MOST_NODES]) + more or "added by the runtime"
        cells = [cell(shown, ", ".join(nodes)), cell(step["kernel"]), cell(step["kind"])]
        rows.append(row([*cells, number(step["ms"]), _share(step["share"])]))
    head = headings(["nodes of the file", "kernel", "kind"], "text")
    head += headings(["ms", "share"], "number")
    part = f"the {len(rows)} longest of " * (len(rows) < len(steps))
    title = f"Inside the model on {summary.backends[side]}: {part}its {len(steps)} kernels"
    return _folded(title, table(head, rows, 'class="inside"')) if rows else ""


def _alone_cells(results: Sequence[Result], placed: Sequence[int]) -> Iterator[str]:
    for each in results:
        is_off = is_like_inside(each) is False
        shown = (
            number(each.time_median_ms) if each.time_median_ms else cell(each.status, each.reason)
        )
        yield shown.replace("<td", '<td class="off"') if is_off else shown
    for each in (results[side] for side in placed):
        is_fused = each.fused_into and not each.in_model_ms
        yield number(None, "fused") if is_fused else number(each.in_model_ms)
        yield _share(each.in_model_share)


def _alone(summary: ModelSummary) -> str:
    placed = summary.placed_sides()

    def weight(results: Sequence[Result]) -> float:
        return (results[placed[0]].in_model_share or 0) if placed else 0

    rows = [
        row([*_layer_cells(results[0]), *_alone_cells(results, placed)])
        for results in sorted(summary.layers, key=weight, reverse=True)
    ]
    inside = (name for n in placed for name in (f"inside {summary.backends[n]}", "share"))
    head = _LAYER_HEADINGS + headings([*summary.backends, *inside], "number")
    marked = f" A marked one is over {AGREEMENT:g} times off its time inside." * bool(placed)
    notes = [f"Median ms of one occurrence, with weights as cold as in the model.{marked}"]
    content = paragraphs([*notes, summary.mean_speedups()]) + table(head, rows, 'class="alone"')
    return f"<h3>The {len(rows)} layers alone</h3>{content}" if rows else ""


def _answer(summary: ModelSummary) -> str:
    parts = [paragraphs([summary.inputs()]), paragraphs([summary.verdict()], "lead")]
    parts += [paragraphs(summary.caveats()), _kinds(summary)]
    parts += [_headroom(summary, side) for side in summary.placed_sides()]
    parts += [_alone(summary), *(_inside(summary, side) for side in summary.ranked())]
    return "\n".join([*parts, paragraphs([*summary.uncovered(), summary.versions()])])


def _overview(summaries: Sequence[ModelSummary]) -> str:
    names = list(dict.fromkeys(s.backends[side] for s in summaries for side in s.ranked()))
    rows = []
    for summary in (each for each in summaries if each.ranked()):
        by_name = {summary.backends[side]: summary.whole[side] for side in summary.ranked()}
        cells, best = [cell(summary.title())], next(iter(by_name))
        for name in names:
            own = by_name.get(name)
            error = own.output_error if own else None
            cells += [number(own.time_median_ms if own else None, is_best=name == best)]
            cells += [cell(own and own.precision), number(error, small_number(error))]
        rows.append(row(cells))
    head = headings(["model"], "text")
    for name in names:
        head += headings([f"{name} ms"], "number") + headings(["precision"], "text")
        head += headings(["error"], "number")
    return f"<h2>Whole runs</h2>{table(head, rows, 'class=wholes')}" if len(rows) > 1 else ""


def models_opening(summaries: Sequence[ModelSummary]) -> str:
    """Several come side by side first. Then the first is shown, and the others fold."""
    first, *others = summaries
    sections = [_overview(summaries), f"<h2>{text(first.title())}</h2>{_answer(first)}"]
    return "\n".join([*sections, *(_folded(each.title(), _answer(each)) for each in others)])
