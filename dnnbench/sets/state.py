"""The options in force at some point of a batch file, and how a token changes them."""

import re
from dataclasses import dataclass, replace
from typing import Any

from dnnbench.core.errors import InputError, UnknownNameError, unknown
from dnnbench.core.perf_template import parse_template
from dnnbench.core.settings import FILE_SETTINGS
from dnnbench.sets.entry import ImplFilter
from dnnbench.sets.match import compile_match
from dnnbench.sets.switches import SWITCHES
from dnnbench.spec import DRIVERS
from dnnbench.spec.problem import Driver

_IMPL_OPTIONS = ("impl", "skip-impl", "global-impl", "global-skip-impl")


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
    switches: tuple[tuple[str, str], ...] = ()

    def after(self, token: str, driver: Driver) -> "State":
        if re.fullmatch(r"-v[0-9]+", token):
            return self
        if not token.startswith("--"):
            raise UnknownNameError(f"options start with two dashes, as in -{token}")
        typed, has_value, value = token[2:].partition("=")
        name = typed.lower()
        if name == "reset" and not has_value:
            return replace(self, lists=(), match=None, impl_filter=None)
        if name in DRIVERS:
            raise UnknownNameError(
                f"a run has one driver, named on the command line; remove {token}"
            )
        known = [
            *(option.name for option in driver.options),
            *("batch", "reset", "match", *_IMPL_OPTIONS, *FILE_SETTINGS),
        ]
        if name not in (*known, *SWITCHES) and not driver.find_option(name):
            flags = (f"--{each}" for each in known)
            raise UnknownNameError(unknown(f"{driver.name} option", f"--{typed}", flags))
        if not has_value and (option := driver.find_option(name)) and option.is_flag:
            return self._set(name, "true", driver)
        if not has_value or name == "reset":
            form = "--reset" if name == "reset" else f"--{name}=VALUE"
            raise UnknownNameError(f"write {form}, with no space")
        quoted = re.fullmatch(r"([\"'])(.*)\1", value)
        return self._set(name, quoted[2] if quoted else value, driver)

    def _set(self, name: str, value: str, driver: Driver) -> "State":
        if option := driver.find_option(name):
            values = option.parse_list(value) if value else None
            return replace(self, lists=_with(self.lists, option.name, values))
        if name == "match":
            return replace(self, match=compile_match(value))
        if name in _IMPL_OPTIONS:
            if name.startswith("global"):
                return replace(self, global_filter=parse_impl_filter(name, value))
            return replace(self, impl_filter=parse_impl_filter(name, value))
        if name in FILE_SETTINGS:
            field, parse = FILE_SETTINGS[name]
            parsed = parse(value) if value else None
            return replace(self, settings=_with(self.settings, field, parsed))
        if name == "perf-template":
            parse_template(value, driver.template_tokens)
        text = SWITCHES[name][1](value) if value else None
        return replace(self, switches=_with(self.switches, name, text))
