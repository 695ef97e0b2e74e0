"""The plots of a report, drawn by matplotlib."""

import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from statistics import geometric_mean
from typing import Any, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from dnnbench.core.errors import InputError, shorten
from dnnbench.core.isa import ISAS
from dnnbench.report.series import Row

_WIDTH_INCHES = 10
_MOST_LAYERS, _MOST_SERIES, _MOST_VECTOR_POINTS, _MOST_CURVES = 60, 10, 3000, 100
_STYLE: Any = {
    "text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "dnnbench", "font.size": 9,
    "axes.spines.top": False, "axes.spines.right": False, "axes.axisbelow": True,
    "axes.grid": True, "grid.alpha": 0.3, "legend.frameon": False,
}  # fmt: skip
_SWEPT: dict[str, Callable[[Row], Any]] = {
    "threads": lambda row: row.result.threads,
    "minibatch": lambda row: row.minibatch,
    "ISA": lambda row: row.result.isa,
}
Key = TypeVar("Key", bound=Hashable)
Colours = dict[str, str]


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    inches: float
    draw: Callable[[Axes], None]


def _grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _colours(names: Iterable[str]) -> Colours:
    return {name: f"C{number % 10}" for number, name in enumerate(dict.fromkeys(names))}


def _plain_log(axis: Any) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def _legend(axes: Axes, handles: dict[str, Any]) -> None:
    names = [shorten(name, 40) for name in handles][: 2 * _MOST_SERIES]
    axes.legend(
        list(handles.values())[: len(names)], names, loc="upper left", bbox_to_anchor=(1, 1)
    )


def _intensity(row: Row) -> float:
    return row.result.ops / max(1, row.result.bytes)


def _roofline(rows: Sequence[Row], colours: Colours, axes: Axes) -> None:
    results = [row.result for row in rows if row.result.peak_gbps]
    ridges = [(each.peak_gflops or 1) / (each.peak_gbps or 1) for each in results]
    shown = [*ridges, *map(_intensity, rows)]
    span = np.geomspace(min(shown) / 2, max(shown) * 2, 200)
    handles, roofs = dict[str, Any](), set()
    for name, own in _grouped(rows, lambda row: row.series).items():
        handles[name] = axes.scatter(
            list(map(_intensity, own)), [row.result.gflops or 0 for row in own], s=22,
            color=colours[name], alpha=0.75, zorder=3, rasterized=len(rows) > _MOST_VECTOR_POINTS,
        )  # fmt: skip
    machine = attrgetter("cpu", "isa", "threads", "unit")
    by_roof = _grouped(rows, lambda row: (*machine(row.result), bool(row.result.peak_gbps)))
    for own in by_roof.values():
        peak = max(row.result.peak_gflops or 0 for row in own)
        for level, same in _grouped(own, lambda row: row.result.memory_level).items():
            bandwidth = max(row.result.peak_gbps or 0 for row in same)
            if level and (peak, bandwidth) not in roofs:
                roofs.add((peak, bandwidth))
                (line,) = axes.plot(
                    span, np.minimum(peak, bandwidth * span), color=colours[own[0].series], lw=1,
                    ls={"L1": ":", "L2": "-.", "L3": "--"}.get(level, "-"),
                )  # fmt: skip
                handles[f"roof: {peak:.0f}, {level} {bandwidth:.0f} GB/s"] = line
    # Records without a bandwidth still tell the height of the roof above their own point.
    bare = [row for row in rows if not row.result.peak_gbps and row.result.roofline_fraction]
    if bare:
        heights = [(r.result.gflops or 0) / (r.result.roofline_fraction or 1) for r in bare]
        handles["roof"] = axes.scatter(list(map(_intensity, bare)), heights, marker="_", color="k")
    axes.set(xscale="log", yscale="log", xlabel="operations per byte", ylabel="GFLOPS or GOPS")
    _plain_log(axes.xaxis)
    _plain_log(axes.yaxis)
    _legend(axes, handles)


def _longest_layers(rows: Sequence[Row]) -> list[str]:
    """In their own order."""
    totals = {
        layer: max(row.result.count * (row.result.time_min_ms or 0) for row in own)
        for layer, own in _grouped(rows, lambda row: row.layer).items()
    }
    kept = set(sorted(totals, key=totals.__getitem__)[-_MOST_LAYERS:])
    return [layer for layer in totals if layer in kept]


def _by_layer(
    rows: Sequence[Row], axes: Axes, mark: Callable[[Sequence[Row], list[float], float], Any]
) -> None:
    """`mark` draws one series at the given heights, and with the given thickness."""
    places = {layer: place for place, layer in enumerate(_longest_layers(rows))}
    shown = _grouped((row for row in rows if row.layer in places), lambda row: row.series)
    thickness, handles = 0.8 / len(shown), {}
    for number, (name, own) in enumerate(shown.items()):
        heights = [places[row.layer] - 0.4 + (number + 0.5) * thickness for row in own]
        handles[name] = mark(own, heights, thickness)
    axes.set_yticks(range(len(places)), [shorten(layer, 50) for layer in places])
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    _legend(axes, handles)


