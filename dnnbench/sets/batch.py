"""benchdnn's batch files: options hold for later descriptors, and flow in and out of files."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from dnnbench.core.errors import InputError, InputWarning, at, shorten, warn
from dnnbench.sets.entry import Family
from dnnbench.sets.files import Files, check_include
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


class _Cursor(NamedTuple):
    """`folders` are those of the batch files so far, where later ones are looked for."""

    state: State
    folders: tuple[Path, ...] = ()
    unused_option: str | None = None


@dataclass
class _Pass:
    """One reading of the input. A survey gives a Survey in place of each file's families."""

    is_survey: bool
    cursor: _Cursor


def _total(items: Iterable[Family | Survey]) -> Survey:
    return sum((each if isinstance(each, Survey) else Survey.of(each) for each in items), Survey())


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
        reading = _Pass(True, _Cursor(State()))
        total = _total(self._walk(self._tokens, reading, ()))
        if unused := reading.cursor.unused_option:
            warn(f"{unused} follows the last descriptor, and so has no effect")
        return total

    def families(self) -> Iterator[Family]:
        items = self._walk(self._tokens, _Pass(False, _Cursor(State())), ())
        return (item for item in items if isinstance(item, Family))

    def _walk(
        self, tokens: Iterable[Token], reading: _Pass, parents: tuple[Path, ...]
    ) -> Iterator[Family | Survey]:
        for word, place in tokens:
            included = family = None
            where = f"{place}: {shorten(word)}" if place else shorten(word)
            state, folders, _ = reading.cursor
            with at(where):
                if word.lower().startswith("--batch="):
                    included = self._find(word[len("--batch=") :], folders, parents)
                elif word.startswith("-"):
                    unused = None if word.lower() == "--reset" else where
                    reading.cursor = _Cursor(state.after(word, self._driver), folders, unused)
                else:
                    family = self._family(word, where, state, in_file=bool(parents))
                    reading.cursor = _Cursor(state, folders)
            if included:
                yield from self._include(included, reading, parents)
            elif family:
                yield family

    def _family(self, word: str, place: str, state: State, in_file: bool) -> Family:
        if in_file and word.count('"') % 2:
            raise InputError("a quote is left open; a batch file cannot have spaces in a name")
        family = replace(
            Family.parsed(self._driver, word.strip(), place), lists=dict(state.lists),
            match=state.match, impl_filter=state.global_filter or state.impl_filter,
            settings=state.settings, switches=state.switches,
        )  # fmt: skip
        return self._overrides.applied(family)

    def _find(self, typed: str, earlier: Iterable[Path], parents: tuple[Path, ...]) -> Path | None:
        name = re.sub(r"^([\"'])(.*)\1$", r"\2", typed)
        if not name:
            return None
        folders = [Path(), *(parent.parent for parent in parents[-1:]), *earlier]
        if inputs := os.environ.get(_INPUTS):
            folders += [Path(inputs, self._driver.name), Path(inputs)]
        path = next((folder / name for folder in folders if os.path.exists(folder / name)), None)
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
        self, path: Path, reading: _Pass, parents: tuple[Path, ...]
    ) -> Iterator[Family | Survey]:
        folders = tuple(dict.fromkeys((*reading.cursor.folders, path.parent)))
        reading.cursor = before = reading.cursor._replace(folders=folders)
        key = (path, before, len(parents))
        items = self._walk(tokenize(self._files.lines(path), path), reading, (*parents, path))
        if reading.is_survey and key not in self._seen:
            survey = _total(items)
            if survey.size == 0 and reading.cursor == before:
                warn(f"{path} holds no problem")
            self._seen[key] = survey, reading.cursor
        if key in self._seen and (reading.is_survey or self._seen[key][0].size == 0):
            survey, reading.cursor = self._seen[key]
            yield survey
        else:
            yield from items


def parse_problem(driver: str, text: str) -> Problem:
    """The inverse of str(problem). Whatever it warns of has been said where the user typed it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        (family,) = BatchSource(find_driver(driver), text.split(), Overrides()).families()
        (entry,) = family.entries()
    return entry.problem
