"""What the command line imposes on every problem, and what is known of them all before a run."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from dnnbench.core.result import WHOLE_MODEL
from dnnbench.sets.entry import Family, ImplFilter, OptionLists, check_total


@dataclass(frozen=True)
class Overrides:
    """`texts` are driver options as typed. Each applies to the drivers that have it.
    `defaults` are the same, but give way to a problem's own."""

    texts: Mapping[str, str] = field(default_factory=dict)
    match: re.Pattern[str] | None = None
    impl_filter: ImplFilter | None = None
    fixed_settings: frozenset[str] = frozenset()
    defaults: Mapping[str, str] = field(default_factory=dict)
    _parsed: dict[str, list[OptionLists]] = field(default_factory=dict)

    def applied(self, family: Family) -> Family:
        driver = family.driver
        if driver.name not in self._parsed:
            self._parsed[driver.name] = [
                {o.name: o.parse_list(texts[o.name]) for o in driver.options if o.name in texts}
                for texts in (self.defaults, self.texts)
            ]
        defaults, imposed = self._parsed[driver.name]
        layer = family.in_model
        if layer and imposed.get("attr-fpmath") == ("strict",):
            # A model's layers are so already, and may say more of their integer weights.
            imposed = {name: values for name, values in imposed.items() if name != "attr-fpmath"}
        is_the_same_work = all(name.endswith("tag") for name in imposed)
        return replace(
            family,
            lists={**defaults, **family.lists, **imposed},
            logged_ms=family.logged_ms if is_the_same_work else None,
            in_model=replace(layer, layers=()) if layer and imposed else layer,
            match=self.match or family.match,
            impl_filter=self.impl_filter or family.impl_filter,
            settings=tuple(pair for pair in family.settings if pair[0] not in self.fixed_settings),
        )


@dataclass(frozen=True)
class Survey:
    """`size` counts problems before --match. A mode of None is the command line's."""

    size: int = 0
    drivers: frozenset[str] = frozenset()
    modes: frozenset[str | None] = frozenset()
    is_filtered: bool = False
    engines: frozenset[str] = frozenset()
    # Of the models that run whole.
    formats: frozenset[str] = frozenset()

    @staticmethod
    def of(family: Family) -> "Survey":
        size = check_total(family.size)
        for _ in family.shapes():  # A sweep may hold a bad descriptor anywhere.
            pass
        modes = frozenset([dict(family.settings).get("mode")])
        engines = frozenset([dict(family.switches).get("engine", "cpu")])
        drivers = frozenset([family.driver.name])
        formats = frozenset([family.shape.format] if WHOLE_MODEL in drivers else [])
        return Survey(size, drivers, modes, bool(family.match), engines, formats)

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            check_total(self.size + other.size),
            self.drivers | other.drivers,
            self.modes | other.modes,
            self.is_filtered or other.is_filtered,
            self.engines | other.engines,
            self.formats | other.formats,
        )


class Source(Protocol):
    @property
    def paths(self) -> Collection[Path]:
        """The files that the survey read."""

    def survey(self) -> Survey:
        """Reads all of the input, so that an error in it is found before anything runs."""

    def families(self) -> Iterator[Family]: ...


@dataclass(frozen=True)
class Listed:
    """`unchanged` are the families before the command line's options apply."""

    unchanged: Sequence[Family]
    paths: Collection[Path]
    overrides: Overrides

    def families(self) -> Iterator[Family]:
        return map(self.overrides.applied, self.unchanged)

    def survey(self) -> Survey:
        return sum(map(Survey.of, self.families()), Survey())


@dataclass(frozen=True)
class Joined:
    sources: Sequence[Source]

    @property
    def paths(self) -> Collection[Path]:
        return {path for source in self.sources for path in source.paths}

    def survey(self) -> Survey:
        return sum((source.survey() for source in self.sources), Survey())

    def families(self) -> Iterator[Family]:
        return (family for source in self.sources for family in source.families())