def _times(rows: Sequence[Row], colours: Colours, axes: Axes) -> None:
    def bars(own: Sequence[Row], heights: list[float], thickness: float) -> Any:
        times = [row.result.time_min_ms or 0 for row in own]
        return axes.barh(heights, times, thickness, color=colours[own[0].series])

    _by_layer(rows, axes, bars)
    axes.set_xlabel("shortest call, ms")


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


def _curves(rows: Sequence[Row], axis: str) -> dict[str, list[dict[Any, float]]]:
    """For each choice of the other axes, each layer's rate by the swept one."""
    others = {
        name: value
        for name, value in _SWEPT.items()
        if name != axis and name != "minibatch" and len(set(map(value, rows))) > 1
    }
    curves = defaultdict(list)

    def key(row: Row) -> tuple[str, str]:
        words = (f"{name} {value(row)}" for name, value in others.items())
        return ", ".join([row.side, *words]), row.family if axis == "minibatch" else row.layer

    for (name, _), own in _grouped(rows, key).items():
        if len(curve := {_SWEPT[axis](row): row.rate for row in own}) > 1:
            curves[name].append(curve)
    return curves


def _sweep(curves: dict[str, list[dict[Any, float]]], axis: str, unit: str, axes: Axes) -> None:
    found = {value for each in curves.values() for curve in each for value in curve}
    order = {name: place for place, name in enumerate(ISAS)}
    values = sorted(
        found, key=lambda value: order.get(value, len(order)) if axis == "ISA" else value
    )
    handles, colours = {}, _colours(curves)
    for name, each in curves.items():
        for curve in each[:_MOST_CURVES] if len(each) > 1 else ():
            rates = [curve.get(value, np.nan) for value in values]
            axes.plot(rates, color=colours[name], lw=0.6, alpha=0.25)
        rates_at = ([curve[value] for curve in each if value in curve] for value in values)
        means = [geometric_mean(rates) if rates else np.nan for rates in rates_at]
        (handles[name],) = axes.plot(means, "o-", color=colours[name], lw=2)
    axes.set_xticks(range(len(values)), list(map(str, values)))
    axes.set(xlabel=axis, ylabel=unit, ylim=(0, None))
    _legend(axes, handles)


def _height(rows: Sequence[Row]) -> float:
    series = min(len({row.series for row in rows}), 4)
    return max(2.2, 0.9 + len(_longest_layers(rows)) * (0.12 + 0.06 * series))


def _omitted(rows: Sequence[Row]) -> str:
    layers = len({row.layer for row in rows})
    return f" These are the {_MOST_LAYERS} longest of {layers} layers." * (layers > _MOST_LAYERS)


def plots_of(rows: Sequence[Row]) -> Iterator[Plot]:
    timed = [row for row in rows if row.result.time_min_ms and row.result.gflops and row.rate]
    if not timed:
        return
    colours = _colours(row.series for row in timed)
    caption = "A point under a slope is bound by memory, and one under the flat part by arithmetic."
    yield Plot("Roofline", caption, 4.5, partial(_roofline, timed, colours))
    caption = f"One call of each.{_omitted(timed)}"
    yield Plot("Time per layer", caption, _height(timed), partial(_times, timed, colours))
    if paired := [row for row in timed if row.result.speedup]:
        caption = f"The paired median and its 95% interval.{_omitted(paired)}"
        yield Plot(
            "Speed-up per layer", caption, _height(paired), partial(_speedups, paired, colours)
        )
    for unit, own in _grouped(timed, lambda row: row.result.unit).items():
        for axis in _SWEPT:
            if curves := _curves(own, axis):
                caption = "Thin lines are layers, and thick ones their geometric mean."
                yield Plot(f"{unit} by {axis}", caption, 3.5, partial(_sweep, curves, axis, unit))


def drawn(plots: Sequence[Plot], format_: str, has_titles: bool) -> bytes:
    heights, content = [plot.inches + 0.3 * has_titles for plot in plots], io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_WIDTH_INCHES, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(plots), squeeze=False, height_ratios=heights, hspace=0)
        for plot, part in zip(plots, parts.flat, strict=True):
            axes = part.subplots()
            plot.draw(axes)
            if has_titles:
                axes.set_title(plot.title, loc="left", fontweight="bold")
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type")) if format_ == "svg" else {}
        figure.savefig(content, format=format_, dpi=130, metadata=metadata)
    return content.getvalue()


def picture(rows: Sequence[Row], format_: str) -> bytes:
    plots = list(plots_of(rows))
    if not plots:
        raise InputError("no result has a time, so there is nothing to plot; run with --mode CP")
    return drawn(plots, format_, has_titles=True)
