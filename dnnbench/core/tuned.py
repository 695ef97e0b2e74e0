"""The file of tuned plans. docs/usage.md describes it."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from dnnbench.core.errors import InputError, at, file_errors
from dnnbench.core.host import Choices
from dnnbench.core.migrations import TUNED_VERSION, check_version
from dnnbench.core.validation import validated

DEFAULT_FILE = "dnnbench-tuned.json"


class Key(NamedTuple):
    cpu: str
    isa: str
    threads: int
    driver: str
    problem: str


class _Plan(TypedDict):
    cpu: str
    isa: str
    threads: int
    driver: str
    problem: str
    choices: dict[str, int]


class _File(TypedDict):
    version: int
    plans: list[dict[str, Any]]


def _text(lines: list[str]) -> str:
    plans = ",\n".join(lines)
    return f'{{"version": {TUNED_VERSION}, "plans": [\n{plans}\n]}}\n'


def _read(path: Path) -> list[dict[str, Any]]:
    """Whole records, so that writing the file again keeps what a later release has added."""
    try:
        with file_errors("read", path):
            # Another run may have just made the file, and not yet written it.
            content = json.loads(path.read_text("utf-8-sig") or _text([]))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in UTF-8: {error}. Mend or move it") from None
    with at(f"{path} is not a file of tuned plans"):
        file = validated(content, _File)
    with at(str(path)):
        check_version("version", file["version"], TUNED_VERSION)
    for number, plan in enumerate(file["plans"], start=1):
        with at(f"{path}: plan {number}"):
            validated(plan, _Plan)
    return file["plans"]


def _key(plan: Mapping[str, Any]) -> Key:
    return Key(*(plan[name] for name in Key._fields))


@dataclass(frozen=True)
class TunedPlans:
    """`option` is what makes another run use the same ones."""

    plans: tuple[tuple[Key, Choices], ...] = ()
    option: str | None = None

    @staticmethod
    def read(path: Path) -> "TunedPlans":
        pairs = ((_key(plan), tuple(sorted(plan["choices"].items()))) for plan in _read(path))
        return TunedPlans(tuple(pairs), f"--tuned={path.absolute()}")

    @cached_property
    def by_key(self) -> Mapping[Key, Choices]:
        return dict(self.plans)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Each writer replaces the file, so a lock counts only if its file is still the one there."""
    while True:
        with path.open("a") as file:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield
                return


def store(path: Path, winners: Mapping[Key, tuple[Choices, float]]) -> None:
    """Adds plans with their speed-ups; one without choices is removed. They go one to a line, in a
    fixed order, which keeps diffs small."""
    with file_errors("write", path):
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target):
            plans = {_key(plan): plan for plan in _read(path)}
            for key, (choices, speedup) in winners.items():
                winner = {"choices": dict(choices), "speedup": round(speedup, 3)}
                plans[key] = key._asdict() | winner
            kept = [json.dumps(plans[key]) for key in sorted(plans) if plans[key]["choices"]]
            partial = target.with_name(f"{target.name}.partial")
            partial.write_text(_text(kept))
            partial.chmod(target.stat().st_mode)
            partial.replace(target)
