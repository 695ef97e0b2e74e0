"""Reads results back: JSON lines or our own CSV, from a file or a pipe."""

import csv
import json
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import IO, Any

from dnnbench.core.errors import InputError, at, file_errors, warn
from dnnbench.core.migrations import RESULT_SCHEMA, check_version
from dnnbench.core.result import DIMENSIONS, Result, is_formula
from dnnbench.core.validation import validated

_LONGEST_HEAD = 1 << 14
_NOT_TEXT = (
    "is not UTF-8 text. Unpack it if it is a gzip or zip file, "
    "or save it as CSV in UTF-8 if it is a workbook or UTF-16"
)
# An empty cell is null, except in these columns.
_REQUIRED_TEXT = [field.name for field in fields(Result) if field.type is str]
# Spaces around these are the user's own, and around any other cell a spreadsheet's.
_USERS_TEXT = ("name", "label", "details")
_MAPPINGS = ("dims", "fused", "time_by_kind", "inputs")


@dataclass
class Group:
    """One problem's results on one target, and the positions in the file that enclose them."""

    results: list[Result]
    start: int
    end: int


def _result(record: object, strict: bool = True) -> Result:
    if not isinstance(record, dict) or "schema" not in record:
        raise InputError("not a dnnbench result")
    if "verdict" in record and "status" not in record:
        raise InputError("this is a verdict of 'dnnbench compare', not a result of a run")
    check_version("schema", validated(record["schema"], int, strict), RESULT_SCHEMA)
    given = vars(validated(record, Result, strict))
    for name, value in given.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"{name} is {value}, not a plain number")
    return Result(**given)  # msgspec leaves absent fields to the class, out of sight of vars().


def _could_be_torn(line: bytes) -> bool:
    """The start of one record, with the zeros that a crashed file system may leave."""
    return line.strip(b"\0")[:1] in b"{" and not line.endswith(b"\n") and b"\r" not in line


def _json_results(path: Path, name: Path, start: int) -> Iterator[tuple[Result, int, int]]:
    with path.open("rb") as file:
        file.seek(start)
        for number, line in enumerate(file, start=1):
            try:
                if text := line.decode("utf-8-sig").strip():
                    with at(f"{name}:{number}"):
                        yield _result(json.loads(text, parse_constant=int)), start, file.tell()
            except (ValueError, RecursionError) as error:
                if _could_be_torn(line):
                    warn(f"{name}: the last line is torn, and is left out")
                elif isinstance(error, UnicodeError) or b"\0" in line:
                    raise InputError(f"{name}:{number} {_NOT_TEXT}") from None
                else:
                    raise InputError(f"{name}:{number}: not a result in JSON on one line") from None
            start = file.tell()


def _record_of_row(cells: Mapping[str, str]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, cell in cells.items():
        text = cell if name in _USERS_TEXT else cell.strip()
        if text.startswith("'") and is_formula(text[1:]):
            text = text[1:]
        if text.strip() or name in _REQUIRED_TEXT:
            record[name] = text
    for name in record.keys() & _MAPPINGS:
        try:
            record[name] = json.loads(record[name], parse_constant=int)
        except (ValueError, RecursionError):
            raise InputError(f"{name} is not a mapping in JSON") from None
    sizes = {name: record[name] for name in DIMENSIONS if name in record}
    return record | {"dims": record.get("dims") or sizes or None}


def _csv_results(path: Path, name: Path, start: int) -> Iterator[tuple[Result, int, int]]:
    csv.field_size_limit(sys.maxsize)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(iter(file.readline, ""))  # Iterating over the file disables tell().
        filled = (row for row in rows if any(map(str.strip, row)))
        try:
            names = [cell.strip().lower() for cell in next(filled)]
            if len(names) == 1:
                raise InputError(f"{name} is a table without commas; save it as plain CSV")
            start = file.seek(start or file.tell())
            for row in filled:
                with at(f"{name}:{rows.line_num}"):
                    record = _record_of_row(dict(zip(names, row, strict=False)))
                    yield _result(record, strict=False), start, file.tell()
                start = file.tell()
        except (UnicodeError, csv.Error):
            raise InputError(f"{name} {_NOT_TEXT}") from None


def _is_csv(path: Path) -> bool:
    """Whether its first line is our header, in any order of columns."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.read(_LONGEST_HEAD).lstrip('", \t\n').partition("\n")[0]
    names = (cell.strip('" ') for cell in re.split("[,;\t]", header.lower()))
    return "schema" in names and not header.startswith("{")


@cache
def _piped_copy(path: Path) -> IO[bytes]:
    """A pipe can be read only once, and only in order."""
    copy = tempfile.NamedTemporaryFile()  # noqa: SIM115
    with path.open("rb") as stream:
        shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy


def read_groups(
    path: Path, start: int = 0, only_json: bool = False
) -> Generator[Group, None, None]:
    """The last group lacks some backends if the run was killed while writing it."""
    group = None
    with file_errors("read", path):
        source = path if path.is_file() else Path(_piped_copy(path).name)
        read = _csv_results if _is_csv(source) and not only_json else _json_results
        for result, begin, end in read(source, path, start):
            if group and (result.side == 0 or result.place != group.results[0].place):
                yield group
                group = None
            group = group or Group([], begin, end)
            group.results.append(result)
            group.end = end
    if group:
        yield group


def read_results(path: Path) -> list[Result]:
    results = [result for group in read_groups(path) for result in group.results]
    if not results:
        raise InputError(f"{path} holds no result")
    return results
