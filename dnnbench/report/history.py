"""The output of `dnnbench history`, in each format."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TextIO

from dnnbench.core.history import Point
from dnnbench.report.cells import counted, printable, short_commit, three_digits
from dnnbench.report.formats import WriteAll, markdown_table, markdown_text, record_writers

_HEADINGS = ("started", "commit", "version", "label", "time ms", "change", "")
_NUMBERS = ("time ms", "change")
_LASTING = ("slower", "faster", "failing", "fixed")
History = Sequence[Point]


def _change(point: Point) -> str:
    return "" if point.change is None else f"{point.change - 1:+.1%}"


def _cells(point: Point) -> list[str]:
    remark = point.event or ("" if point.time_ms else point.status.lower())
    texts = (point.started, short_commit(point.commit or ""), point.backend_version, point.label)
    figures = [three_digits(point.time_ms), _change(point)]
    return [*(printable(text or "") for text in texts), *figures, remark]


def _title(point: Point) -> str:
    problem = f"{point.name} ({point.problem})" if point.name else point.problem
    threads = counted(point.threads, "thread")
    return printable(f"{problem} on {point.backend}; {point.cpu}, {point.isa}, {threads}")


def _series(history: History) -> Iterator[list[Point]]:
    return (list(points) for _, points in groupby(history, lambda point: point.series))


def summary(history: History) -> Iterator[str]:
    steps = [point for point in history if point.event in _LASTING]
    for point in sorted(steps, key=lambda point: point.started):
        when = " ".join(filter(None, (short_commit(point.commit or ""), point.label)))
        what = " ".join(filter(None, (point.event, _change(point))))
        where = f"{point.name or point.problem} on {point.backend}"
        yield printable(f"{what} at {when or point.started}: {where}")
    series = len({point.series for point in history})
    yield f"{counted(len(steps), 'step')} in {series} series"


def _table(history: History, stream: TextIO) -> None:
    for points in _series(history):
        rows = [list(_HEADINGS), *map(_cells, points)]
        columns = [
            [text.rjust(width) if column[0] in _NUMBERS else text.ljust(width) for text in column]
            for column in zip(*rows, strict=True)
            if any(column[1:]) and (width := max(map(len, column)))
        ]
        lines = (f"  {'  '.join(cells)}".rstrip() for cells in zip(*columns, strict=True))
        print(_title(points[-1]), *lines, "", sep="\n", file=stream)
    print(*summary(history), sep="\n", file=stream)


def _markdown(history: History, stream: TextIO) -> None:
    for points in _series(history):
        table = markdown_table(_HEADINGS, _NUMBERS, map(_cells, points))
        stream.write(f"{markdown_text(_title(points[-1]))}\n\n{table}\n")
    stream.writelines(f"- {markdown_text(line)}\n" for line in summary(history))


WRITERS: dict[str, WriteAll] = {"table": _table, "markdown": _markdown, **record_writers(Point)}
