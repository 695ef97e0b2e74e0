"""Curves over a dimension that was swept, in braces or by a loop in the shell."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from dnnbench.report.cells import printable
from dnnbench.report.plots.common import Plot, colours_of, grouped, legend
from dnnbench.report.series import Row

# Output sizes and padding follow from the other dimensions.
_DEDUCED = re.compile(r"[op][dhw]")
_FEWEST_POINTS_WITHOUT_BRACES, _MOST_TICKS, _LOGARITHMIC_SPAN = 3, 16, 16
# Of crossed sweeps, one with more curves than this is left to the plots of the others.
_MOST_CURVES = 16
Curves = Mapping[str, Mapping[int, float]]


def swept_axes(rows: Sequence[Row]) -> dict[str, Sequence[int]]:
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


def _curves(rows: Sequence[Row], axes: Mapping[str, Sequence[int]], axis: str, unit: str) -> Curves:
    common = set.intersection(*(set(_options(row)) for row in rows))
    curves = defaultdict[str, dict[int, float]](dict)
    for number, row in enumerate(rows):
        words = [row.series, *(word[2:] for word in _options(row) if word not in common)]
        words += [f"{name}={sizes[number]}" for name, sizes in axes.items() if name != axis]
        rate = row.result.median_gbps if unit == "GB/s" else row.result.median_gflops
        curves[printable(" ".join(words))][axes[axis][number]] = rate or 0
    return {name: curve for name, curve in curves.items() if len(curve) > 1}


def draw_curves(curves: Curves, axis: str, unit: str, axes: Axes) -> None:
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


def plots(rows: Sequence[Row]) -> Iterator[Plot]:
    described = (row for row in rows if row.result.dims and not row.result.model)
    for (driver, swept, *_), own in grouped(described, _sweep_of).items():
        axes = swept_axes(own)
        points = max((len(set(sizes)) for sizes in axes.values()), default=0)
        if not swept and (len(axes) != 1 or points < _FEWEST_POINTS_WITHOUT_BRACES):
            continue
        # A matmul's unit follows its bound, which may change along the curve.
        unit = min({row.result.unit for row in own}, key=lambda unit: unit == "GB/s")
        # The minibatch has a plot of its own, over all layers.
        by_axis = {axis: _curves(own, axes, axis, unit) for axis in axes if axis != "mb"}
        most = max(_MOST_CURVES, min(map(len, by_axis.values()), default=0))
        for axis, curves in by_axis.items():
            if 0 < len(curves) <= most:
                caption = printable(f"{driver} {swept}".strip())
                yield Plot(
                    f"{unit} by {axis}", caption, 4, partial(draw_curves, curves, axis, unit)
                )
