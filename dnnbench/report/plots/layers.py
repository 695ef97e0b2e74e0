"""Times and speed-ups, a line for each layer."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from dnnbench.report.answer import weighted_ms
from dnnbench.report.cells import tail_of
from dnnbench.report.plots.common import Colours, Plot, grouped, legend
from dnnbench.report.series import Row

_MOST_LAYERS = 60


def _longest_layers(rows: Sequence[Row]) -> list[str]:
    """In their own order."""
    totals = {
        layer: max(weighted_ms(row.result) for row in own)
        for layer, own in grouped(rows, lambda row: row.layer).items()
    }
    kept = set(sorted(totals, key=totals.__getitem__)[-_MOST_LAYERS:])
    return [layer for layer in totals if layer in kept]


def _by_layer(
    rows: Sequence[Row], axes: Axes, mark: Callable[[Sequence[Row], list[float], float], Any]
) -> None:
    """`mark` draws one series at the given heights, and with the given thickness."""
    places = {layer: place for place, layer in enumerate(_longest_layers(rows))}
    shown = grouped((row for row in rows if row.layer in places), lambda row: row.series)
    thickness, handles = 0.8 / len(shown), {}
    for number, (name, own) in enumerate(shown.items()):
        heights = [places[row.layer] - 0.4 + (number + 0.5) * thickness for row in own]
        handles[name] = mark(own, heights, thickness)
    axes.set_yticks(range(len(places)), [tail_of(layer, 50) for layer in places])
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    legend(axes, handles)


def _times(rows: Sequence[Row], colours: Colours, axes: Axes) -> None:
    def bars(own: Sequence[Row], heights: list[float], thickness: float) -> Any:
        times = [row.result.time_median_ms or 0 for row in own]
        return axes.barh(heights, times, thickness, color=colours[own[0].series])

    _by_layer(rows, axes, bars)
    axes.set_xlabel("median call, ms")


def _speedups(rows: Sequence[Row], colours: Colours, axes: Axes) -> None:
    def intervals(own: Sequence[Row], heights: list[float], thickness: float) -> Any:
        results, colour = [row.result for row in own], colours[own[0].series]
        lows = [each.speedup_low or each.speedup or 1 for each in results]
        highs = [each.speedup_high or each.speedup or 1 for each in results]
        axes.hlines(heights, lows, highs, colour)
        return axes.scatter([each.speedup or 1 for each in results], heights, 18, colour)

    _by_layer(rows, axes, intervals)
    axes.axvline(1, color="k", lw=0.8)
    axes.set_xlabel("the last backend's time over this one's")


def _height(rows: Sequence[Row]) -> float:
    series = min(len({row.series for row in rows}), 4)
    return max(2.2, 0.9 + len(_longest_layers(rows)) * (0.12 + 0.06 * series))


def _omitted(rows: Sequence[Row]) -> str:
    layers = len({row.layer for row in rows})
    return f" These are the {_MOST_LAYERS} longest of {layers} layers." * (layers > _MOST_LAYERS)


def plots(rows: Sequence[Row], colours: Colours) -> Iterator[Plot]:
    caption = f"One call of each.{_omitted(rows)}"
    yield Plot("Time per layer", caption, _height(rows), partial(_times, rows, colours))
    if paired := [row for row in rows if row.result.speedup]:
        caption = f"The paired median and its 95% interval.{_omitted(paired)}"
        yield Plot(
            "Speed-up per layer", caption, _height(paired), partial(_speedups, paired, colours)
        )
