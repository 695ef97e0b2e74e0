"""How far an earlier run of the same command got, for --resume."""

import os
from collections.abc import Sequence
from pathlib import Path

from dnnbench.core.errors import InputError
from dnnbench.core.result import Result
from dnnbench.runner.conditions import Conditions, differences, stored_conditions
from dnnbench.runner.result_files import read_groups


class Progress:
    """What a .jsonl file holds of the batch that is being resumed."""

    def __init__(self, path: Path, backends: Sequence[str], seed: int) -> None:
        self.path, self._end, self.count = path, 0, 0
        self._targets: dict[int, list[tuple[str, int]]] = {}
        self._problems: dict[int, tuple[int, Result]] = {}
        # One result stands for all of the same conditions, so that memory stays small.
        examples: dict[object, Result] = {}
        is_cut_short = False
        for group in read_groups(path, as_it_is=True) if path.exists() else ():
            first, names = group.results[0], [result.backend for result in group.results]
            if is_cut_short or names != list(backends[: len(names)]) or first.seed != seed:
                raise self._mismatch(f"it has --backend={','.join(names)} --seed={first.seed}")
            is_cut_short = len(names) < first.sides
            if first.sides != len(backends):
                raise self._mismatch(f"it has {first.sides} backends for each problem")
            if not is_cut_short:
                self._targets.setdefault(first.index, []).append((first.isa, first.threads))
                kind = first.settings or (first.status, *stored_conditions(first).items())
                example = examples.setdefault(kind, first)
                self._problems[first.index] = hash((first.driver, first.problem)), example
                self._end, self.count = group.end, self.count + 1

    def _mismatch(self, difference: str) -> InputError:
        return InputError(f"cannot resume: {self.path} is from another command; {difference}")

    def verify(self, index: int, driver: str, problem: str, conditions: Conditions) -> None:
        if index not in self._problems:
            return
        identity, example = self._problems[index]
        if identity != hash((driver, problem)):
            raise self._mismatch(f"its problem {index} is not {problem}")
        if found := list(differences(example, conditions)):
            raise self._mismatch(f"it has {'; '.join(found)}")

    def verify_size(self, size: int) -> None:
        if max(self._problems, default=-1) >= size:
            raise self._mismatch(f"it has more than these {size} problems")

    def holds(self, index: int, isa: str | None, threads: int | None) -> bool:
        """What the user left open may have been chosen otherwise, on another machine."""
        found = self._targets.get(index, ())
        return any(isa in (None, its_isa) and threads in (None, its) for its_isa, its in found)

    def drop_unfinished(self) -> None:
        """Leaves the file with whole groups, and ready for the next line."""
        try:
            with self.path.open("ab+") as file:
                file.truncate(self._end)
                if self._end and os.pread(file.fileno(), 1, self._end - 1) != b"\n":
                    file.write(b"\n")
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None
