"""`random --where`: conditions on a problem, and changes to its sizes that make them hold."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dnnbench.core.errors import InputError, at, shorten, unknown
from dnnbench.core.values import parse_integer
from dnnbench.spec.problem import Driver, Problem
from dnnbench.spec.sampler import Sampler

_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le, ">=": operator.ge, "!=": operator.ne, "==": operator.eq,
    "<": operator.lt, ">": operator.gt, "=": operator.eq,
}  # fmt: skip
_CONDITION = re.compile(rf"([a-z][a-z0-9_-]*)(?:%([0-9]+))?({'|'.join(_RELATIONS)})([^<>=!]+)")
_FORMS = "kh=1, oc<16, ic%8=0, ih=iw or kh=1,3"
_DRAWS_FOR_NAMES, _NEARBY = 50, 16


def _sizes(problem: Problem) -> dict[str, int]:
    rank = len(next(iter(problem.tensors.values())).dims)
    return {"rank": rank} | problem.named_dims()


@dataclass(frozen=True)
class OptionCondition:
    name: str
    values: tuple[Any, ...]
    is_wanted: bool

    def holds(self, problem: Problem) -> bool:
        return (problem.values().get(self.name) in self.values) == self.is_wanted


@dataclass(frozen=True)
class SizeCondition:
    """Each of `operands` is a number, or the name of another size."""

    name: str
    modulus: int | None
    relation: str
    operands: tuple[int | str, ...]

    def _numbers(self, sizes: Mapping[str, int]) -> list[int] | None:
        """None if the problem lacks one of the sizes, as a 1D convolution lacks kh."""
        if any(isinstance(n, str) and n not in sizes for n in (self.name, *self.operands)):
            return None
        return [sizes[each] if isinstance(each, str) else each for each in self.operands]

    def _accepts(self, size: int, numbers: Sequence[int]) -> bool:
        value = size % self.modulus if self.modulus else size
        verdicts = (_RELATIONS[self.relation](value, each) for each in numbers)
        return all(verdicts) if self.relation == "!=" else any(verdicts)

    def holds(self, problem: Problem) -> bool:
        numbers = self._numbers(sizes := _sizes(problem))
        return numbers is not None and self._accepts(sizes[self.name], numbers)

    def resized(self, problem: Problem, sampler: Sampler) -> str | None:
        """A descriptor where it holds. Waiting for one to be drawn could take for ever."""
        numbers = self._numbers(_sizes(problem))
        if numbers is None or self.name not in problem.named_dims():
            return None
        centres = (
            [n + turn * self.modulus for n in numbers for turn in range(4)]
            if self.modulus
            else numbers
        )
        least = 0 if self.name[0] in "pd" and not self.name[-1].isdigit() else 1
        near = {n + step for n in centres for step in range(-_NEARBY, _NEARBY + 1)}
        fitting = [size for size in sorted(near) if size >= least and self._accepts(size, numbers)]
        return problem.descriptor_with(self.name, sampler.pick(*fitting)) if fitting else None


Condition = OptionCondition | SizeCondition


def _known_sizes(example: Callable[[int], Problem]) -> list[str]:
    names = (name for number in range(_DRAWS_FOR_NAMES) for name in example(number).named_dims())
    return list(dict.fromkeys([*names, "rank"]))


def _parse(text: str, driver: Driver, sizes: Sequence[str]) -> Condition:
    if not (match := _CONDITION.fullmatch("".join(text.split()))):
        raise InputError(f"expected one comparison, as in {_FORMS}; repeat --where for more")
    name, modulus, relation, operands = match.groups()
    is_equality = relation in ("=", "==", "!=")
    if name not in sizes and (option := driver.find_option(name)):
        if modulus or not is_equality:
            raise InputError(f"{name} is an option, which takes only = and !=")
        return OptionCondition(option.name, option.parse_list(operands), relation != "!=")
    if "," in operands and not is_equality:
        raise InputError("only = and != take a list")
    values = [each if each[:1].isalpha() else parse_integer(each) for each in operands.split(",")]
    for each in (each for each in (name, *values) if isinstance(each, str) and each not in sizes):
        raise unknown(f"size of {driver.name}", each, sizes)
    return SizeCondition(
        name, parse_integer(modulus, 1) if modulus else None, relation, tuple(values)
    )


def parse_conditions(
    texts: Sequence[str], driver: Driver, example: Callable[[int], Problem]
) -> list[Condition]:
    """`example` gives random problems, which show the names that sizes have."""
    sizes, conditions = _known_sizes(example) if texts else [], []
    for text in texts:
        with at(f"--where {shorten(text)}"):
            conditions.append(_parse(text, driver, sizes))
    return conditions
