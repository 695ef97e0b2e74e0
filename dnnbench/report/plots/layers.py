"""Times and speed-ups, a line for each layer."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from dnnbench.report.cells import tail_of
from dnnbench.report.plots.common import Colours, Plot, legend
from dnnbench.report.series import Row, grouped

_MOST_LAYERS = 60


def _longest_layers(rows: Sequence[Row]) -> list[str]:
    """In their own order."""
    totals = {
        layer: max(row.result.weighted_ms for row in own)
        for layer, own in grouped(rows, lambda row: row.layer).items()
    }
    kept = set(sorted(totals, key=totals.__getitem__)[-_MOST_LAYERS:])
    return [layer for layer in totals if layer in kept]


def _draw(rows: Sequence[Row], colours: Colours, shows_speedups: bool, axes: Axes) -> None:
    places = {layer: place for place, layer in enumerate(_longest_layers(rows))}
    shown = grouped((row for row in rows if row.layer in places), lambda row: row.series)
    thickness, handles = 0.8 / len(shown), dict[str, Any]()
    for number, (name, own) in enumerate(shown.items()):
        heights = [places[row.layer] - 0.4 + (number + 0.5) * thickness for row in own]
        if shows_speedups:
            lows, highs = zip(*(row.result.speedup_range for row in own), strict=True)
            axes.hlines(heights, lows, highs, colours[name])
            speedups = [row.result.speedup or 1 for row in own]
            handles[name] = axes.scatter(speedups, heights, 18, colours[name])
        else:
            times = [row.result.time_median_ms or 0 for row in own]
            handles[name] = axes.barh(heights, times, thickness, color=colours[name])
    if shows_speedups:
        axes.axvline(1, color="k", lw=0.8)
    axes.set_xlabel(
        "the last backend's time over this one's" if shows_speedups else "median call, ms"
    )
    axes.set_yticks(range(len(places)), [tail_of(layer, 50) for layer in places])
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    legend(axes, handles)


def _plot(
    title: str, caption: str, rows: Sequence[Row], colours: Colours, shows_speedups: bool
) -> Plot:
    layers, series = len({row.layer for row in rows}), len({row.series for row in rows})
    if layers > _MOST_LAYERS:
        caption += f" These are the {_MOST_LAYERS} longest of {layers} layers."
    inches = max(2.2, 0.9 + min(layers, _MOST_LAYERS) * (0.12 + 0.06 * min(series, 4)))
    return Plot(title, caption, inches, partial(_draw, rows, colours, shows_speedups))


def plots(rows: Sequence[Row], colours: Colours) -> Iterator[Plot]:
    yield _plot("Time per layer", "One call of each.", rows, colours, shows_speedups=False)
    if paired := [row for row in rows if row.result.speedup]:
        caption = "The paired median and its 95% interval."
        yield _plot("Speed-up per layer", caption, paired, colours, shows_speedups=True)
