"""A descriptor with its option lists, and the problems that it expands to."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, product, repeat, starmap
from typing import Any

from dnnbench.core.descriptor import split_name
from dnnbench.core.errors import InputError, at, shorten
from dnnbench.core.host import Choices
from dnnbench.core.settings import Settings
from dnnbench.models.layers import InModel
from dnnbench.sets.braces import Braces, parse_braces
from dnnbench.sets.coverage import Coverage
from dnnbench.spec.problem import Driver, Problem

MOST_PROBLEMS = 10_000_000
OptionLists = Mapping[str, tuple[Any, ...]]
LIKE_THE_MODEL = (("cold_cache", "auto"),)
"""The settings of a model's layer."""


@dataclass(frozen=True)
class ImplFilter:
    """benchdnn's --impl (`wanted`) or --skip-impl: substrings of implementations' names."""

    wanted: bool
    parts: tuple[str, ...]

    def __str__(self) -> str:
        return f"--{'impl' if self.wanted else 'skip-impl'}={','.join(self.parts)}"

    def accepts(self, impl: str) -> bool:
        return any(part in impl for part in self.parts) == self.wanted


ANY_IMPL = ImplFilter(wanted=False, parts=())


@dataclass(frozen=True)
class Entry:
    """A problem to run.

    `variant` gives the options that tell it from the others of its family. `settings` are those
    fields of Settings that its batch file changed. `choices` are a plan that is being tuned.
    `swept` is the descriptor with braces that it comes from. `logged_ms`, `coverage` and
    `in_model` come from an import. The rest is for benchdnn's output.
    """

    problem: Problem
    name: str = ""
    count: int = 1
    impl_filter: ImplFilter | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    variant: str = ""
    switches: tuple[tuple[str, str], ...] = ()
    typed_name: str = ""
    minibatch_option: int = 0
    choices: Choices = ()
    swept: str | None = None
    logged_ms: float | None = None
    coverage: Coverage | None = None
    in_model: InModel | None = None

    @property
    def model_id(self) -> str | None:
        whole = self.in_model.whole if self.in_model else self.problem
        return getattr(whole, "digest", None)

    def applied_to(self, settings: Settings) -> Settings:
        return replace(settings, **dict(self.settings)) if self.settings else settings


@dataclass(frozen=True)
class Family:
    """`lists` need hold only the options that were given. With `braces`, the shape is their
    first, and a name may be None for that of each descriptor. `variant` and `swept` are as in an
    Entry."""

    driver: Driver
    shape: Any
    typed_name: str | None
    lists: OptionLists
    count: int | None = None
    match: re.Pattern[str] | None = None
    impl_filter: ImplFilter | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    switches: tuple[tuple[str, str], ...] = ()
    braces: Braces | None = None
    variant: str = ""
    swept: str | None = None
    logged_ms: float | None = None
    coverage: Coverage | None = None
    in_model: InModel | None = None

    @staticmethod
    def parsed(driver: Driver, descriptor: str, place: str) -> "Family":
        if braces := parse_braces(descriptor, place):
            shape, _ = driver.parse_shape(braces.first)
            return Family(driver, shape, None, {}, braces=braces, swept=braces.typed)
        return Family(driver, *driver.parse_shape(descriptor), {})

    @property
    def repeats(self) -> int:
        return int(dict(self.switches).get("repeats-per-prb", 1))

    @property
    def size(self) -> int:
        """The number of problems before --match."""
        shapes = self.braces.size if self.braces else 1
        return shapes * self.repeats * math.prod(map(len, self._axes()))

    def shapes(self) -> Iterator[tuple[Any, str, str]]:
        """Each with its name as typed, and what tells it from the others."""
        if not self.braces:
            yield self.shape, self.typed_name or "", self.variant
            return
        for descriptor, variant in self.braces.descriptors():
            with at(f"{self.braces.place} gives {shorten(descriptor)}"):
                shape, name = self.driver.parse_shape(descriptor)
            yield shape, name if self.typed_name is None else self.typed_name, variant

    def _axes(self) -> list[list[tuple[Any, ...]]]:
        """Of the product. An option that needs the one before it shares that one's axis."""
        axes: list[list[tuple[Any, ...]]] = []
        for option in self.driver.options:
            values = self.lists.get(option.name) or option.default_values
            if option.only_with:
                unset = option.only_with.default_values
                axes[-1] = [
                    (*first, value)
                    for first in axes[-1]
                    for value in (values[:1] if first == unset else values)
                ]
            else:
                axes.append([(value,) for value in values])
        return axes

    def entries(self) -> Iterator[Entry]:
        return chain.from_iterable(starmap(self._entries_of, self.shapes()))

    def _entries_of(self, shape: Any, typed_name: str, told: str) -> Iterator[Entry]:
        options = self.driver.options
        name, count = split_name(typed_name)
        count = count if self.count is None else self.count
        crossed = [each for each in options if len(self.lists.get(each.name, ())) > 1]
        names = [option.name for option in options]
        for values in product(*self._axes()):
            named = dict(zip(names, chain(*values), strict=True))
            problem = self.driver.build(shape, named)
            if self.match and not self.match.search(self._searched_text(problem, typed_name)):
                continue
            variant = [told, *(f"{each.name}={each.show(named[each.name])}" for each in crossed)]
            entry = Entry(
                problem, name, count, self.impl_filter, self.settings, " ".join(variant).lstrip(),
                self.switches, typed_name, named.get("mb", 0), swept=self.swept,
                logged_ms=self.logged_ms, coverage=self.coverage, in_model=self.in_model,
            )  # fmt: skip
            yield from repeat(entry, self.repeats)

    def _searched_text(self, problem: Problem, typed_name: str) -> str:
        """The repro line, but for its global options."""
        impl_filter = [str(self.impl_filter)] if self.impl_filter else []
        words = [*problem.words(), *impl_filter, problem.descriptor(typed_name)]
        return " ".join([f"--{self.driver.name}", *words])


def check_total(total: int) -> int:
    if total > MOST_PROBLEMS:
        raise InputError(
            f"more than {MOST_PROBLEMS:,} problems after crossing the option lists and sweeps; "
            "shorten them or split the run"
        )
    return total
