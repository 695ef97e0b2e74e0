"""The layers that an import finds, merged, and what it leaves out."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.core.options import option_words
from dnnbench.core.postops import PostOp
from dnnbench.core.values import LARGEST_INTEGER
from dnnbench.models.layers import InModel, LayerNodes
from dnnbench.sets.coverage import Coverage, Omission, percent
from dnnbench.sets.entry import LIKE_THE_MODEL, Family
from dnnbench.spec import find_driver
from dnnbench.spec.problem import Problem


def _identity(problem: Problem) -> Problem:
    """A quantized model's layers each have scales of their own, and are the same work."""
    attributes = problem.attributes
    scales, zero_points = (
        tuple(replace(each, value=0) for each in quantizers)
        for quantizers in (attributes.scales, attributes.zero_points)
    )
    chain = attributes.post_ops
    if scales:  # Some drivers have no scale of dst, and a linear post-op stands for it.
        chain = tuple(PostOp(op.name) if op.name == "linear" else op for op in chain)
    blank = replace(attributes, scales=scales, zero_points=zero_points, post_ops=chain)
    return problem.but(attributes=blank)


def _options(problem: Problem) -> dict[str, str]:
    parts = (word[2:].partition("=") for word in option_words(problem.options, problem.values()))
    return {name: value if has_value else "true" for name, has_value, value in parts}


@dataclass
class _Layer:
    problem: Problem
    count: int = 0
    names: list[str] = field(default_factory=list)
    logged: list[float] = field(default_factory=list)
    occurrences: list[tuple[str, ...]] = field(default_factory=list)


