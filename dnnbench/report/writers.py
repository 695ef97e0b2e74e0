"""Output formats. Each writes a problem's results as soon as they come."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import TextIO

from dnnbench.core.result import COLUMNS, FIELDS, WHOLE_MODEL, Result, is_formula
from dnnbench.report.answer import Answer
from dnnbench.report.cells import (
    EFFECTIVE_NOTE,
    Figures,
    inside_text,
    kernel_of,
    label,
    printable,
    remark_on,
)
from dnnbench.report.model_summary import ModelSummaries
from dnnbench.report.totals import Tally
from dnnbench.sets.entry import Entry


class Writer:
    # If not, failures also go to stderr, where a person may see them.
    shows_failures = False
    # Likewise for what -v asks for.
    explains = False

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        raise NotImplementedError

    def recall(self, results: Sequence[Result]) -> None:
        """Results of the run that this one resumes, which it does not show again."""

    def finish(self, tally: Tally) -> None:
        """Also called after an interruption."""


def _record(result: Result) -> dict[str, object]:
    return {name: getattr(result, name) for name in FIELDS}


class JsonLinesWriter(Writer):
    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        self.stream.write("".join(json.dumps(_record(result)) + "\n" for result in results))


def _csv_cell(field: str, value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return json.dumps(value)
    # `problem` begins with "--", which calls no function, and scripts pass it back to us.
    is_risky = isinstance(value, str) and is_formula(value) and not field.endswith("problem")
    return f"'{value}" if is_risky else value


def csv_line(record: Mapping[str, object]) -> str:
    """The csv module quotes a CR only where its lines end with one."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(_csv_cell(*item) for item in record.items())
    return line.getvalue().removesuffix("\r\n") + "\n"


class CsvWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        stream.write(",".join(COLUMNS) + "\n")

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        for result in results:
            sizes = {} if result.driver == WHOLE_MODEL else {**(result.dims or {}), "dims": None}
            cells = _record(result) | sizes
            self.stream.write(csv_line({name: cells.get(name) for name in COLUMNS}))


def markdown_text(text: str) -> str:
    special = r"[\\`*\[\]<>|&~$!#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    return re.sub(special, lambda m: entities.get(m[0], "\\" + m[0]), printable(text))


class MarkdownWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._unit: str | None = None
        self._answers: dict[tuple[str, str, int], Answer] = {}
        self._models = ModelSummaries()

    def recall(self, results: Sequence[Result]) -> None:
        self._models.add(results, [each.backend for each in results])

    def _row(self, *cells: str) -> None:
        self.stream.write(f"| {' | '.join(map(markdown_text, cells))} |\n")

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        if results[0].unit != self._unit:
            self.stream.write("\n" if self._unit else "")
            self._unit = results[0].unit
            figures = Figures.headings(results[0]).texts()
            self._row("layer", "backend", "ISA", "threads", "status", "kernel", *figures, "reason")
            self.stream.write(f"|{'---|' * 6}{'--:|' * len(figures)}---|\n")
        first, backends = results[0], [each.backend for each in results]
        target = (first.cpu, first.isa, first.threads)
        if not self._models.add(results, backends):
            self._answers.setdefault(target, Answer(backends)).add(label(entry, first), results)
        for each in results:
            self._row(
                label(entry, each), each.backend, each.isa, str(each.threads), each.status,
                kernel_of(each), *Figures.of_result(each).texts(), remark_on(each),
            )  # fmt: skip
            if inside := inside_text(each):
                time = Figures.of_time(each.in_model_ms).texts()
                self._row(
                    label(entry, each), f"inside {each.backend}", "", "", "", "", *time, inside
                )
        if first.logged_ms:
            logged = Figures.of_time(first.logged_ms).texts()
            self._row(label(entry, first), "logged", "", "", "", "", *logged, "")

    def finish(self, tally: Tally) -> None:
        has_one_cpu = len({key[0] for key in self._answers}) == 1
        notes = []
        for (cpu, isa, threads), answer in self._answers.items():
            heading = "total" if has_one_cpu else f"total on {cpu}"
            for backend, total in answer.totals.common():
                figures = Figures.of_total(total).texts()
                self._row(heading, backend, isa, str(threads), "", "", *figures, "")
                notes += [EFFECTIVE_NOTE] * total.effective
            notes += [answer.totals.note() or "", *answer.in_brief()]
        for note in filter(None, dict.fromkeys(notes)):
            self.stream.write(f"\n{markdown_text(note)}\n")
        for summary in self._models:
            self.stream.write(f"\n**{markdown_text(summary.title())}**\n")
            self.stream.writelines(f"\n{markdown_text(line)}\n" for line in summary.in_brief())
        self.stream.write(f"\n{tally.summary()}\n")
