"""One problem's time at one commit or date. docs/reference.md describes each field."""

from dataclasses import dataclass
from typing import Literal

Event = Literal["slower", "faster", "spike", "failing", "fixed"]


@dataclass(kw_only=True)
class Point:
    """`change` is its time over the level before it. `series` numbers the lines of a history."""

    series: int
    driver: str
    name: str
    problem: str
    backend: str
    isa: str
    threads: int
    cpu: str
    started: str
    commit: str | None
    label: str | None
    backend_version: str | None
    status: str
    runs: int
    time_ms: float | None
    time_spread: float | None
    change: float | None = None
    event: Event | None = None
