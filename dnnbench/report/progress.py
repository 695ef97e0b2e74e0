"""A progress bar on stderr. It has no thread of its own, which would disturb the timings."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

_SECONDS_BETWEEN_DRAWINGS = 0.1


class ProgressBar:
    def __init__(self, total: int) -> None:
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            console=Console(file=sys.stderr),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", total=total)
        self._last_drawing = 0.0
        self._bar.start()

    def hide(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def advance(self) -> None:
        """Draws after each slow problem, and now and then among fast ones."""
        self._bar.advance(self._task)
        now = time.monotonic()
        if now - self._last_drawing >= _SECONDS_BETWEEN_DRAWINGS:
            self._last_drawing = now
            self._bar.start()
