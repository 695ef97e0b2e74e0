"""benchdnn's own output: result lines, perf rows and the summary."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TextIO

from dnnbench.core.errors import warn
from dnnbench.core.perf_template import parse_template
from dnnbench.core.result import FAILURES, Result
from dnnbench.core.settings import Settings
from dnnbench.report.benchdnn_lines import perf_row, repro_line
from dnnbench.report.cells import detail_lines, printable
from dnnbench.report.totals import Tally
from dnnbench.report.writers import Writer
from dnnbench.sets.entry import Entry

_MOST_FAILURES_LISTED = 10
_SKIP_REASONS = ("Invalid case", "Skip-impl option hit", "Skip-start option hit", "Not enough RAM")
_cached_template = cache(parse_template)


def _skip_reason(reason: str) -> str:
    """Scripts know benchdnn's few reasons, so ours goes to stderr."""
    known = next((each for each in _SKIP_REASONS if reason.startswith(each)), None)
    if known != reason:
        warn(f"skipped: {reason}")
    return known or ("Data type not supported" if "data type" in reason else "Case not supported")


def _status(result: Result) -> str:
    if result.status == "SKIPPED":
        return f"SKIPPED ({_skip_reason(result.reason or '')})"
    if result.errors:
        return f"FAILED (errors:{result.errors} total:{result.values_checked})"
    if result.status in ("FAILED", "CRASHED", "TIMEOUT"):
        return "FAILED" + ("" if result.status == "FAILED" else f" ({result.status})")
    return result.status


class BenchdnnWriter(Writer):
    """`own_options` are those of ours that the user gave, which each repro line must repeat."""

    shows_failures = True

    def __init__(self, stream: TextIO, settings: Settings, own_options: Sequence[str]) -> None:
        super().__init__(stream)
        self._settings, self._own_options = settings, own_options
        self._started = time.monotonic()
        self._impls: Counter[str] = Counter()
        self._failures: list[str] = []
        self._summary = ""
        self._devices: set[str] = set()
        self._total_ms: list[float] = []

    def _print(self, *lines: str) -> None:
        self.stream.writelines(f"{printable(line)}\n" for line in lines)

    def write(self, entry: Entry | None, results: Sequence[Result]) -> None:
        assert entry is not None
        settings, switches = entry.applied_to(self._settings), dict(entry.switches)
        self._summary = switches.get("summary", "")
        for result in results:
            if result.device and result.device not in self._devices:
                self._devices.add(result.device)
                print(printable(f"device: {result.device}"), file=sys.stderr)
            repro = repro_line(entry, settings, result, self._own_options)
            elapsed = f"({result.elapsed_ms or 0:.0f} ms)"
            line = f"{result.index}:{_status(result)} {elapsed} __REPRO: {repro}"
            if result.status in FAILURES:
                self._print(f"Error: {result.reason}")
                sys.stderr.writelines(f"{line}\n" for line in detail_lines(result))
                self._failures += [line] * (len(self._failures) < _MOST_FAILURES_LISTED)
            if not (settings.times and result.status == "EXECUTED"):
                self._print(line)
            if result.impl and result.status != "SKIPPED":
                self._impls[result.impl] += 1
            if settings.times:
                self._write_perf(entry, result, repro, switches.get("perf-template", ""))

    def _write_perf(self, entry: Entry, result: Result, repro: str, typed: str) -> None:
        template = _cached_template(typed, entry.problem.template_tokens)
        if not self._total_ms:
            headings = (part if isinstance(part, str) else part.heading for part in template.parts)
            self.stream.write(f"Template entries: {template.text}\n{''.join(headings)}\n")
            self._total_ms = [0, 0]
        self._total_ms[0] += result.time_min_ms or 0
        self._total_ms[1] += result.time_mean_ms or 0
        self.stream.write(perf_row(template, entry, result, repro) + "\n")

    def _box(self, title: str, lines: Sequence[str]) -> None:
        if lines:
            rule = "=" * 60
            self._print(rule, f"= {title}", rule, *lines, rule)

    def finish(self, tally: Tally) -> None:
        if "no-impl" not in self._summary:
            ran = self._impls.total()
            shares = [f"| {name} : {n} ({n / ran:.0%}) |" for name, n in self._impls.most_common()]
            self._box("Implementation statistics (--summary=no-impl to disable)", shares)
        if "no-failures" not in self._summary:
            self._box("Failed cases summary (--summary=no-failures to disable)", self._failures)
        counts = {
            "tests": tally.total(),
            "passed": tally["PASSED"] + tally["EXECUTED"] + tally["INITIALIZED"],
            "skipped": tally["SKIPPED"],
            "mistrusted": 0,
            "unimplemented": 0,
            "invalid_arguments": tally["INVALID_ARGUMENTS"],
            "failed": sum(tally[status] for status in FAILURES),
            "listed": tally["LISTED"],
        }
        self._print(" ".join(f"{name}:{count}" for name, count in counts.items()))
        if self._total_ms:
            self._print("total perf: min(ms):{:g} avg(ms):{:g}".format(*self._total_ms))
        self._print(f"total: {time.monotonic() - self._started:.2f}s;")
