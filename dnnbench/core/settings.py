"""How problems are run, as opposed to what they are."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dnnbench.core.errors import InputError
from dnnbench.core.values import parse_integer, parse_number, parse_word

FILLS = ("exact", "real", "hard")
LOADED = "loaded"
# What `--cold-cache auto` may come to, besides none and wei: weights that the last cache holds.
OUT_OF_L2 = "l2"
# Shares need no more than a glance. Times that others are held against need a quiet moment.
FULL_PROFILE_SECONDS = 2
_MODES = ("C", "P", "CP", "PC", "L", "I", "R", "B", "F", "S")
_SHORTEST_MS, _LONGEST_MS = 10, 60000


@dataclass(frozen=True)
class Settings:
    mode: str = "CP"
    fills: tuple[str, ...] = ("exact", "real")
    seed: int = 0
    fresh_seed: int | None = None
    max_ms: float = 500
    fix_times: int = 0
    cold_cache: str = "none"
    start: int = 0
    timeout: float = 600
    dump: Path | None = None
    load: Path | None = None
    finds_roof: bool = True
    challenges: bool = True
    profile_seconds: float = 0.5

    @property
    def checks(self) -> bool:
        return "C" in self.mode

    @property
    def times(self) -> bool:
        return is_timed(self.mode)


BENCHDNN_SETTINGS = Settings(mode="C", fills=("exact",), max_ms=3000)


def is_timed(mode: str) -> bool:
    return bool(set(mode) & set("PFS"))


def parse_mode(text: str) -> str:
    return parse_word("mode", text, _MODES).replace("PC", "CP")


def parse_fills(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(parse_word("fill", word.strip(), FILLS) for word in text.split(",")))


def parse_max_ms(text: str) -> float:
    return min(max(parse_number(text), _SHORTEST_MS), _LONGEST_MS)


def parse_timeout(text: str) -> float:
    seconds = parse_number(text)
    if seconds <= 0:
        raise InputError("the limit must be more than 0 seconds")
    return seconds


def parse_cold_cache(text: str) -> str:
    return parse_word("cold-cache mode", text, ("none", "wei", "all", "auto"))


# The settings that a batch file may change: option -> (field, parser).
FILE_SETTINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "mode": ("mode", parse_mode),
    "max-ms-per-prb": ("max_ms", parse_max_ms),
    "fix-times-per-prb": ("fix_times", parse_integer),
    "cold-cache": ("cold_cache", parse_cold_cache),
    "start": ("start", parse_integer),
}
