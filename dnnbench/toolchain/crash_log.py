"""A file that a process shares with its parent, who reads from it where the process died.

It begins with a ring of the latest guarded buffers. runtime/crash.c adds the fault and the stack.
"""

import mmap
import os
import struct
from functools import cache
from itertools import count, groupby
from typing import NamedTuple

from dnnbench.core.host import shared_memory
from dnnbench.toolchain.stack import Frame, frames_of

VARIABLE = "DNNBENCH_CRASH_LOG"
GUARD_BYTES = 256 << 10
_ENTRY, _ENTRIES = struct.Struct("qQQq64p"), 8192  # Scratch has one for each thread.
_RING_BYTES, _MOST_TEXT_BYTES = _ENTRY.size * _ENTRIES, 1 << 16
_numbers = count(1)


class Guarded(NamedTuple):
    """`bits` are those of an element, or 0 where it is just bytes."""

    name: str
    address: int
    size: int
    bits: int

    def place_of(self, address: int) -> str:
        """Of an address outside it."""
        bits, unit = (self.bits, "element") if self.bits else (8, "byte")
        offset, length = (address - self.address) * 8 // bits, self.size * 8 // bits
        distance = -offset if offset < 0 else offset - length + 1
        side = "before the start" if offset < 0 else "past the end"
        return (
            f"{distance} {unit}{'s' * (distance != 1)} {side} of {self.name} "
            f"(offset {offset} of {length})"
        )


def own_descriptor() -> int | None:
    return int(os.environ[VARIABLE]) if VARIABLE in os.environ else None


@cache
def _own_ring() -> mmap.mmap | None:
    descriptor = own_descriptor()
    return None if descriptor is None else mmap.mmap(descriptor, _RING_BYTES)


def note_buffer(buffer: Guarded) -> None:
    if ring := _own_ring():
        number = next(_numbers)
        fields = (number, *buffer[1:], buffer.name.encode())
        _ENTRY.pack_into(ring, number % _ENTRIES * _ENTRY.size, *fields)


class CrashLog:
    """The parent's end."""

    def __init__(self) -> None:
        self.file = open(shared_memory("dnnbench-crash", _RING_BYTES), "r+b", 0)  # noqa: SIM115
        self.file.seek(_RING_BYTES)

    def _stray_place(self, address: int) -> str:
        ring = os.pread(self.file.fileno(), _RING_BYTES, 0)
        for number, start, size, bits, name in sorted(_ENTRY.iter_unpack(ring), reverse=True):
            front = start - start % mmap.PAGESIZE - GUARD_BYTES
            if number and (front <= address < start or 0 <= address - start - size < GUARD_BYTES):
                return Guarded(name.decode(), start, size, bits).place_of(address)
        is_null = address < mmap.PAGESIZE
        return "through a null pointer" if is_null else f"at {address:#x}, which is near no tensor"

    def read(self) -> tuple[str | None, str | None]:
        """What it did and where, in a clause, and its stack."""
        text = os.pread(self.file.fileno(), _MOST_TEXT_BYTES, _RING_BYTES).decode(errors="replace")
        if not text:
            return None, None
        fault, *lines = text.splitlines()
        access, address = fault.split()
        frames = frames_of([line.split(" ", 2) for line in lines])
        parts = [] if access == "none" else [f"it {access} {self._stray_place(int(address, 16))}"]
        parts += ["it threw a C++ exception"] * any(f.function == "__cxa_throw" for f in frames)
        parts += ["an assertion failed"] * any("assert" in f.function for f in frames)
        if culprit := min(frames, key=Frame.vagueness, default=None):
            parts.append(f"in {culprit}")
        stack = "\n".join(f"in {frame}" for frame, _ in groupby(frames))
        return ", ".join(parts) or None, stack if len(frames) > 1 else None
