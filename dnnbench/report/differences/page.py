"""The page of a difference: its error against depth, and each layer's time on both sides."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from urllib.parse import quote

from matplotlib.axes import Axes

from dnnbench.core.errors import shorten
from dnnbench.models.differences.findings import Difference, Findings
from dnnbench.report.cells import printable, tail_of
from dnnbench.report.differences import sentences
from dnnbench.report.page import MOST_ROWS, inline_svg, template
from dnnbench.report.plots.common import Plot, legend, plain_log
from dnnbench.report.plots.roofline import TOOLTIP

_MOST_MARKED, _MOST_TOOLTIPS, _MOST_BARS, _LONGEST_NAME = 3, 400, 30, 44


def _name(layer: Difference) -> str:
    return tail_of(printable(layer.node or layer.tensor), _LONGEST_NAME)


def _draw_errors(layers: Sequence[Difference], axes: Axes) -> None:
    own = [(depth, each) for depth, each in enumerate(layers, 1) if each.own_error]
    own.sort(key=lambda pair: -pair[1].own_rank)
    chained = [each.error or float("nan") for each in layers]
    handles = {
        "error": axes.plot(range(1, len(layers) + 1), chained, color="C0", marker=".", ms=3)[0]
    }
    rest = own[_MOST_TOOLTIPS:]
    depths, errors = [depth for depth, _ in rest], [each.own_rank for _, each in rest]
    handles["own error"] = axes.plot(depths, errors, "o", color="C1", ms=4)[0]
    for place, (depth, each) in enumerate(own[:_MOST_TOOLTIPS]):
        tooltip = printable(f"{each.node} ({each.op}): {each.own_rank:.2g}")
        axes.plot(depth, each.own_rank, "o", color="C1", ms=4, url=TOOLTIP + quote(tooltip))
        if place < _MOST_MARKED:
            mark = axes.plot(depth, each.own_rank, "^sD"[place], color="C3", ms=9, mfc="none")[0]
            handles[tail_of(_name(each), 36)] = mark
    for depth, _ in [(depth, e) for depth, e in enumerate(layers, 1) if e.nonfinite][:1]:
        handles["first NaN or infinity"] = axes.axvline(depth, color="C3", linestyle="--")
    axes.set(yscale="log", xlabel="tensor, in the model's order", ylabel="relative RMS error")
    plain_log(axes.yaxis)
    axes.set_xlim(0, len(layers) + 1)
    legend(axes, handles)


def _draw_times(layers: Sequence[Difference], names: Sequence[str], axes: Axes) -> None:
    times = [e.reference_ms or 0 for e in layers], [e.candidate_ms or 0 for e in layers]
    handles = {
        shorten(printable(name), 36): axes.barh(
            [place + 0.4 * side for place in range(len(layers))], own, 0.4, color=("C7", "C0")[side]
        )
        for side, (name, own) in enumerate(zip(names, times, strict=True))
    }
    axes.set_yticks([place + 0.2 for place in range(len(layers))], list(map(_name, layers)))
    axes.set(xlabel="ms in one call", ylim=(len(layers) - 0.3, -0.3))
    axes.grid(axis="y", visible=False)
    legend(axes, handles)


def _longest_ms(layer: Difference) -> float:
    return max(layer.reference_ms or 0, layer.candidate_ms or 0)


def _highest(layers: Sequence[Difference], most: int, ranks: Sequence[float]) -> list[int]:
    """Their places, in order."""
    return sorted(heapq.nlargest(most, range(len(layers)), ranks.__getitem__))


def _plots(findings: Findings) -> Iterator[Plot]:
    layers = findings.differences
    if any(each.error or each.own_error for each in layers):
        yield Plot(
            "Error against depth",
            "The line is each tensor's error with all that came before it. A dot is a layer's own "
            "error, on the reference's inputs; its tooltip has the name. Zeros are not drawn.",
            3.6, partial(_draw_errors, layers),
        )  # fmt: skip
    if timed := list(filter(_longest_ms, layers)):
        shown = [timed[n] for n in _highest(timed, _MOST_BARS, list(map(_longest_ms, timed)))]
        yield Plot(
            "Time of the layers",
            "The longest, in the model's order, from each runtime's profile. A kernel that does "
            "several layers counts for its product. The table has them all.",
            0.8 + 0.2 * len(shown), partial(_draw_times, shown, sentences.labels(findings)),
        )  # fmt: skip


def render(findings: Findings) -> str:
    layers = findings.differences
    shown = _highest(layers, MOST_ROWS, [each.own_rank for each in layers])
    return template("difference.html").render(
        findings=findings,
        sentences=sentences,
        shown=[(place + 1, layers[place]) for place in shown],
        plots=[(plot, inline_svg(plot)) for plot in _plots(findings)],
    )
