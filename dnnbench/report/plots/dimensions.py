"""Curves over a dimension that was swept, in braces or by a loop in the shell."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from dnnbench.report.cells import printable
from dnnbench.report.plots.common import Plot, colours_of, legend
from dnnbench.report.series import Row, grouped

# Output sizes and padding follow from the other dimensions.
_DEDUCED = re.compile(r"[op][dhw]")
_FEWEST_POINTS_WITHOUT_BRACES, _MOST_TICKS, _LOGARITHMIC_SPAN = 3, 16, 16
# Of crossed sweeps, one with more curves than this is left to the plots of the others.
_MOST_CURVES = 16
Curves = Mapping[str, Mapping[int, float]]


def _swept_axes(rows: Sequence[Row]) -> dict[str, Sequence[int]]:
    """Each row's size along what varies. Dimensions that are always equal are one, as m=n=k."""
    dims = [row.result.dims or {} for row in rows]
    sizes = {name: tuple(each.get(name, 0) for each in dims) for name in dims[0]}
    varying = [name for name in sizes if len(set(sizes[name])) > 1]
    tied = defaultdict(list)
    for name in [name for name in varying if not _DEDUCED.fullmatch(name)] or varying:
        tied[sizes[name]].append(name)
    return {printable("=".join(names)): values for values, names in tied.items()}


def _options(row: Row) -> list[str]:
    return [word for word in row.result.problem.split() if word.startswith("--")]


def _curves(
    axes: Mapping[str, Sequence[int]], axis: str, points: Sequence[tuple[str, float | None]]
) -> Curves:
    """`points` has each row's series and value. Each size along the other axes is a curve."""
    curves = defaultdict[str, dict[int, float]](dict)
    for number, (series, value) in enumerate(points):
        others = (f"{name}={sizes[number]}" for name, sizes in axes.items() if name != axis)
        curves[printable(" ".join([series, *others]))][axes[axis][number]] = value or 0
    return curves


def _without_lone_points(curves: Curves) -> Curves:
    return {name: curve for name, curve in curves.items() if len(curve) > 1}


def _rates(rows: Sequence[Row], unit: str) -> Iterator[tuple[str, float | None]]:
    """A series is named by the options in which the rows differ."""
    common = set.intersection(*(set(_options(row)) for row in rows))
    for row in rows:
        series = " ".join([row.series, *(word[2:] for word in _options(row) if word not in common)])
        yield series, row.result.median_gbps if unit == "GB/s" else row.result.median_gflops


def _draw(curves: Curves, axis: str, unit: str, axes: Axes) -> None:
    handles, colours = {}, colours_of(curves)
    for number, (name, curve) in enumerate(curves.items()):
        style = ("o-", "s--", "^:")[number // 10 % 3]
        points = zip(*sorted(curve.items()), strict=True)
        (handles[name],) = axes.plot(*points, style, color=colours[name], markersize=4)
    sizes = sorted({size for curve in curves.values() for size in curve})
    is_geometric = sizes[0] > 0 and 4 * sizes[len(sizes) // 2] <= sizes[-1]
    if is_geometric and sizes[-1] >= _LOGARITHMIC_SPAN * sizes[0]:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    ticks = sizes[:: -(-len(sizes) // _MOST_TICKS)]
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.set(xlabel=axis, ylabel=unit, ylim=(0, None))
    legend(axes, handles)


def _sweep_of(row: Row) -> tuple[str, ...]:
    result = row.result
    return (result.driver, result.swept) if result.swept else (result.driver, "", result.name)


def model_plots(rows: Sequence[Row]) -> Iterator[Plot]:
    for name, own in grouped(rows, lambda row: row.result.name).items():
        times = [(f"{r.series} {r.result.precision or ''}", r.result.time_median_ms) for r in own]
        for axis in (axes := _swept_axes(own)):
            if _without_lone_points(curves := _curves(axes, axis, times)):
                draw = partial(_draw, curves, axis, "median ms")
                yield Plot(printable(f"{name} by {axis}"), "Whole runs.", 4, draw)


def layer_plots(rows: Sequence[Row]) -> Iterator[Plot]:
    described = (row for row in rows if row.result.dims and not row.result.model)
    for (driver, swept, *_), own in grouped(described, _sweep_of).items():
        axes = _swept_axes(own)
        points = max((len(set(sizes)) for sizes in axes.values()), default=0)
        if not swept and (len(axes) != 1 or points < _FEWEST_POINTS_WITHOUT_BRACES):
            continue
        # A matmul's unit follows its bound, which may change along the curve.
        unit = min({row.result.unit for row in own}, key=lambda unit: unit == "GB/s")
        rates = list(_rates(own, unit))
        # The minibatch has a plot of its own, over all layers.
        plotted = (axis for axis in axes if axis != "mb")
        by_axis = {axis: _without_lone_points(_curves(axes, axis, rates)) for axis in plotted}
        most = max(_MOST_CURVES, min(map(len, by_axis.values()), default=0))
        for axis, curves in by_axis.items():
            if 0 < len(curves) <= most:
                caption = printable(f"{driver} {swept}".strip())
                yield Plot(f"{unit} by {axis}", caption, 4, partial(_draw, curves, axis, unit))
