"""benchdnn's batch files: options hold for later descriptors, and flow in and out of files."""

import os
import re
import warnings
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dnnbench.core.errors import InputError, InputWarning, at, shorten, warn
from dnnbench.sets.entry import Family
from dnnbench.sets.files import Files, check_include, exists
from dnnbench.sets.overrides import Overrides, Survey
from dnnbench.sets.state import State
from dnnbench.spec import find_driver
from dnnbench.spec.problem import Driver, Problem

_INPUTS = "DNNBENCH_INPUTS"
_HOW_TO_FIND_INPUTS = f"for one of benchdnn's own, set {_INPUTS} to its inputs folder"
Token = tuple[str, str]
"""A word, and where it stands."""


def tokenize(lines: Iterable[str], path: Path) -> Iterator[Token]:
    pending, place = "", ""
    for number, line in enumerate(lines, start=1):
        for word in line.split():
            if word.startswith("#"):
                break
            if pending.removesuffix("\\") and word.startswith("--"):
                # A shell-style continuation between two options, which gluing would garble.
                yield pending.removesuffix("\\"), place
                pending = ""
            if word != "\\" and pending and not pending.endswith("\\"):
                yield pending, place
                pending = ""
            place = place if pending else f"{path}:{number}"
            pending = pending.removesuffix("\\") + word
    if pending.removesuffix("\\"):
        yield pending.removesuffix("\\"), place


@dataclass(frozen=True)
class _Cursor:
    """`folders` are those of the batch files so far, where later ones are looked for."""

    state: State
    folders: tuple[Path, ...] = ()
    unused_option: str | None = None


class BatchSource:
    """Descriptors and --batch words, as the command line gives them."""

    def __init__(self, driver: Driver, words: Iterable[str], overrides: Overrides) -> None:
        self._driver, self._overrides = driver, overrides
        self._tokens = [(word, "") for word in words]
        self._files = Files()
        self.paths = self._files.paths
        # What each file gave from each state. A file included a billion times is read once.
        self._seen: dict[tuple[Path, _Cursor, int], tuple[Survey, _Cursor]] = {}

    def survey(self) -> Survey:
        total = Survey()
        for item in self._walk_all(surveying=True):
            total += item if isinstance(item, Survey) else Survey.of(item)
        return total

    def families(self) -> Iterator[Family]:
        return (item for item in self._walk_all(surveying=False) if isinstance(item, Family))

    def _walk_all(self, surveying: bool) -> Iterator[Family | Survey]:
        cursor = yield from self._walk(self._tokens, _Cursor(State()), (), surveying)
        if cursor.unused_option and surveying:
            warn(f"{cursor.unused_option} follows the last descriptor, and so has no effect")

    def _walk(
        self, tokens: Iterable[Token], cursor: _Cursor, parents: tuple[Path, ...], surveying: bool
    ) -> Generator[Family | Survey, None, _Cursor]:
        for word, place in tokens:
            included = family = None
            where = f"{place}: {shorten(word)}" if place else shorten(word)
            with at(where):
                if word.lower().startswith("--batch="):
                    included = self._find(word[len("--batch=") :], cursor, parents)
                elif word.startswith("-"):
                    state = cursor.state.after(word, self._driver)
                    unused = None if word.lower() == "--reset" else where
                    cursor = _Cursor(state, cursor.folders, unused)
                else:
                    family = self._family(word, where, cursor.state, in_file=bool(parents))
            if included:
                cursor = yield from self._include(included, cursor, parents, surveying)
            elif family:
                yield family
                cursor = replace(cursor, unused_option=None) if cursor.unused_option else cursor
        return cursor

    def _family(self, word: str, place: str, state: State, in_file: bool) -> Family:
        if in_file and word.count('"') % 2:
            raise InputError("a quote is left open; a batch file cannot have spaces in a name")
        family = replace(
            Family.parsed(self._driver, word.strip(), place), lists=dict(state.lists),
            match=state.match, impl_filter=state.global_filter or state.impl_filter,
            settings=state.settings, switches=state.switches,
        )  # fmt: skip
        return self._overrides.applied(family)

    def _find(self, typed: str, cursor: _Cursor, parents: tuple[Path, ...]) -> Path | None:
        name = re.sub(r"^([\"'])(.*)\1$", r"\2", typed)
        if not name:
            return None
        folders = [Path(), *(parent.parent for parent in parents[-1:]), *cursor.folders]
        if inputs := os.environ.get(_INPUTS):
            folders += [Path(inputs, self._driver.name), Path(inputs)]
        path = next((folder / name for folder in folders if exists(folder / name)), None)
        if path is not None and path.is_dir():
            raise InputError("this is a folder, not a batch file")
        if path is None:
            searched = ", ".join(dict.fromkeys(map(str, folders)))
            hint = "" if inputs or "/" in name else f"; {_HOW_TO_FIND_INPUTS}"
            hint = "; give one --batch for each file" if "," in name else hint
            raise InputError(f"no such batch file (looked in {searched}){hint}")
        if path.suffix.lower() in (".yaml", ".yml"):
            raise InputError(f"this is a YAML set; use 'dnnbench run {name}'")
        check_include(path, parents)
        return path

    def _include(
        self, path: Path, cursor: _Cursor, parents: tuple[Path, ...], surveying: bool
    ) -> Generator[Family | Survey, None, _Cursor]:
        cursor = replace(cursor, folders=tuple(dict.fromkeys((*cursor.folders, path.parent))))
        key = (path, cursor, len(parents))
        if key in self._seen and (surveying or self._seen[key][0].size == 0):
            survey, after = self._seen[key]
            yield survey
            return after
        tokens = tokenize(self._files.lines(path), path)
        walk = self._walk(tokens, cursor, (*parents, path), surveying)
        if not surveying:
            return (yield from walk)
        survey = Survey()
        while True:
            try:
                item = next(walk)
            except StopIteration as end:
                if survey.size == 0 and end.value == cursor:
                    warn(f"{path} holds no problem")
                self._seen[key] = survey, end.value
                yield survey
                return self._seen[key][1]
            survey += item if isinstance(item, Survey) else Survey.of(item)


def parse_problem(driver: str, text: str) -> Problem:
    """The inverse of str(problem). Whatever it warns of has been said where the user typed it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        (family,) = BatchSource(find_driver(driver), text.split(), Overrides()).families()
        (entry,) = family.entries()
    return entry.problem
