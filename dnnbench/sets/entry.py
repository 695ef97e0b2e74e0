"""A descriptor with its option lists, and the problems that it expands to."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from dnnbench.core.descriptor import split_name
from dnnbench.core.errors import InputError
from dnnbench.primitives.base import Driver, Problem

MOST_PROBLEMS = 10_000_000
OptionLists = Mapping[str, tuple[Any, ...]]


@dataclass(frozen=True)
class ImplFilter:
    """benchdnn's --impl (`wanted`) or --skip-impl: substrings of implementations' names."""

    wanted: bool
    parts: tuple[str, ...]

    def accepts(self, impl: str) -> bool:
        return any(part in impl for part in self.parts) == self.wanted


@dataclass(frozen=True)
class Entry:
    """A problem to run.

    `variant` gives the options that tell it from the others of its family. `settings` are those
    fields of Settings that its batch file changed.
    """

    problem: Problem
    name: str = ""
    count: int = 1
    impl_filter: ImplFilter | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    variant: str = ""


@dataclass(frozen=True)
class Family:
    """`lists` need hold only the options that were given."""

    driver: Driver
    shape: Any
    typed_name: str
    lists: OptionLists
    count: int | None = None
    match: re.Pattern[str] | None = None
    impl_filter: ImplFilter | None = None
    settings: tuple[tuple[str, Any], ...] = ()

    @property
    def size(self) -> int:
        """The number of problems before --match."""
        return math.prod(map(len, self.lists.values()))

    def entries(self) -> Iterator[Entry]:
        options = self.driver.options
        lists = [self.lists.get(each.name) or each.parse_list("") for each in options]
        name, count = split_name(self.typed_name)
        count = count if self.count is None else self.count
        crossed = [each for each in options if len(self.lists.get(each.name, ())) > 1]
        for values in product(*lists):
            named = {option.name: value for option, value in zip(options, values, strict=True)}
            problem = self.driver.build(self.shape, named)
            if self.match:
                suffix = f"n{self.typed_name}" if self.typed_name else ""
                if not self.match.search(f"--{self.driver.name} {problem}{suffix}"):
                    continue
            variant = " ".join(f"{each.name}={each.show(named[each.name])}" for each in crossed)
            yield Entry(problem, name, count, self.impl_filter, self.settings, variant)


def check_total(total: int) -> int:
    if total > MOST_PROBLEMS:
        raise InputError(
            f"more than {MOST_PROBLEMS:,} problems after crossing the option lists; "
            "shorten the lists or split the run"
        )
    return total
