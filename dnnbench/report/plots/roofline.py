"""Each layer's rate against its operations per byte, under the machine's roofs."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any
from urllib.parse import quote

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from dnnbench.report.cells import tail_of, three_digits
from dnnbench.report.plots.common import Colours, Plot, legend, plain_log
from dnnbench.report.series import Row, grouped

# matplotlib can give a point a link, but no tooltip. Links that begin so become tooltips.
TOOLTIP = "tooltip:"
_MOST_VECTOR_POINTS, _MOST_LABELS, _LONGEST_LABEL = 3000, 15, 32
# As fractions of the axes.
_CHARACTER_WIDTH, _LINE_HEIGHT, _GAP = 0.009, 0.028, 0.012
_LINES_AWAY = (0, -1, 1, *range(-2, -14, -1), *range(2, 6))
_LEADER = {"arrowstyle": "-", "lw": 0.4, "color": "0.5", "shrinkA": 0, "shrinkB": 2}


def _point(row: Row) -> tuple[float, float]:
    """Its operations per byte, and its GFLOPS."""
    return row.result.ops / max(1, row.result.bytes), row.result.median_gflops or 0


def _tooltip(row: Row) -> str:
    share = row.result.roof_share
    text = f"{row.layer} on {row.series}: {three_digits(row.result.time_median_ms)} ms"
    return f"{text}, {share:.0%} of the roof" if share else text


def _label_points(rows: Sequence[Row], axes: Axes) -> None:
    """Layers by falling time, each at its slowest point, in the first place that is free."""
    to_fraction = axes.transScale + axes.transLimits
    slowest = [
        max(own, key=lambda row: row.result.weighted_ms)
        for own in grouped(rows, lambda row: row.layer).values()
    ]
    slowest.sort(key=lambda row: -row.result.weighted_ms)
    points = to_fraction.transform(list(map(_point, rows)))
    taken: list[Bbox] = []
    for row in slowest[:_MOST_LABELS]:
        text, point = tail_of(row.layer, _LONGEST_LABEL), _point(row)
        (x, y), width = to_fraction.transform(point), len(text) * _CHARACTER_WIDTH
        for lines, left in product(_LINES_AWAY, (x + _GAP, x - _GAP - width)):
            box = Bbox.from_bounds(left, y + (lines - 0.5) * _LINE_HEIGHT, width, _LINE_HEIGHT)
            is_inside = box.x0 > 0 and box.x1 < 1 and box.y0 > 0 and box.y1 < 1
            if is_inside and not box.count_overlaps(taken) and not box.count_contains(points):
                taken.append(box)
                is_right = left > x
                axes.annotate(
                    text, point, (box.x0 if is_right else box.x1, (box.y0 + box.y1) / 2),
                    textcoords="axes fraction", ha="left" if is_right else "right", va="center",
                    fontsize=7, arrowprops={**_LEADER, "relpos": (int(not is_right), 0.5)},
                )  # fmt: skip
                break


def _draw(rows: Sequence[Row], colours: Colours, axes: Axes) -> None:
    results = [row.result for row in rows if row.result.peak_gbps]
    ridges = [(each.peak_gflops or 1) / (each.peak_gbps or 1) for each in results]
    shown = [*ridges, *(_point(row)[0] for row in rows)]
    span = np.geomspace(min(shown) / 2, max(shown) * 2, 200)
    handles, roofs = dict[str, Any](), set()
    for name, own in grouped(rows, lambda row: row.series).items():
        intensities, rates = np.transpose(list(map(_point, own)))
        handles[name] = axes.scatter(
            intensities, rates, s=22,
            color=colours[name], alpha=0.75, zorder=3, rasterized=len(rows) > _MOST_VECTOR_POINTS,
        )  # fmt: skip
        handles[name].set_urls([TOOLTIP + quote(_tooltip(row)) for row in own])
    by_roof = grouped(rows, lambda r: (r.result.target, r.result.unit, bool(r.result.peak_gbps)))
    for own in by_roof.values():
        peak = max(row.result.peak_gflops or 0 for row in own)
        for level, same in grouped(own, lambda row: row.result.memory_level).items():
            bandwidth = max(row.result.peak_gbps or 0 for row in same)
            if level and (peak, bandwidth) not in roofs:
                roofs.add((peak, bandwidth))
                (line,) = axes.plot(
                    span, np.minimum(peak, bandwidth * span), color=colours[own[0].series], lw=1,
                    ls={"L1": ":", "L2": "-.", "L3": "--"}.get(level, "-"),
                )  # fmt: skip
                handles[f"roof: {peak:.0f}, {level} {bandwidth:.0f} GB/s"] = line
    # Records without a bandwidth still tell the height of the roof above their own point.
    bare = [row for row in rows if not row.result.peak_gbps and row.result.roof_share]
    if bare:
        intensities, rates = np.transpose(list(map(_point, bare)))
        heights = rates / [row.result.roof_share for row in bare]
        handles["roof"] = axes.scatter(intensities, heights, marker="_", color="k")
    axes.set(xscale="log", yscale="log", xlabel="operations per byte", ylabel="GFLOPS or GOPS")
    plain_log(axes.xaxis)
    plain_log(axes.yaxis)
    legend(axes, handles)
    _label_points(rows, axes)


def plot(rows: Sequence[Row], colours: Colours) -> Plot:
    caption = (
        "A point under a slope is bound by memory, and one under the flat part by arithmetic. "
        "The longest layers are labelled, and every point has a tooltip."
    )
    return Plot("Roofline", caption, 5.5, partial(_draw, rows, colours))
