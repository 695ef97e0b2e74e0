"""Inputs and references, kept for the next problems that differ only in layouts."""

from dataclasses import dataclass, field

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.expected import Expected
from dnnbench.core.settings import Settings
from dnnbench.runner.fresh_inputs import moved
from dnnbench.runner.load import load
from dnnbench.spec.problem import Problem

_BUDGET_BYTES = 72 << 20
# The inputs and their reference with its two bounds, twice; and a little for Python's own objects.
_BYTES_PER_ELEMENT, _BYTES_PER_CASE = 18, 4096


@dataclass
class Case:
    inputs: Tensors
    size: int
    is_kept: bool = True
    is_fresh: bool = False
    _references: dict[Problem, dict[str, Expected]] = field(default_factory=dict)
    _weaknesses: list[str | None] = field(default_factory=list)
    _later: "tuple[int, Case] | None" = None

    def expected(self, problem: Problem) -> dict[str, Expected]:
        """For the problem as a backend resolved it, which may have its own error bound."""
        key = problem.without_layouts
        if key not in self._references:
            self._references[key] = key.reference(self.inputs)
        return self._references[key]

    def weakness(self, problem: Problem) -> str | None:
        if not self._weaknesses:
            self._weaknesses.append(problem.weakness(self.inputs, self.expected(problem)))
        return self._weaknesses[0]

    def activations(self, problem: Problem) -> Tensors:
        return {name: self.inputs[name] for name in problem.activations}

    def with_inputs(self, changed: Tensors) -> "Case":
        return Case(self.inputs | changed, self.size, is_fresh=True) if changed else self

    def with_activations(self, problem: Problem, activations: Tensors) -> "Case":
        case = self.with_inputs(activations)
        problem.avoid_ties(case.inputs)
        return case

    def later(self, problem: Problem, seed: int) -> "Case":
        """With activations that no kernel has seen."""
        if not self._later or self._later[0] != seed:
            if not self.is_kept:
                self._references.clear()
            fresh = moved(problem, self.activations(problem), np.random.default_rng(seed))
            self._later = seed, self.with_activations(problem, fresh)
        return self._later[1]


class Cases:
    def __init__(self) -> None:
        self._kept: dict[tuple[Problem, str, int], Case] = {}
        self._size = 0

    def get(self, problem: Problem, fill: str, settings: Settings, keep: bool) -> Case:
        """With `keep`, the same problem is about to come again, so it stays whatever its size."""
        seed, folder = settings.seed, settings.load
        key = (problem.without_layouts, fill, seed)
        if case := self._kept.pop(key, None):
            self._size -= case.size
        else:
            elements = sum(spec.elements for spec in problem.tensors.values())
            inputs = load(folder, problem) if folder else problem.fill(fill, seed)
            case = Case(inputs, _BYTES_PER_ELEMENT * elements + _BYTES_PER_CASE)
        budget = max(_BUDGET_BYTES, case.size * keep)
        case.is_kept = case.size <= budget
        if case.is_kept:
            self._kept[key] = case
            self._size += case.size
        while self._size > budget:
            self._size -= self._kept.pop(next(iter(self._kept))).size
        return case