class Workload:
    """`measured` says where its times are from, and `covered_ms` is that of the layers."""

    def __init__(self, keeps_values: bool = False) -> None:
        """With `keeps_values`, problems that differ in a scale or zero point stay apart."""
        self._keeps_values = keeps_values
        self._layers: dict[Problem, _Layer] = {}
        self._omitted: dict[tuple[str, str], tuple[float, int]] = {}
        self.remarks: set[str] = set()
        self.paths: Collection[Path] = ()
        self.in_model: InModel | None = None
        self.left_out_nodes = frozenset[str]()
        self.measured, self.covered_ms = "", 0.0

    def __len__(self) -> int:
        return len(self._layers)

    def add(
        self,
        problem: Problem,
        name: str = "",
        count: int = 1,
        logged: Sequence[float] = (),
        nodes: tuple[str, ...] = (),
    ) -> None:
        """`logged` are the milliseconds of its calls, and `nodes` a model's that it stands for."""
        try:
            problem.validate()
        except (InputError, Unsupported) as error:
            self.omit(problem.driver, str(error), count, sum(logged))
            return
        key = problem if self._keeps_values else _identity(problem)
        layer = self._layers.setdefault(key, _Layer(problem))
        layer.count += count
        layer.names += [name] * bool(name)
        layer.logged += logged
        layer.occurrences += [nodes] * bool(nodes)
        self.covered_ms += sum(logged)

    def omit(self, what: str, why: str, count: int = 1, milliseconds: float = 0) -> None:
        key = shorten(what, 40), why
        time_so_far, count_so_far = self._omitted.get(key, (0, 0))
        self._omitted[key] = time_so_far + milliseconds, count_so_far + count

    def coverage(self) -> Coverage:
        whole = self.covered_ms + sum(time for time, _ in self._omitted.values())
        ranked = sorted(self._omitted.items(), key=lambda item: item[1], reverse=True)
        left_out = tuple(
            Omission(what, count, why, time / whole if whole else None)
            for (what, why), (time, count) in ranked
        )
        if not whole:
            return Coverage(left_out)
        return Coverage(left_out, self.covered_ms / whole, f"{whole:.4g} ms in {self.measured}")

    def layer_nodes(self) -> tuple[LayerNodes, ...]:
        return tuple(
            LayerNodes(f"{each.problem.driver} {each.problem}", each.names[0], each.problem.ops,
                       tuple(each.occurrences))
            for each in self._layers.values()
        )  # fmt: skip

    def families(
        self, in_model: InModel, settings: tuple[tuple[str, Any], ...]
    ) -> Iterator[Family]:
        """Of a model's layers, driver by driver. The one with the most work comes first."""
        coverage, work = self.coverage(), Counter[str]()
        for layer in self._layers.values():
            work[layer.problem.driver] += layer.count * layer.problem.ops
        numbered = enumerate(self._layers.values())
        for index, layer in sorted(numbered, key=lambda pair: -work[pair[1].problem.driver]):
            problem, texts = layer.problem, _options(layer.problem)
            driver = find_driver(problem.driver)
            lists = {o.name: o.parse_list(texts[o.name]) for o in driver.options if o.name in texts}
            yield Family(
                driver, problem.shape, layer.names[0], lists, layer.count,
                settings=LIKE_THE_MODEL + settings, coverage=coverage,
                in_model=replace(in_model, index=index),
            )  # fmt: skip

    def omissions(self) -> list[str]:
        return [f"left out {line}" for line in self.coverage().by_reason()]

    def summary(self) -> str:
        layers, coverage = sum(layer.count for layer in self._layers.values()), self.coverage()
        text = f"{layers} layers as {len(self)} problems"
        if coverage.share is None:
            return text
        return f"{text}, which take {percent(coverage.share)} of {coverage.measured}"

    def _coverage_lines(self) -> list[str]:
        coverage, lines = self.coverage(), []
        if coverage.share is not None:
            lines += [f"  share: {coverage.share:.4f}", f"  measured: {_scalar(coverage.measured)}"]
        lines += ["  left_out:"] * bool(coverage.left_out)
        for each in coverage.left_out:
            fields = {
                "operator": each.operator, "count": min(each.count, LARGEST_INTEGER),
                "share": each.share and float(f"{each.share:.3g}"), "reason": each.reason,
            }  # fmt: skip
            lines.append(f"    - {_fields(fields)}")
        return ["coverage:", *lines] if lines else []

    def _document(self, driver: str, heading: Sequence[str]) -> str:
        layers = [layer for layer in self._layers.values() if layer.problem.driver == driver]
        options = [_options(layer.problem) for layer in layers]
        shared = {k: v for k, v in options[0].items() if all(each.get(k) == v for each in options)}
        lines = [f"driver: {driver}", *heading]
        lines += [f"options: {_flow(shared)}"] * bool(shared) + ["problems:"]
        for number, (layer, own) in enumerate(zip(layers, options, strict=True), start=1):
            names = list(dict.fromkeys(layer.names))
            fields = {
                "name": names[0] if names else f"{driver}{number}",
                "count": None if layer.count == 1 else min(layer.count, LARGEST_INTEGER),
                "desc": layer.problem.descriptor(),
                "options": {k: v for k, v in own.items() if k not in shared} or None,
                "logged_ms": float(f"{median(layer.logged):.6g}") if layer.logged else None,
                "layers": names if len(names) > 1 and not self._keeps_values else None,
            }
            lines.append(f"  - {_fields(fields)}")
        return "".join(f"{line}\n" for line in lines)

    def as_yaml(self, description: str) -> str:
        first, *others = dict.fromkeys(layer.problem.driver for layer in self._layers.values())
        heading = [f"description: {_scalar(description)}", *self._coverage_lines()]
        if model := self.in_model:
            heading.append(f"model: {_fields({'file': model.file, 'bytes': model.touched_bytes})}")
        documents = (self._document(driver, []) for driver in others)
        return "---\n".join([self._document(first, heading), *documents])


def _scalar(text: str) -> str:
    return _flow([text])[1:-1]


def _fields(fields: Mapping[str, object]) -> str:
    return _flow({key: value for key, value in fields.items() if value is not None})


def _flow(collection: object) -> str:
    text = yaml.safe_dump(
        collection, default_flow_style=True, sort_keys=False, width=LARGEST_INTEGER
    )
    return text.strip()
