"""Sends results to stdout and to files, and shows progress on a terminal."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dnnbench.core.errors import InputError, SetupError
from dnnbench.core.result import FAILURES, Result
from dnnbench.report.cells import printable
from dnnbench.report.table import TableWriter
from dnnbench.report.totals import Tally
from dnnbench.report.writers import CsvWriter, JsonLinesWriter, MarkdownWriter, Writer
from dnnbench.sets.entry import Entry

if TYPE_CHECKING:
    from rich.console import Console

    from dnnbench.report.progress import ProgressBar

_WRITERS = {"jsonl": JsonLinesWriter, "csv": CsvWriter, "markdown": MarkdownWriter}
_SUFFIXES = {".jsonl": "jsonl", ".csv": "csv", ".md": "markdown"}
FORMATS = ("table", *_WRITERS)


def check_output_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"-o {path}: the extension names the format; use {', '.join(_SUFFIXES)}")


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until a result is in every output, whole."""
    held = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, held)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, held)


class Output:
    def __init__(
        self, format_: str, paths: Sequence[Path], is_timed: bool, total: int | None
    ) -> None:
        self._format, self._paths, self._is_timed, self._total = format_, paths, is_timed, total
        self._writers: dict[str, Writer] = {}
        self._progress: ProgressBar | None = None
        self.tally = Tally()

    def open(self) -> None:
        """Only now are old files overwritten, so that a mistyped command leaves them alone."""
        for path in self._paths:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                stream = path.open("w", encoding="utf-8", errors="backslashreplace", newline="")
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from None
            self._writers[str(path)] = _WRITERS[_SUFFIXES[path.suffix.lower()]](stream)
        console: Console | None = None
        if self._format == "table" and sys.stdout.isatty():
            import rich.console

            console = rich.console.Console(highlight=False)
        self._writers["stdout"] = (
            TableWriter(sys.stdout, console, self._is_timed)
            if self._format == "table"
            else _WRITERS[self._format](sys.stdout)
        )
        if sys.stderr.isatty():
            from dnnbench.report.progress import ProgressBar

            self._progress = ProgressBar(self._total)

    def write(self, entry: Entry, results: Sequence[Result]) -> None:
        with _uninterrupted():
            if self._progress:
                self._progress.hide()
            self.tally.update(result.status for result in results)
            errors = []
            for name, writer in list(self._writers.items()):
                try:
                    writer.write(entry, results)
                    writer.stream.flush()
                except OSError as error:
                    del self._writers[name]
                    errors.append(f"cannot write to {name}: {error.strerror}")
            if errors:
                raise SetupError(f"{errors[0]}. The results before this one are saved.")
            for result in results:
                if result.status in FAILURES and self._format != "table":
                    complaint = f"{result.status}: {result.reason}"
                    print(
                        printable(complaint), printable(result.repro), sep="\n  ", file=sys.stderr
                    )
            if self._progress:
                self._progress.advance()

    def close(self) -> None:
        with _uninterrupted():
            if self._progress:
                self._progress.hide()
            for name, writer in self._writers.items():
                with suppress(OSError):
                    writer.finish(self.tally)
                    writer.stream.flush() if name == "stdout" else writer.stream.close()
