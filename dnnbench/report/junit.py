"""JUnit XML, for CI servers."""

import shutil
import tempfile
from collections.abc import Sequence
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, tostring

from dnnbench.core.result import Result
from dnnbench.report.cells import detail_lines, printable
from dnnbench.report.totals import Tally
from dnnbench.report.writers import Writer
from dnnbench.sets.entry import Entry

_ELEMENTS = {
    "FAILED": "failure", "INVALID_ARGUMENTS": "error", "CRASHED": "error", "TIMEOUT": "error",
    "SKIPPED": "skipped",
}  # fmt: skip


def undotted(text: str) -> str:
    """CI viewers take every dot in a test's class and name for the end of a package."""
    return printable(text).replace(".", "_")


class JunitWriter(Writer):
    """The counts come first in the file, so the cases wait in a temporary one until the end."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._cases = tempfile.TemporaryFile("w+", encoding="ascii")  # noqa: SIM115
        self._counts = {"tests": 0, "failure": 0, "error": 0, "skipped": 0}
        self._seconds = 0.0

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        for result in results:
            seconds = (result.elapsed_ms or 0) / 1000 / len(results)
            parts = (result.driver, result.backend, result.isa, str(result.threads))
            group, name = ".".join(map(undotted, parts)), f"{result.name} {result.problem}".strip()
            case = Element("testcase", classname=group, name=undotted(name), time=f"{seconds:.3f}")
            if tag := _ELEMENTS.get(result.status):
                message = printable(result.reason or "")
                text = "\n".join([printable(result.repro), message, *detail_lines(result)])
                SubElement(case, tag, type=result.status, message=message).text = text
                self._counts[tag] += 1
            self._counts["tests"] += 1
            self._seconds += seconds
            self._cases.write(tostring(case).decode() + "\n")

    def finish(self, tally: Tally) -> None:
        counts = 'tests="{tests}" failures="{failure}" errors="{error}" skipped="{skipped}"'
        attributes = f'name="dnnbench" {counts.format(**self._counts)} time="{self._seconds:.3f}"'
        self.stream.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        self.stream.write(f"<testsuites {attributes}>\n<testsuite {attributes}>\n")
        with self._cases:
            self._cases.seek(0)
            shutil.copyfileobj(self._cases, self.stream)
        self.stream.write("</testsuite>\n</testsuites>\n")
