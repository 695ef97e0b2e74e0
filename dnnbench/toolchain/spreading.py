"""Moves a library's own threads apart before they are timed.

When a stopped process goes on, Linux may wake two of its spinning threads on one core, and leave
them there for longer than a slice. They are not pinned, since threads that they start would be too.
"""

import os
from contextlib import suppress
from pathlib import Path

from dnnbench.core.host import cpus_by_preference

# Fields of a thread's stat, counted from the one after its name.
_STATE, _CPU = 0, 36


def _running_threads() -> dict[int, int]:
    """The CPU of each."""
    found = {}
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError):  # It may just have ended.
            fields = (
                Path("/proc/self/task", thread, "stat").read_bytes().rpartition(b")")[2].split()
            )
            if fields[_STATE] == b"R":
                found[int(thread)] = int(fields[_CPU])
    return found


def spread_threads() -> None:
    running, seen = _running_threads(), set()
    if len(set(running.values())) == len(running):
        return
    free = [cpu for cpu in cpus_by_preference() if cpu not in running.values()]
    for thread, cpu in running.items():
        with suppress(OSError):
            allowed = os.sched_getaffinity(thread)
            if cpu in seen and (choices := [each for each in free if each in allowed]):
                free.remove(choices[0])
                os.sched_setaffinity(thread, choices[:1])
                os.sched_setaffinity(thread, allowed)
        seen.add(cpu)
