"""What every output of results is, and those for scripts. Each writes results as they come."""

from collections.abc import Sequence
from typing import TextIO

from dnnbench.core.result import COLUMNS, FIELDS, USERS_OP, WHOLE_MODEL, Result
from dnnbench.report.formats import csv_line, json_line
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


class JsonLinesWriter(Writer):
    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        records = ({name: getattr(result, name) for name in FIELDS} for result in results)
        self.stream.write("".join(map(json_line, records)))


class CsvWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        stream.write(",".join(COLUMNS) + "\n")

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        for result in results:
            sizes = (
                {}
                if result.driver in (WHOLE_MODEL, USERS_OP)
                else {**(result.dims or {}), "dims": None}
            )
            cells = vars(result) | sizes
            self.stream.write(csv_line({name: cells.get(name) for name in COLUMNS}))
