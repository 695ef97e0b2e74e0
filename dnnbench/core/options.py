"""How a driver declares its options."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dnnbench.core.errors import InputError, at, shorten


@dataclass(frozen=True)
class Option:
    """An option whose comma list is an axis of the product of problems."""

    name: str
    default: str
    parse: Callable[[str], Any]
    help: str
    show: Callable[[Any], str] = str
    hidden: bool = False

    def parse_items(self, items: Iterable[str]) -> tuple[Any, ...]:
        values = []
        for item in map(str.strip, items):
            if not item and self.default:
                raise InputError(f"{self.name} has an empty item; remove the stray comma")
            with at(f"{self.name}={shorten(item)}"):
                values.append(self.parse(item))
        return tuple(values)

    def parse_list(self, text: str) -> tuple[Any, ...]:
        """An empty text stands for the default."""
        return self.parse_items((text or self.default).split(","))


def changed_options(options: Iterable[Option], values: Mapping[str, Any]) -> list[str]:
    """The command-line words for those values that are not the default."""
    return [
        f"--{option.name}={option.show(values[option.name])}"
        for option in options
        if option.name in values and values[option.name] != option.parse(option.default)
    ]
