"""JUnit XML, for CI servers."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, tostring

from dnnbench.core.result import Result
from dnnbench.report.cells import detail_lines, printable
from dnnbench.report.totals import Tally
from dnnbench.report.writers import Writer
from dnnbench.sets.entry import Entry

_OUTCOMES = {
    "FAILED": "failure", "INVALID_ARGUMENTS": "error", "CRASHED": "error", "TIMEOUT": "error",
    "SKIPPED": "skipped",
}  # fmt: skip


def _undotted(text: str) -> str:
    """CI viewers take every dot in a test's class and name for the end of a package."""
    return printable(text).replace(".", "_")


def junit_case(group: Sequence[str], name: str, **attributes: str) -> Element:
    classname = ".".join(map(_undotted, group))
    return Element("testcase", {"classname": classname, "name": _undotted(name), **attributes})


class JunitSuite:
    """The counts come first in the file, so the cases wait in a temporary one until the end."""

    def __init__(self) -> None:
        self._cases = tempfile.TemporaryFile("w+", encoding="ascii")  # noqa: SIM115
        self._tags = Counter[str]()

    def add(self, case: Element) -> None:
        self._tags.update(each.tag for each in case.iter())
        self._cases.write(tostring(case).decode() + "\n")

    def write(self, stream: TextIO, name: str, seconds: float | None = None) -> None:
        counts = 'tests="{testcase}" failures="{failure}" errors="{error}" skipped="{skipped}"'
        time = "" if seconds is None else f' time="{seconds:.3f}"'
        attributes = f'name="{name}" {counts.format_map(self._tags)}{time}'
        stream.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        stream.write(f"<testsuites {attributes}>\n<testsuite {attributes}>\n")
        with self._cases:
            self._cases.seek(0)
            shutil.copyfileobj(self._cases, stream)
        stream.write("</testsuite>\n</testsuites>\n")


class JunitWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._suite, self._seconds = JunitSuite(), 0.0

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        for result in results:
            seconds = (result.elapsed_ms or 0) / 1000 / len(results)
            self._seconds += seconds
            group = (result.driver, result.backend, result.isa, str(result.threads))
            name = f"{result.name} {result.problem}".strip()
            case = junit_case(group, name, time=f"{seconds:.3f}")
            if tag := _OUTCOMES.get(result.status):
                message = printable(result.reason or "")
                text = "\n".join([printable(result.repro), message, *detail_lines(result)])
                SubElement(case, tag, type=result.status, message=message).text = text
            self._suite.add(case)

    def finish(self, tally: Tally) -> None:
        self._suite.write(self.stream, "dnnbench", self._seconds)
