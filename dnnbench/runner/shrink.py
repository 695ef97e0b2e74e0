"""Cuts a failing problem down, one step at a time, for as long as it fails in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from dnnbench.core.result import Result
from dnnbench.primitives import find_driver
from dnnbench.primitives.base import Problem
from dnnbench.runner.session import Site
from dnnbench.sets.entry import Entry

SHRINKABLE = ("FAILED", "CRASHED", "TIMEOUT")
_LISTS = ("attr-post-ops", "attr-scales", "attr-zero-points")


def _plainer(problem: Problem) -> Iterator[Problem]:
    """With one option back at its default, or one term of a chain dropped."""
    driver, values = find_driver(problem.driver), problem.values()
    defaults = {option.name: option.default_values[0] for option in driver.options}
    shape, _ = driver.parse(problem.descriptor())
    for name, value in values.items():
        terms = range(len(value)) if name in _LISTS else ()
        for plainer in (defaults[name], *(value[:i] + value[i + 1 :] for i in terms)):
            if plainer != value:
                yield driver.build(shape, {**defaults, **values, name: plainer})


class Shrinker:
    """`entry` and `result` are always those of the smallest failure so far."""

    def __init__(self, site: Site, entry: Entry, result: Result) -> None:
        self._site, self.entry, self.result = site, replace(entry, name=""), result
        self._tried = {entry.problem}

    @property
    def attempts(self) -> int:
        return len(self._tried) - 1

    def _still_fails(self, problem: Problem) -> bool:
        if problem in self._tried:
            return False
        self._tried.add(problem)
        entry = replace(self.entry, problem=problem)
        for _, (result,) in self._site.run([(0, entry)]):
            if result.status == self.result.status:
                self.entry, self.result = entry, result
        return self.entry is entry

    def run(self, on_step: Callable[[], None]) -> None:
        while any(
            self._still_fails(candidate)
            for ways in (find_driver(self.entry.problem.driver).smaller, _plainer)
            for candidate in ways(self.entry.problem)
        ):
            on_step()
