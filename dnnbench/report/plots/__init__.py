"""The plots of a report, drawn by matplotlib."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from html import escape
from itertools import islice
from typing import Any
from urllib.parse import unquote

import matplotlib
from matplotlib.figure import Figure

from dnnbench.core.errors import InputError
from dnnbench.core.result import WHOLE_MODEL
from dnnbench.report.plots import dimensions, layers, roofline, targets
from dnnbench.report.plots.common import WIDTH_INCHES, Plot, colours_of
from dnnbench.report.series import Row

_MOST_SWEEPS = 24
_LINK = re.compile(rf'<a xlink:href="{roofline.TOOLTIP}([^"]*)"[^>]*>(.*?)</a>', re.DOTALL)
_STYLE: Any = {
    "text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "dnnbench", "font.size": 9,
    "axes.spines.top": False, "axes.spines.right": False, "axes.axisbelow": True,
    "axes.grid": True, "grid.alpha": 0.3, "legend.frameon": False,
}  # fmt: skip


def plots_of(rows: Sequence[Row]) -> Iterator[Plot]:
    measured = [row for row in rows if row.result.time_median_ms]
    wholes = [row for row in measured if row.result.driver == WHOLE_MODEL]
    timed = [row for row in measured if row.result.median_gflops and row.result.median_rate]
    yield from islice(dimensions.model_plots(wholes), _MOST_SWEEPS)
    if timed:
        colours = colours_of(row.series for row in timed)
        yield from islice(dimensions.layer_plots(timed), _MOST_SWEEPS)
        yield roofline.plot(timed, colours)
        yield from layers.plots(timed, colours)
        yield from targets.plots(timed)


def _with_tooltips(svg: str) -> str:
    return _LINK.sub(lambda link: f"<g><title>{escape(unquote(link[1]))}</title>{link[2]}</g>", svg)


def drawn(plots: Sequence[Plot], format_: str, has_titles: bool) -> bytes:
    heights, content = [plot.inches + 0.3 * has_titles for plot in plots], io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(WIDTH_INCHES, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(plots), squeeze=False, height_ratios=heights, hspace=0)
        for plot, part in zip(plots, parts.flat, strict=True):
            axes = part.subplots()
            plot.draw(axes)
            if has_titles:
                axes.set_title(plot.title, loc="left", fontweight="bold")
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type")) if format_ == "svg" else {}
        figure.savefig(content, format=format_, dpi=130, metadata=metadata)
    if format_ == "svg":
        return _with_tooltips(content.getvalue().decode()).encode()
    return content.getvalue()


def picture(rows: Sequence[Row], format_: str) -> bytes:
    plots = list(plots_of(rows))
    if not plots:
        if any(row.result.time_median_ms for row in rows):
            raise InputError("whole runs without a sweep have no plot; write a .html page")
        raise InputError("no result has a time, so there is nothing to plot; run with --mode CP")
    return drawn(plots, format_, has_titles=True)
