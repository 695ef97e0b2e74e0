"""Keeps what an output file held, until the run that overwrites it is complete."""

import shutil
from itertools import count
from pathlib import Path

from dnnbench.core.errors import InputError, warn


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


class EarlierFiles:
    def __init__(self) -> None:
        self._copies: dict[Path, Path] = {}

    def keep(self, path: Path) -> None:
        """As a copy, so that links to the file and the lock on it stay. Another copy that is there
        is from a run that never completed, and stays too."""
        if not has_content(path):
            return
        names = (f"{path.stem}.previous{n if n > 1 else ''}{path.suffix}" for n in count(1))
        copy = next(each for each in map(path.with_name, names) if not each.exists())
        try:
            shutil.copy2(path, copy)
        except OSError as error:
            copy.unlink(missing_ok=True)
            raise InputError(f"cannot keep what {path} holds in {copy}: {error.strerror}") from None
        self._copies[path] = copy

    def finish(self, is_complete: bool) -> None:
        while self._copies:
            path, copy = self._copies.popitem()
            if is_complete:
                copy.unlink(missing_ok=True)
            else:
                warn(f"what {path} held before this run is in {copy}")
