"""The options that shape a result, as its repro line and its `settings` field give them."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dnnbench.core.migrations import OPTIONS_IN_FIRST_RESULTS
from dnnbench.core.result import FAILURES, WHOLE_MODEL, Result
from dnnbench.core.settings import Settings
from dnnbench.runner.request import Request
from dnnbench.sets.entry import Entry

Conditions = Mapping[str, str]
"""Values by option. That of a flag is empty."""
_DEFAULTS = Settings()
# Results that differ only in these are results of the same question.
_TIME_LIMITS = ("max-ms-per-prb", "timeout")
# A repro line runs one problem, and names its ISA.
OF_THE_BATCH = ("start", "max-cpu-isa")


def conditions_of(entry: Entry, request: Request) -> dict[str, str]:
    settings = entry.applied_to(request.settings)
    found = {"mode": settings.mode}
    timing = {
        "max-ms-per-prb": (settings.max_ms, _DEFAULTS.max_ms),
        "fix-times-per-prb": (settings.fix_times, _DEFAULTS.fix_times),
        "cold-cache": (settings.cold_cache, _DEFAULTS.cold_cache),
    }
    others = {"timeout": (settings.timeout, _DEFAULTS.timeout), "start": (settings.start, 0)}
    for name, (value, default) in (timing | others if settings.times else others).items():
        if value != default:
            found[name] = f"{value:g}" if isinstance(value, float) else str(value)
    cap = {"max-cpu-isa": request.isa_cap} if request.isa_cap else {}
    if entry.problem.driver == WHOLE_MODEL:
        found.pop("cold-cache", None)
        return found | {"seed": str(settings.seed)} | cap
    found |= {"load": str(settings.load)} if settings.load else {"fill": ",".join(settings.fills)}
    found["seed"] = str(settings.seed)
    if flags := next((spec.flags for spec in request.backends if spec.flags), None):
        found["plugin-flags"] = shlex.join(flags)
    extras = [str(each) for each in (entry.impl_filter, request.tuned.option) if each]
    return found | _parse_options(extras) | cap


def as_words(conditions: Conditions) -> str:
    return shlex.join(f"--{name}={value}".removesuffix("=") for name, value in conditions.items())


def _parse_options(words: list[str]) -> dict[str, str]:
    pairs = (word[2:].partition("=") for word in words if word.startswith("--"))
    return {name: value for name, _, value in pairs}


def essence(conditions: Conditions) -> dict[str, str]:
    """What must be equal for two results to belong together. Folders differ between machines."""
    found = {name: value for name, value in conditions.items() if name not in _TIME_LIMITS}
    found.pop("no-tuned", None)
    found |= {name: Path(found[name]).name for name in ("load", "tuned") if name in found}
    if "fill" in found:
        found["fill"] = ",".join(sorted(found["fill"].split(",")))
    if "C" not in found.get("mode", ""):
        found.pop("fill", None)
    return found


def backend_essence(typed: str) -> str:
    kind, colon, argument = typed.partition(":")
    return f"{kind.lower()}{colon}{Path(argument).name}"


def stored_conditions(result: Result) -> dict[str, str]:
    try:
        return essence(_parse_options(shlex.split(result.settings or result.repro)))
    except ValueError:
        return {}


def _described(had: Conditions, wanted: Conditions, results: Sequence[Result]) -> Iterator[str]:
    names = list({**had, **wanted})
    if not all(each.settings for each in results):
        # The repro line of a failure names just the fill that failed.
        has_failed = any(each.status in FAILURES for each in results)
        names = [name for name in OPTIONS_IN_FIRST_RESULTS if name != "fill" or not has_failed]
    for name in (name for name in names if had.get(name) != wanted.get(name)):
        before = f"--{name}={had[name]}" if name in had else f"no --{name}"
        yield f"{before}, not --{name}={wanted[name]}" if name in wanted else before


def differences(result: Result, wanted: Conditions) -> Iterator[str]:
    """What a stored result has instead of these conditions."""
    return _described(stored_conditions(result), essence(wanted), [result])


def differences_between(result: Result, other: Result) -> Iterator[str]:
    return _described(stored_conditions(result), stored_conditions(other), [result, other])
