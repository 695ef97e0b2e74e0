"""What all plots share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from dnnbench.core.errors import shorten

WIDTH_INCHES = 10
_MOST_SERIES = 10
Colours = dict[str, str]


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    inches: float
    draw: Callable[[Axes], None]


def colours_of(names: Iterable[str]) -> Colours:
    return {name: f"C{number % 10}" for number, name in enumerate(dict.fromkeys(names))}


def plain_log(axis: Any) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def legend(axes: Axes, handles: dict[str, Any]) -> None:
    names = [shorten(name, 40) for name in handles][: 2 * _MOST_SERIES]
    axes.legend(
        list(handles.values())[: len(names)], names, loc="upper left", bbox_to_anchor=(1, 1)
    )
