"""How a driver declares its options."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dnnbench.core.errors import InputError, at, shorten


@dataclass(frozen=True)
class Option:
    """An option whose comma list is an axis of the product of problems.

    Repro lines print options by `rank`. Under --canonical they print a default too: as `canonical`
    if that is not empty, and not at all if it is None. `alias` is an older name. With
    `takes_empty`, an empty item of a list is the default. While the option `only_with` has its
    default, this one means nothing, and its list gives one problem. A flag is true or false, and
    is written without a value. One that `is_always_shown` prints its default in any repro line.
    One that `is_layout` changes no value of a result. Shrinking drops the terms of one that
    `has_terms`, one at a time.
    """

    name: str
    default: str
    parse: Callable[[str], Any]
    help: str
    show: Callable[[Any], str] = str
    hidden: bool = False
    rank: int = 0
    canonical: str | None = ""
    alias: str | None = None
    takes_empty: bool = False
    only_with: "Option | None" = None
    is_flag: bool = False
    is_always_shown: bool = False
    is_layout: bool = False
    has_terms: bool = False

    @cached_property
    def default_values(self) -> tuple[Any, ...]:
        return self.parse_list("")

    def parse_items(self, items: Iterable[str]) -> tuple[Any, ...]:
        values = []
        for item in map(str.strip, items):
            if not item and self.default and not self.takes_empty:
                raise InputError(f"{self.name} has an empty item; remove the stray comma")
            with at(f"{self.name}={shorten(item)}"):
                values.append(self.parse(item or self.default))
        return tuple(values)

    def parse_list(self, text: str) -> tuple[Any, ...]:
        """An empty text stands for the default."""
        return self.parse_items((text or self.default).split(","))


def option_words(
    options: Iterable[Option], values: Mapping[str, Any], canonical: bool = False
) -> list[str]:
    """The values that are not the default, or with `canonical` also those that benchdnn prints."""
    words = []
    for option in sorted(options, key=lambda option: option.rank):
        default = option.default_values[0]
        value = values.get(option.name, default)
        if value != default or option.is_always_shown:
            words.append(f"--{option.name}" + f"={option.show(value)}" * (not option.is_flag))
        elif canonical and option.canonical is not None:
            words.append(f"--{option.name}={option.canonical or option.show(value)}")
    return words
