"""How far an earlier run of the same command got, for --resume."""

import os
from collections.abc import Sequence
from pathlib import Path

from dnnbench.core.errors import InputError, file_errors
from dnnbench.core.result import Result
from dnnbench.runner.conditions import Conditions, differences, stored_conditions
from dnnbench.runner.result_files import read_groups


class Progress:
    """What a .jsonl file holds of the batch that is being resumed."""

    def __init__(self, path: Path, backends: Sequence[str], seed: int) -> None:
        self.path, self._end, self.count, self._backends = path, 0, 0, backends
        self._code_ids = [set[str | None]() for _ in backends]
        self._has_other_model = self.is_forgotten = False
        self._targets: dict[int, list[tuple[str, int]]] = {}
        self._problems: dict[int, tuple[int, Result, str | None]] = {}
        # One result stands for all of the same conditions, so that memory stays small.
        examples: dict[object, Result] = {}
        is_cut_short = False
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file, which --resume needs")
        for group in read_groups(path, only_json=True) if path.exists() else ():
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
                identity = hash((first.driver, first.problem))
                self._problems[first.index] = identity, example, first.model_id
                for found, result in zip(self._code_ids, group.results, strict=True):
                    found.add(result.code_id)
                self._end, self.count = group.end, self.count + 1

    def _mismatch(self, difference: str) -> InputError:
        return InputError(f"cannot resume: {self.path} is from another command; {difference}")

    def verify(
        self, index: int, driver: str, problem: str, conditions: Conditions, model_id: str | None
    ) -> None:
        if index not in self._problems:
            return
        identity, example, its_model = self._problems[index]
        self._has_other_model |= its_model != model_id
        if identity != hash((driver, problem)):
            raise self._mismatch(f"its problem {index} is not {problem}")
        if found := list(differences(example, conditions)):
            raise self._mismatch(f"it has {'; '.join(found)}")

    def verify_size(self, size: int) -> None:
        if max(self._problems, default=-1) >= size:
            raise self._mismatch(f"it has more than these {size} problems")

    def change(self, code_ids: Sequence[str | None]) -> str | None:
        """What has become of the code that its results are about, if anything has."""
        sides = zip(self._backends, self._code_ids, code_ids, strict=True)
        changed = [name for name, found, wanted in sides if found - {wanted}]
        if self._has_other_model:
            changed.append("a model or its inputs")
        return f"{' and '.join(changed)} changed" if changed else None

    def forget(self) -> None:
        self._targets, self.is_forgotten = {}, True

    def holds(self, index: int, isa: str | None, threads: int | None) -> bool:
        """What the user left open may have been chosen otherwise, on another machine."""
        found = self._targets.get(index, ())
        return any(isa in (None, its_isa) and threads in (None, its) for its_isa, its in found)

    def drop_unfinished(self) -> None:
        """Leaves the file with whole groups, and ready for the next line."""
        with file_errors("write", self.path), self.path.open("ab+") as file:
            file.truncate(self._end)
            if self._end and os.pread(file.fileno(), 1, self._end - 1) != b"\n":
                file.write(b"\n")
