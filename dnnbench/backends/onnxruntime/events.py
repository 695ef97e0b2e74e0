"""Reads the file that ONNX Runtime's profiler writes."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from onnx import TensorProto

from dnnbench.core.layout import Dims
from dnnbench.models.kinds import PRODUCTS, kind_of
from dnnbench.models.profile import Observation

_SUFFIX = "_kernel_time"
_CODES = dict(TensorProto.DataType.items())
_FEWEST_CALLS = 3
_WITHOUT_WORK = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Shape")


class Event(NamedTuple):
    """One run of a node. `first_type` is that of its first input."""

    start: int
    microseconds: int
    name: str
    op: str
    first_type: str
    outputs: tuple[tuple[int, Dims], ...]


def _event(fields: dict[str, Any]) -> Any:
    """Each is made small as it is read, since there may be tens of thousands."""
    if "dur" not in fields or "name" not in fields:
        return fields
    given = fields.get("args") or {}
    outputs = tuple(
        (_CODES.get(kind.upper(), 0), tuple(dims))
        for output in given.get("output_type_shape", ())
        for kind, dims in output.items()
    )
    first_type = next((kind for each in given.get("input_type_shape", ()) for kind in each), "")
    op = given.get("op_name", "") if fields["name"].endswith(_SUFFIX) else ""
    name = fields["name"].removesuffix(_SUFFIX)
    return Event(fields["ts"], fields["dur"], name, op, first_type, outputs)


def read_calls(path: Path) -> list[list[Event]]:
    """The nodes of each call, in the order in which they began."""
    calls: list[list[Event]] = []
    events = json.loads(path.read_bytes(), object_hook=_event, strict=False)
    for event in sorted(events, key=lambda each: (each.start, -each.microseconds)):
        if not event.op and event.name == "model_run":
            calls.append([])
        elif event.op and calls:
            calls[-1].append(event)
    return calls


def outermost(call: Sequence[Event]) -> Iterator[Event]:
    """A Loop's time includes that of the nodes inside it."""
    busy_until = 0
    for event in call:
        if event.start >= busy_until:
            is_enclosing = kind_of([event.op]) == "control flow" or event.op.endswith("Search")
            busy_until = (event.start + event.microseconds) * is_enclosing
            yield event


def _middle_mean(values: Sequence[int]) -> float:
    """As robust as a median, but finer than the whole microseconds that it is made of."""
    quarter = (len(values) + 1) // 4
    return fmean(sorted(values)[quarter : len(values) - quarter])


def _total_microseconds(call: Sequence[Event]) -> int:
    return sum(event.microseconds for event in call)


def typical_ms(calls: Sequence[Sequence[Event]]) -> list[tuple[Event, float]]:
    """Each node's time in the quicker calls, since a busy machine only ever adds to it. What the
    profiler takes to describe a node is left out: that is the time of those that move no data."""
    runs = sorted((list(outermost(call)) for call in calls), key=_total_microseconds)
    by_node = zip(*runs[: max(_FEWEST_CALLS, len(runs) // 3)], strict=True)
    times = [(own[0], _middle_mean([each.microseconds for each in own])) for own in by_node]
    idle = sorted(time for event, time in times if event.op in _WITHOUT_WORK)
    overhead = idle[len(idle) // 4] if len(idle) > 3 else 0
    return [(event, max(time - overhead, 0) / 1e3) for event, time in times]


def observation(call: Sequence[Event]) -> Observation:
    def elements(event: Event) -> int:
        return sum(math.prod(dims) for _, dims in event.outputs)

    products = [elements(each) for each in call if kind_of([each.op]) in PRODUCTS]
    outputs = {each.name: each.outputs for each in call}
    return Observation(outputs, sum(map(elements, call)), sum(products), not all(products))
