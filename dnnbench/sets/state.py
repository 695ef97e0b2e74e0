"""The options in force at some point of a batch file, and how a token changes them."""

import re
from dataclasses import dataclass, replace
from typing import Any

from dnnbench.core.errors import InputError, at, unknown, warn
from dnnbench.core.settings import FILE_SETTINGS
from dnnbench.primitives import DRIVERS
from dnnbench.primitives.base import Driver
from dnnbench.sets.entry import ImplFilter
from dnnbench.sets.match import compile_match

_IMPL_OPTIONS = ("impl", "skip-impl", "global-impl", "global-skip-impl")
# benchdnn's switches for its own workings, which change nothing here.
_NEUTRAL_OPTIONS = (
    "allow-enum-tags-only", "attr-same-pd-check", "buffer-prefix", "canonical", "check-alg",
    "check-ref-impl", "cpu-isa-hints", "debug-check-ws", "execution-mode", "fast-ref",
    "mem-check", "mode-modifier", "num-streams", "summary", "verbose",
)  # fmt: skip
_IGNORED_OPTIONS = ("perf-template", "start", "repeats-per-prb")


def parse_impl_filter(option: str, value: str) -> ImplFilter | None:
    parts = tuple(filter(None, re.sub("[\"']", "", value).split(",")))
    if any("--" in part for part in parts):
        raise InputError(f"--{option} has run into the next option; remove the backslash")
    return ImplFilter("skip" not in option, parts) if parts else None


def _with(pairs: tuple[tuple[str, Any], ...], key: str, value: Any) -> tuple[tuple[str, Any], ...]:
    """With the key set, or removed if the value is None."""
    kept = [pair for pair in pairs if pair[0] != key]
    return tuple(sorted(kept if value is None else [*kept, (key, value)], key=lambda p: p[0]))


@dataclass(frozen=True)
class State:
    lists: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    match: re.Pattern[str] | None = None
    impl_filter: ImplFilter | None = None
    global_filter: ImplFilter | None = None
    settings: tuple[tuple[str, Any], ...] = ()

    def after(self, token: str, driver: Driver) -> "State":
        if re.fullmatch(r"-v[0-9]+", token):
            return self
        if not token.startswith("--"):
            raise InputError(f"options start with two dashes, as in -{token}")
        typed, has_value, value = token[2:].partition("=")
        name = typed.lower()
        if name == "reset" and not has_value:
            return State(global_filter=self.global_filter, settings=self.settings)
        if name in DRIVERS:
            raise InputError(f"a batch file cannot name the driver; remove {token}")
        known = [
            *(option.name for option in driver.options),
            *("batch", "reset", "match", "engine", *_IMPL_OPTIONS, *FILE_SETTINGS),
        ]
        if name not in (*known, *_NEUTRAL_OPTIONS, *_IGNORED_OPTIONS):
            raise unknown(f"{driver.name} option", f"--{typed}", (f"--{each}" for each in known))
        if not has_value or name == "reset":
            form = "--reset" if name == "reset" else f"--{name}=VALUE"
            raise InputError(f"in a batch file, write {form}, with no space")
        quoted = re.fullmatch(r"([\"'])(.*)\1", value)
        return self._set(name, quoted[2] if quoted else value, driver)

    def _set(self, name: str, value: str, driver: Driver) -> "State":
        if option := driver.option(name):
            values = option.parse_list(value) if value else None
            return replace(self, lists=_with(self.lists, name, values))
        if name == "match":
            return replace(self, match=compile_match(value))
        if name in _IMPL_OPTIONS:
            if name.startswith("global"):
                return replace(self, global_filter=parse_impl_filter(name, value))
            return replace(self, impl_filter=parse_impl_filter(name, value))
        if name in FILE_SETTINGS:
            field, parse = FILE_SETTINGS[name]
            with at(f"--{name}"):
                parsed = parse(value) if value else None
            return replace(self, settings=_with(self.settings, field, parsed))
        if name == "engine" and value.lower() not in ("", "cpu", "cpu:0"):
            raise InputError(f"--engine={value} is not implemented; only cpu is")
        if name in _IGNORED_OPTIONS:
            warn(f"--{name} in a batch file is ignored")
        return self
