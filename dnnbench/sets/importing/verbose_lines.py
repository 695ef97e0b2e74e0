"""Finds oneDNN's verbose lines among other output, also where a terminal has changed them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

MARK = re.compile(r"(?:onednn|dnnl|mkldnn)_verbose,", re.IGNORECASE)
_ANSI_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_EVENT = re.compile(
    r"(?:v[0-9]+,)?(?:[0-9.]+,)?(?:primitive,)?(?P<event>exec|create(?::\w*cache\w*)?),"
    r"(?:(?:cpu|gpu)[:0-9]*,)?"
    r"(?P<kind>\w+),(?P<rest>.*)"
)
# Unlike a prelu's shape, and whatever the application prints right after it.
_TIME = re.compile(r"[0-9]+(?:\.[0-9]*)?(?:e[-+][0-9]+)?(?![0-9.]*[x:])")
_SHAPE_FIELD = 5
# What follows a space in a line. A terminal that wraps there drops the space.
_WORD = re.compile(r"(?:diff_|f)?(?:src|wei|bia|dst|data|stats|ws)[:_][a-z]|attr-|alpha:|beta:")
_MOST_WRAPPED_ROWS = 20


class Event(NamedTuple):
    """`fields` run from the kernel's name to the shape."""

    has_run: bool
    kind: str
    fields: tuple[str, ...]
    milliseconds: float | None


def without_ansi_codes(line: str) -> str:
    return _ANSI_CODE.sub("", line) if "\x1b" in line else line


def _event(text: str) -> Event | None:
    if not (match := _EVENT.match(text)):
        return None
    fields = [field.strip() for field in match["rest"].split(",")]
    times = (n for n, field in enumerate(fields) if n >= _SHAPE_FIELD and _TIME.match(field))
    end = next(times, len(fields))
    # The shape of a tensor of one dimension looks like a time.
    end += end == _SHAPE_FIELD < len(fields) - 1 and fields[end].isdigit()
    # Under some locales its decimal point is a comma.
    has_comma = end + 1 < len(fields) and fields[end].isdigit() and fields[end + 1][:1].isdigit()
    time = _TIME.match(".".join(fields[end : end + 1 + has_comma]))
    own = tuple(fields[:end] if time or fields[-1] else fields[:-1])
    return Event(match["event"] == "exec", match["kind"], own, float(time[0]) if time else None)


def _with_following_rows(lines: Iterable[str]) -> Iterator[list[str]]:
    """What follows each mark in its line, and then the next lines that have none."""
    rows: list[str] = []
    for line in lines:
        before, *pieces = MARK.split(without_ansi_codes(line).rstrip("\r\n"))
        if rows and not pieces and len(rows) < _MOST_WRAPPED_ROWS:
            rows.append(before)
        for piece in pieces:
            yield from [rows] * bool(rows)
            rows = [piece]
    yield from [rows] * bool(rows)


def _unwrapped(rows: list[str], is_valid: Callable[[Event], bool]) -> Event | None:
    """Rows are joined until there is a time. A line may also have lost its time, and the rows
    after it may be the application's."""
    text, events = "", []
    for row in rows:
        lost_a_space = text and _WORD.match(row) and not text.endswith((",", "_", "+", " "))
        text += f" {row}" if lost_a_space else row
        if event := _event(text):
            events.append(event)
            if event.milliseconds is not None:
                break
    if len(events) < 2:
        return next(iter(events), None)
    return next(filter(is_valid, reversed(events)), events[0])


def read_events(lines: Iterable[str], is_valid: Callable[[Event], bool]) -> Iterator[Event]:
    return filter(None, (_unwrapped(rows, is_valid) for rows in _with_following_rows(lines)))
