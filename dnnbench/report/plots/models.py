"""A model's time along each dimension that was swept."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from dnnbench.report.cells import printable
from dnnbench.report.plots.common import Plot, grouped
from dnnbench.report.plots.dimensions import draw_curves, swept_axes
from dnnbench.report.series import Row


def plots(rows: Sequence[Row]) -> Iterator[Plot]:
    for name, own in grouped(rows, lambda row: row.result.name).items():
        axes = swept_axes(own)
        for axis, sizes in axes.items():
            curves = defaultdict[str, dict[int, float]](dict)
            for number, row in enumerate(own):
                others = [f"{other}={axes[other][number]}" for other in axes if other != axis]
                series = printable(" ".join([row.series, row.result.precision or "", *others]))
                curves[series][sizes[number]] = row.result.time_median_ms or 0
            if any(len(curve) > 1 for curve in curves.values()):
                draw = partial(draw_curves, curves, axis, "median ms")
                yield Plot(printable(f"{name} by {axis}"), "Whole runs.", 4, draw)
