"""Rows as JSON lines, CSV and Markdown, for results, verdicts and histories alike."""

import csv
import io
import json
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, TextIO

from dnnbench.core.result import is_formula
from dnnbench.report.cells import printable

WriteAll = Callable[[Sequence[Any], TextIO], None]


def json_line(record: Mapping[str, object]) -> str:
    return json.dumps(record) + "\n"


def _csv_cell(field: str, value: object) -> object:
    if isinstance(value, bool | dict):
        return json.dumps(value)
    # `problem` begins with "--", which calls no function, and scripts pass it back to us.
    is_risky = isinstance(value, str) and is_formula(value) and not field.endswith("problem")
    return f"'{value}" if is_risky else value


def csv_line(record: Mapping[str, object]) -> str:
    """The csv module quotes a CR only where its lines end with one."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(_csv_cell(*item) for item in record.items())
    return line.getvalue().removesuffix("\r\n") + "\n"


def record_writers(kind: type) -> dict[str, WriteAll]:
    """By format, for a list of the dataclass `kind`."""

    def write_jsonl(records: Sequence[Any], stream: TextIO) -> None:
        stream.writelines(json_line(vars(each)) for each in records)

    def write_csv(records: Sequence[Any], stream: TextIO) -> None:
        stream.write(",".join(field.name for field in fields(kind)) + "\n")
        stream.writelines(csv_line(vars(each)) for each in records)

    return {"jsonl": write_jsonl, "csv": write_csv}


def markdown_text(text: str) -> str:
    special = r"[\\`*\[\]<>|&~$!#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    return re.sub(special, lambda m: entities.get(m[0], "\\" + m[0]), printable(text))


def markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(markdown_text, cells))} |\n"


def markdown_table(
    headings: Sequence[str], numeric: Container[str], rows: Iterable[Iterable[str]] = ()
) -> str:
    """Columns whose headings are in `numeric` are aligned to the right. More rows may follow."""
    rule = "|".join("--:" if heading in numeric else "---" for heading in headings)
    return f"{markdown_row(headings)}|{rule}|\n{''.join(map(markdown_row, rows))}"
