"""The file of tuned plans. docs/tuning.md describes it."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dnnbench.core.errors import InputError
from dnnbench.core.host import Choices

VERSION = 1
DEFAULT_FILE = "dnnbench-tuned.json"


class Key(NamedTuple):
    cpu: str
    isa: str
    threads: int
    driver: str
    problem: str


def _text(lines: list[str]) -> str:
    plans = ",\n".join(lines)
    return f'{{"version": {VERSION}, "plans": [\n{plans}\n]}}\n'


def _read(path: Path) -> list[dict[str, Any]]:
    """Whole records, so that writing the file again keeps what a later release has added."""
    try:
        # Another run may have just made the file, and not yet written it.
        content = json.loads(path.read_text("utf-8-sig") or _text([]))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in UTF-8: {error}. Mend or move it") from None
    version = content.get("version") if isinstance(content, dict) else None
    if not isinstance(version, int) or not isinstance(content.get("plans"), list):
        raise InputError(
            f"{path} is not a file of tuned plans: it needs a whole number as "
            "version, and a list of plans"
        )
    if version > VERSION:
        raise InputError(
            f"{path} has version {version}, from a newer dnnbench; upgrade, or move it"
        )
    kinds = {**Key.__annotations__, "choices": dict}
    for number, plan in enumerate(content["plans"], start=1):
        for name, kind in kinds.items():
            if not isinstance(plan, dict) or not isinstance(plan.get(name), kind):
                raise InputError(f"{path}: plan {number}: {name} is missing or of the wrong type")
        if not all(isinstance(value, int) for value in plan["choices"].values()):
            raise InputError(f"{path}: plan {number}: a choice is not a whole number")
    return list(content["plans"])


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
    try:
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target):
            plans = {_key(plan): plan for plan in _read(path)}
            for key, (choices, speedup) in winners.items():
                plans[key] = {
                    **key._asdict(),
                    "choices": dict(choices),
                    "speedup": round(speedup, 3),
                }
            kept = [json.dumps(plans[key]) for key in sorted(plans) if plans[key]["choices"]]
            partial = target.with_name(f"{target.name}.partial")
            partial.write_text(_text(kept))
            partial.chmod(target.stat().st_mode)
            partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
