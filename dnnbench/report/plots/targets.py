"""Curves over what a whole set can be swept by: threads, minibatch and ISA."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dnnbench.core.isa import ISAS
from dnnbench.report.plots.common import Plot, colours_of, legend
from dnnbench.report.series import Row, grouped

_MOST_CURVES = 100
_SWEPT: dict[str, Callable[[Row], Any]] = {
    "threads": lambda row: row.result.threads,
    "minibatch": lambda row: row.minibatch,
    "ISA": lambda row: row.result.isa,
}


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

    for (name, _), own in grouped(rows, key).items():
        if len(curve := {_SWEPT[axis](row): row.result.median_rate or 0 for row in own}) > 1:
            curves[name].append(curve)
    return curves


def _sweep(curves: dict[str, list[dict[Any, float]]], axis: str, unit: str, axes: Axes) -> None:
    found = {value for each in curves.values() for curve in each for value in curve}
    order = {name: place for place, name in enumerate(ISAS)}
    values = sorted(
        found, key=lambda value: order.get(value, len(order)) if axis == "ISA" else value
    )
    handles, colours = {}, colours_of(curves)
    for name, each in curves.items():
        for curve in each[:_MOST_CURVES] if len(each) > 1 else ():
            rates = [curve.get(value, np.nan) for value in values]
            axes.plot(rates, color=colours[name], lw=0.6, alpha=0.25)
        rates_at = ([curve[value] for curve in each if value in curve] for value in values)
        means = [geometric_mean(rates) if rates else np.nan for rates in rates_at]
        (handles[name],) = axes.plot(means, "o-", color=colours[name], lw=2)
    axes.set_xticks(range(len(values)), list(map(str, values)))
    axes.set(xlabel=axis, ylabel=unit, ylim=(0, None))
    legend(axes, handles)


def plots(rows: Sequence[Row]) -> Iterator[Plot]:
    for unit, own in grouped(rows, lambda row: row.result.unit).items():
        for axis in _SWEPT:
            if curves := _curves(own, axis):
                caption = "Thin lines are layers, and thick ones their geometric mean."
                yield Plot(f"{unit} by {axis}", caption, 3.5, partial(_sweep, curves, axis, unit))
