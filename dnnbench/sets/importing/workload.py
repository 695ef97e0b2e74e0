"""The layers that an import finds, merged, and what it leaves out."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from dnnbench.core.errors import InputError, Unsupported, at, shorten
from dnnbench.core.values import LARGEST_INTEGER
from dnnbench.primitives import find_driver
from dnnbench.primitives.base import Problem

# What stands in where a workload does not tell a value. Neither changes a kernel's speed.
UNKNOWN_SCALE, UNKNOWN_ZERO_POINT = "0.5", "1"


def build_problem(driver_name: str, options: Mapping[str, str], descriptor: str) -> Problem:
    driver = find_driver(driver_name)
    with at(shorten(descriptor)):
        shape, _ = driver.parse(descriptor)
    lists = {each.name: each.parse_list(options.get(each.name, "")) for each in driver.options}
    return driver.build(shape, {name: values[0] for name, values in lists.items()})


def _identity(problem: Any) -> Problem:
    """A quantized model's layers each have scales of their own, and are the same work."""
    attributes = problem.attributes
    scales, zero_points = (
        tuple(replace(each, value=0) for each in quantizers)
        for quantizers in (attributes.scales, attributes.zero_points)
    )
    blank = replace(attributes, scales=scales, zero_points=zero_points)
    same: Problem = replace(problem, attributes=blank)
    return same


def _options(problem: Problem) -> dict[str, str]:
    parts = (word[2:].partition("=") for word in problem.words())
    return {name: value if has_value else "true" for name, has_value, value in parts}


@dataclass
class _Layer:
    problem: Problem
    name: str
    count: int = 0


class Workload:
    def __init__(self, keeps_values: bool = False) -> None:
        """With `keeps_values`, problems that differ in a scale or zero point stay apart."""
        self._keeps_values = keeps_values
        self._layers: dict[Problem, _Layer] = {}
        self._omitted: Counter[tuple[str, str]] = Counter()
        self.remarks: set[str] = set()
        self.paths: Collection[Path] = ()

    def __len__(self) -> int:
        return len(self._layers)

    def add(self, problem: Problem, name: str = "", count: int = 1) -> None:
        try:
            problem.validate()
        except (InputError, Unsupported) as error:
            self.omit(problem.driver, str(error), count)
        else:
            key = problem if self._keeps_values else _identity(problem)
            self._layers.setdefault(key, _Layer(problem, name)).count += count

    def omit(self, what: str, why: str, count: int = 1) -> None:
        self._omitted[shorten(what, 40), why] += count

    def omissions(self) -> Iterator[str]:
        by_reason: dict[str, list[str]] = {}
        for (what, why), count in self._omitted.most_common():
            by_reason.setdefault(why, []).append(f"{count} {what}")
        return (f"left out {', '.join(kinds)}: {why}" for why, kinds in by_reason.items())

    def summary(self) -> str:
        layers = sum(layer.count for layer in self._layers.values())
        return f"{layers} layers as {len(self)} problems"

    def _document(self, driver: str, description: str) -> str:
        layers = [layer for layer in self._layers.values() if layer.problem.driver == driver]
        options = [_options(layer.problem) for layer in layers]
        shared = {k: v for k, v in options[0].items() if all(each.get(k) == v for each in options)}
        lines = [f"driver: {driver}", f"description: {_flow([description])[1:-1]}"]
        lines += [f"options: {_flow(shared)}"] * bool(shared) + ["problems:"]
        for number, (layer, own) in enumerate(zip(layers, options, strict=True), start=1):
            fields = {
                "name": layer.name or f"{driver}{number}",
                "count": None if layer.count == 1 else min(layer.count, LARGEST_INTEGER),
                "desc": layer.problem.descriptor(),
                "options": {k: v for k, v in own.items() if k not in shared} or None,
            }
            lines.append(f"  - {_flow({k: v for k, v in fields.items() if v is not None})}")
        return "".join(f"{line}\n" for line in lines)

    def as_yaml(self, description: str) -> str:
        drivers = dict.fromkeys(layer.problem.driver for layer in self._layers.values())
        return "---\n".join(self._document(driver, description) for driver in drivers)


def _flow(collection: object) -> str:
    text = yaml.safe_dump(
        collection, default_flow_style=True, sort_keys=False, width=LARGEST_INTEGER
    )
    return text.strip()
