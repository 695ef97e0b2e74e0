"""Sends results to stdout and to files, and shows progress on a terminal."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

from dnnbench.core.errors import (
    STOP_SIGNALS,
    InputError,
    SetupError,
    Unusable,
    file_errors,
    needing_extra,
)
from dnnbench.core.result import FAILURES, Result
from dnnbench.report.cells import failure_lines, label, printable
from dnnbench.report.doubts import Doubts
from dnnbench.report.earlier_files import EarlierFiles, has_content
from dnnbench.report.explain import explanation
from dnnbench.report.markdown import MarkdownWriter
from dnnbench.report.table import TableWriter
from dnnbench.report.totals import Tally
from dnnbench.report.writers import CsvWriter, JsonLinesWriter, Writer
from dnnbench.sets.entry import Entry

if TYPE_CHECKING:
    from dnnbench.report.progress import ProgressBar

_SUFFIXES = {".jsonl": "jsonl", ".csv": "csv", ".md": "markdown", ".xml": "junit"}
FORMATS = ("table", *_SUFFIXES.values())
_STDOUT = "stdout"


def format_of(path: Path, has_page: bool = True) -> str:
    known = _SUFFIXES | ({".html": "html"} if has_page else {})
    if path.suffix.lower() not in known:
        raise InputError(f"-o {path}: the extension names the format; use {', '.join(known)}")
    return known[path.suffix.lower()]


def page_writer() -> Callable[[TextIO], Writer]:
    with needing_extra("report", "write a report"):
        from dnnbench.report.page import PageWriter
    return PageWriter


def make_writer(format_: str, stream: TextIO, is_timed: bool, explains: bool = False) -> Writer:
    if format_ == "html":
        return page_writer()(stream)
    if format_ == "junit":
        from dnnbench.report.junit import JunitWriter

        return JunitWriter(stream)
    if format_ != "table":
        writers = {"jsonl": JsonLinesWriter, "csv": CsvWriter, "markdown": MarkdownWriter}
        return writers[format_](stream)
    if not stream.isatty():
        return TableWriter(stream, None, is_timed, explains)
    from rich.console import Console

    return TableWriter(stream, Console(file=stream, highlight=False), is_timed, explains)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until a result is in every output, whole."""
    caught: list[int] = []
    stops = [stop for stop in STOP_SIGNALS if signal.getsignal(stop) != signal.SIG_IGN]
    handlers = [signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops]
    try:
        yield
    finally:
        for stop, handler in zip(stops, handlers, strict=True):
            signal.signal(stop, handler)
    if caught:
        raise KeyboardInterrupt


class Output:
    """Whoever writes to it sets `is_complete` after the last result."""

    def __init__(
        self, make_main: Callable[[TextIO], Writer], paths: Sequence[Path], explains: bool = False
    ) -> None:
        self._make_main, self._paths, self._explains = make_main, paths, explains
        self.doubts = Doubts()
        self._writers: dict[str | Path, Writer] = {}
        self._progress: ProgressBar | None = None
        self._earlier, self._occupied = EarlierFiles(), list[Path]()
        self.tally, self.has_unusable_plugin, self.is_complete = Tally(), False, False

    def _open_file(self, path: Path, mode: Literal["a", "w"]) -> None:
        with file_errors("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            stream = path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")
        self._writers[path] = make_writer(format_of(path), stream, is_timed=True)

    def _overwrite(self) -> None:
        """Not before there is a result to write."""
        while self._occupied:
            self._earlier.keep(path := self._occupied.pop())
            self._open_file(path, "w")

    def open(self, total: int, appended: Path | None = None) -> None:
        for path in self._paths:
            if path != appended and has_content(path):
                self._occupied.append(path)
            else:
                self._open_file(path, "a" if path == appended else "w")
        self._writers[_STDOUT] = self._make_main(sys.stdout)
        if sys.stderr.isatty() and total:
            from dnnbench.report.progress import ProgressBar

            self._progress = ProgressBar(total)

    def _to_each(self, action: Callable[[Writer], None], *but: str | Path) -> None:
        """An output that fails is dropped, but only after the others have had their turn."""
        errors = []
        for name, writer in list(self._writers.items()):
            try:
                if name not in but:
                    action(writer)
                    writer.stream.flush()
            except OSError as error:
                del self._writers[name]
                errors.append(f"cannot write to {name}: {error.strerror}")
        if errors:
            raise SetupError(f"{errors[0]}. All that was written before this is kept.")

    def _hide_progress(self) -> None:
        if self._progress:
            with suppress(OSError):  # A terminal that is gone must not cost the files a result.
                self._progress.hide()

    def restore(self, results: Sequence[Result], source: Path) -> None:
        """Results of an earlier run count, and complete the other files."""
        self._overwrite()
        self.tally.update(result.status for result in results)
        self._to_each(lambda writer: writer.write(None, results), _STDOUT, source)
        self._writers[_STDOUT].recall(results)

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        with _uninterrupted():
            self._hide_progress()
            self._overwrite()
            self.tally.update(result.status for result in results)
            self._to_each(lambda writer: writer.write(entry, results))
            for result in results:
                self.has_unusable_plugin |= (result.reason or "").startswith(Unusable.MARK)
                if result.status in FAILURES and not self._writers[_STDOUT].shows_failures:
                    print(*failure_lines(result), sep="\n", file=sys.stderr)
                if self._explains and not self._writers[_STDOUT].explains:
                    heading = f"{label(entry, result)} on {printable(result.backend)}"
                    print(heading, *explanation(result), sep="\n", file=sys.stderr)
            own_budget = dict(entry.settings).get("max_ms") if entry else None
            self.doubts.add(label(entry, results[0]), results, own_budget)
            if self._progress:
                self._progress.advance()

    def close(self) -> None:
        with _uninterrupted():
            self._hide_progress()
            is_complete = False
            try:
                self._to_each(lambda writer: writer.finish(self.tally))
                is_complete = self.is_complete and self.tally.total() > self.tally["SKIPPED"]
            finally:
                self._earlier.finish(is_complete)
