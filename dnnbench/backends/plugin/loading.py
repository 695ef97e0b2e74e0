"""Loading a plug-in runs its code, which may never end."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from dnnbench.toolchain.runtime import log_crashes

_LONGEST_ALARM = 1e6


@contextmanager
def loading(seconds: float) -> Iterator[None]:
    """The alarm ends the process, whose parent then says why."""
    log_crashes()
    signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST_ALARM))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
