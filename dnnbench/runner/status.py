"""Shared memory where a worker notes what it is doing, for the parent to read after a crash.

Messages would serve too, but would wake the parent in the middle of a measurement.
"""

import mmap
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

_CLOCK, _ACTIVITY = struct.Struct("d"), struct.Struct("?i16p")
STATUS_BYTES = _CLOCK.size + _ACTIVITY.size


def during(fill: str | None) -> str:
    return f"on the {fill} fill" if fill else "on the model"


class WorkerStatus:
    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, STATUS_BYTES)

    @property
    def seconds_spent(self) -> float:
        (started,) = _CLOCK.unpack_from(self._memory)
        return time.monotonic() - started if started else 0.0

    def start_clock(self, spent: float = 0.0) -> None:
        _CLOCK.pack_into(self._memory, 0, time.monotonic() - spent)

    def stop_clock(self) -> None:
        _CLOCK.pack_into(self._memory, 0, 0.0)

    @contextmanager
    def clock_paused(self) -> Iterator[None]:
        spent = self.seconds_spent
        self.stop_clock()
        try:
            yield
        finally:
            if spent:
                self.start_clock(spent)

    @property
    def activity(self) -> tuple[int | None, str | None]:
        """The backend whose code is running, and on which fill."""
        is_running, backend, fill = _ACTIVITY.unpack_from(self._memory, _CLOCK.size)
        return (backend, fill.decode()) if is_running else (None, None)

    @contextmanager
    def running(self, backend: int | None, fill: str) -> Iterator[None]:
        before = self._memory[_CLOCK.size :]
        activity = backend is not None, backend or 0, fill.encode()
        _ACTIVITY.pack_into(self._memory, _CLOCK.size, *activity)
        try:
            yield
        finally:
            self._memory[_CLOCK.size :] = before
