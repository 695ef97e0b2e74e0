"""Cuts a failing problem down, one step at a time, for as long as it fails in the same way."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from dnnbench.core.result import Result
from dnnbench.runner.session import Executor
from dnnbench.sets.entry import Entry
from dnnbench.spec.problem import Problem

SHRINKABLE = ("FAILED", "CRASHED", "TIMEOUT")


class Shrinker:
    """`entry` and `result` are always those of the smallest failure so far."""

    def __init__(self, executor: Executor, entry: Entry, result: Result) -> None:
        self._executor, self.entry, self.result = executor, replace(entry, name=""), result
        self._tried = {entry.problem}

    @property
    def attempts(self) -> int:
        return len(self._tried) - 1

    def _still_fails(self, problem: Problem) -> bool:
        if problem in self._tried:
            return False
        self._tried.add(problem)
        entry = replace(self.entry, problem=problem)
        for _, (result,) in self._executor.run([(0, entry)]):
            if result.status == self.result.status:
                self.entry, self.result = entry, result
        return self.entry is entry

    def run(self, smaller: Callable[[Any], Iterable[Problem]], on_step: Callable[[], None]) -> None:
        while any(map(self._still_fails, smaller(self.entry.problem))):
            on_step()
