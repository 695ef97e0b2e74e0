"""Memory that tells on a kernel which strays outside it."""

import ctypes
import mmap
import zlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.values import round_up
from dnnbench.toolchain.crash_log import GUARD_BYTES, Guarded, note_buffer

_CANARY = 0xC3
_LEAST_CANARIES = 256
# NaN in every float type, and far from zero in every integer type.
_SCRATCH_POISON = 0x7FC5
_NO_ACCESS = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_CONTROL_STORES = 64
# A core that walks its scratch in long strides prefetches many strides past the end. Whatever lies
# there is taken from the core that owns it, which can halve that one's speed.
_GAP_IN_SIZES, _WIDEST_GAP = 7, 16 << 20


def _zeros(size: int) -> Array:
    """Whole pages, which take no memory until they are written."""
    try:
        return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS), np.uint8)
    except (OSError, OverflowError):
        raise MemoryError from None


def _guarded_size(size: int) -> int:
    return round_up(size + _LEAST_CANARIES, mmap.PAGESIZE) + 2 * GUARD_BYTES


class Buffer:
    """Guard pages, canaries, `size` zeroed bytes, guard pages. An overrun of one byte faults.

    The start is therefore aligned as well as the size is. `bits` are those of an element.
    It all lies at the start of `room`, or in pages of its own.
    """

    def __init__(self, name: str, size: int, bits: int = 0, room: Array | None = None) -> None:
        end = _guarded_size(size) - GUARD_BYTES
        memory = _zeros(end + GUARD_BYTES) if room is None else room
        start = memory.ctypes.data
        for guard in (start, start + end):
            if _mprotect(guard, GUARD_BYTES, _NO_ACCESS) != 0:
                raise MemoryError
        self.name, self.size, self.address = name, size, start + end - size
        self.bytes: Array = memory[end - size : end]
        self._canaries = memory[GUARD_BYTES : end - size]
        self._canaries[:] = _CANARY
        self._checksum: int | None = None
        self._has_changed = self._is_timed = False
        self._guarded = Guarded(name, self.address, size, bits)
        note_buffer(self._guarded)

    def set_timed(self, is_timed: bool) -> None:
        """A masked load whose unused lanes overhang a guard page takes hundreds of cycles, which it
        would not in a program's heap. So timed calls may read the page after the end."""
        if is_timed == self._is_timed:
            return
        end, self._is_timed = self.address + self.size, is_timed
        if _mprotect(end, mmap.PAGESIZE, mmap.PROT_READ if is_timed else _NO_ACCESS) != 0:
            raise MemoryError
        if is_timed:
            ctypes.string_at(end, 1)  # Only that maps it.

    def poison(self) -> None:
        """For scratch, whose size is even."""
        self.bytes.view(np.uint16)[:] = _SCRATCH_POISON

    def checksum(self) -> int:
        return zlib.crc32(self.bytes.data)

    def seal(self) -> None:
        """From now on the content must not change."""
        self._checksum = self.checksum()

    @property
    def is_sealed(self) -> bool:
        return self._checksum is not None

    def unseal(self) -> None:
        """A change up to now is still a fault."""
        self._has_changed, self._checksum = self._is_damaged(), None

    def _is_damaged(self) -> bool:
        return self._has_changed or (self.is_sealed and self._checksum != self.checksum())

    def fault(self) -> str | None:
        if (changed := self._canaries != _CANARY).any():
            lowest = self.address - len(changed) + int(changed.argmax())
            return f"wrote {self._guarded.place_of(lowest)}"
        if self._is_damaged():
            return f"changed its input {self.name}"
        return None


def spacing(size: int) -> int:
    """From one thread's buffer to the next, which its prefetches must not reach."""
    return _guarded_size(size) + round_up(min(_GAP_IN_SIZES * size, _WIDEST_GAP), mmap.PAGESIZE)


def spaced_buffers(name: str, size: int, count: int) -> list[Buffer]:
    rooms = _zeros(count * spacing(size)).reshape(count, -1)
    return [Buffer(name, size, room=room) for room in rooms]


def set_timed(buffers: Iterable[Buffer], is_timed: bool) -> None:
    for each in buffers:
        each.set_timed(is_timed)


def deferred(buffers: Sequence[Buffer], write: Callable[[], None]) -> list[tuple[int, int]]:
    """Takes back what `write` changes, and gives the address and the new value of each byte.
    Where nothing changes, some bytes keep theirs: any store takes its line from the other cores,
    which a control must pay for too."""
    before, patches = [each.bytes.copy() for each in buffers], []
    write()
    for buffer, old in zip(buffers, before, strict=True):
        places = np.flatnonzero(buffer.bytes != old)
        if not places.size:
            places = np.arange(0, old.size, max(1, old.size // _CONTROL_STORES))
        patches += [(buffer.address + int(place), int(buffer.bytes[place])) for place in places]
        buffer.bytes[places] = old[places]
    return patches
