"""Random problems of one driver."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from dnnbench.core.errors import InputError, InputWarning, Unsupported
from dnnbench.sets.batch import BatchSource
from dnnbench.sets.entry import Family, check_total
from dnnbench.sets.overrides import Overrides, Survey
from dnnbench.sets.where import Condition, SizeCondition, parse_conditions
from dnnbench.spec.problem import Driver, Problem
from dnnbench.spec.sampler import Sampler

_MOST_DRAWS, _MOST_WHERE_DRAWS = 200, 5000


def _problems(family: Family) -> Iterator[Problem]:
    return (entry.problem for entry in replace(family, match=None).entries())


def _is_valid(family: Family) -> bool:
    try:
        for problem in _problems(family):
            problem.validate()
    except (InputError, Unsupported):
        return False
    return True


@dataclass(frozen=True)
class RandomSource:
    driver: Driver
    count: int
    seed: int
    is_model_sized: bool
    overrides: Overrides
    where: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()

    def _parsed(self, words: Sequence[str]) -> Family:
        (family,) = BatchSource(self.driver, words, self.overrides).families()
        return family

    def _drawn(self, sampler: Sampler) -> list[str]:
        draw = self.driver.model_sized if self.is_model_sized else self.driver.random
        return draw(sampler).split()

    @cached_property
    def _conditions(self) -> list[Condition]:
        def example(number: int) -> Problem:
            return next(_problems(self._parsed(self._drawn(Sampler(f"example {number}")))))

        return parse_conditions(self.where, self.driver, example)

    def _meeting_conditions(self, sampler: Sampler) -> Family | None:
        """One draw, with its sizes changed where a condition asks for others."""
        family = self._parsed(words := self._drawn(sampler))
        for condition in self._conditions:
            if condition.holds(problem := next(_problems(family))):
                continue
            if not isinstance(condition, SizeCondition):
                return None
            if not (descriptor := condition.resized(problem, sampler)):
                return None
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error", InputWarning)
                    family = self._parsed([*words[:-1], descriptor])
            except (InputError, InputWarning):
                return None
        holds = all(each.holds(p) for p in _problems(family) for each in self._conditions)
        return family if holds and _is_valid(family) else None

    def _family(self, number: int) -> Family:
        """It depends on the seed and its number alone. One that the command line's options make
        invalid is drawn again."""
        sampler = Sampler(f"{self.seed} {number}")
        if self.where:
            for _ in range(_MOST_WHERE_DRAWS):
                if found := self._meeting_conditions(sampler):
                    return found
            raise InputError(
                f"--where: no valid {self.driver.name} problem has {' and '.join(self.where)}, in "
                f"{_MOST_WHERE_DRAWS:,} draws; the conditions or options may contradict each other"
            )
        for _ in range(_MOST_DRAWS):
            family = self._parsed(self._drawn(sampler))
            if not self.overrides.texts or _is_valid(family):
                break
        return family

    def survey(self) -> Survey:
        first = Survey.of(self._family(0))
        return replace(first, size=check_total(first.size * self.count))

    def families(self) -> Iterator[Family]:
        return map(self._family, range(self.count))
