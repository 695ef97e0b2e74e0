"""Reads results back: JSON lines or our own CSV, from a file or a pipe."""

import csv
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from dnnbench.core.errors import InputError, at, warn
from dnnbench.core.result import Result, record_from_cells, result_from_record

_OTHER_FILES = {
    (b"\x1f\x8b",): "compressed by gzip; unpack it, or give <(zcat FILE)",
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04",): "a zip archive or a workbook; give the .jsonl or .csv file",
}
_LONGEST_HEAD = 1 << 14
_BOM = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class Group:
    """One problem's results on one target, and the bytes of the file that hold them."""

    results: tuple[Result, ...]
    start: int
    end: int


def _could_be_torn(line: bytes) -> bool:
    """The start of one record, with the zeros that a crashed file system may leave."""
    return line.strip(b"\0")[:1] in b"{" and not line.endswith(b"\n") and b"\r" not in line


def _records(file: IO[bytes], name: Path, start: int) -> Iterator[tuple[Result, int, int]]:
    file.seek(start)
    for number, line in enumerate(file, start=1):
        end = start + len(line)
        try:
            if line.strip():
                with at(f"{name}:{number}"):
                    yield result_from_record(json.loads(line, parse_constant=int)), start, end
        except (ValueError, RecursionError):
            if not _could_be_torn(line):
                raise InputError(f"{name}:{number}: not a result in JSON on one line") from None
            warn(f"{name}: the last line is torn, and is left out")
        start = end


def _is_csv(path: Path, name: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_LONGEST_HEAD).removeprefix(_BOM)
    for beginnings, what in _OTHER_FILES.items():
        if head.startswith(beginnings):
            raise InputError(f"{name} is {what}")
    first = next((line for line in head.lower().splitlines() if line.strip(b'", \t')), b"")
    names = {cell.strip(b'" ') for cell in re.split(rb"[,;\t]", first)}
    if first.lstrip().startswith(b"{") or b"schema" not in names:
        return False
    if b"," not in first:
        raise InputError(
            f"{name} is a table without commas between its cells; save it as plain CSV"
        )
    return True


@cache
def _piped_copy(path: Path) -> IO[bytes]:
    copy = tempfile.NamedTemporaryFile()  # noqa: SIM115
    with path.open("rb") as stream:
        shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy


@cache
def _converted(path: Path, name: Path) -> IO[bytes]:
    csv.field_size_limit(sys.maxsize)
    lines = tempfile.NamedTemporaryFile()  # noqa: SIM115
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        filled = (row for row in rows if any(map(str.strip, row)))
        try:
            names = [cell.strip().lower() for cell in next(filled)]
            for row in filled:
                with at(f"{name}:{rows.line_num}"):
                    record = record_from_cells(dict(zip(names, row, strict=False)))
                    result_from_record(record)
                lines.write(f"{json.dumps(record)}\n".encode())
        except (UnicodeDecodeError, csv.Error):
            raise InputError(f"{name} is not CSV in UTF-8; save it as that") from None
    lines.flush()
    return lines


def _json_lines(path: Path, as_it_is: bool) -> Path:
    """A file that can be read again, and from any place."""
    if as_it_is and not path.is_file():
        raise InputError(f"{path} is not a plain file, which --resume needs")
    source = path if path.is_file() else Path(_piped_copy(path).name)
    is_csv = _is_csv(source, path) and not as_it_is
    return Path(_converted(source, path).name) if is_csv else source


def read_groups(path: Path, start: int = 0, as_it_is: bool = False) -> Generator[Group, None, None]:
    """The last group lacks some backends if the run was killed while writing it. With `as_it_is`,
    their places are those in the file itself."""
    results: list[Result] = []
    first = last = start
    try:
        with _json_lines(path, as_it_is).open("rb") as file:
            for result, begin, end in _records(file, path, start):
                if results and (result.side == 0 or result.place != results[0].place):
                    yield Group(tuple(results), first, last)
                    results = []
                first, last = first if results else begin, end
                results.append(result)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if results:
        yield Group(tuple(results), first, last)


def read_results(path: Path) -> list[Result]:
    results = [result for group in read_groups(path) for result in group.results]
    if not results:
        raise InputError(f"{path} holds no result")
    return results
