"""Turns the addresses on a dead process's stack into functions and lines, with addr2line."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from itertools import chain, islice, starmap, takewhile
from pathlib import Path
from typing import NamedTuple

_MOST_FRAMES = 12
# From these on, the stack is only how a kernel came to be called.
_CALLERS = re.compile(r"^$|libpython|libffi|_cffi_backend|/(threads|timer|schedules)-[0-9a-f]+\.so")
_OF_THE_SYSTEM = re.compile(r"/lib|/usr/(lib|include)")


class Frame(NamedTuple):
    function: str
    source: str
    library: str

    def __str__(self) -> str:
        place = Path(self.source or self.library).name
        return f"{self.function} ({place})" if self.function else place

    def vagueness(self) -> tuple[bool, bool, bool]:
        """The line that called memcpy or an intrinsic says more than those do."""
        is_foreign = any(map(_OF_THE_SYSTEM.match, (self.source, self.library)))
        return is_foreign, not self.source, not self.function


def _resolved(offset: str, symbol: str, library: str) -> Iterator[Frame]:
    """With the functions that were inlined there. A system's library keeps few of its symbols, and
    addr2line would name the nearest one."""
    lines = []
    if shutil.which("addr2line") and not _OF_THE_SYSTEM.match(library):
        command = ("addr2line", "--functions", "--inlines", "--demangle", "-e", library, offset)
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        lines = done.stdout.splitlines()
    if not lines:
        yield Frame(symbol.strip("?"), "", library)
    for function, place in zip(lines[::2], lines[1::2], strict=False):
        source = re.match(r"[^?].*:[1-9][0-9]*", place)
        yield Frame(function.strip("?"), source[0] if source else "", library)


def frames_of(entries: Sequence[Sequence[str]]) -> list[Frame]:
    """Each entry is an offset, the nearest exported symbol and a library, the innermost first."""
    inside = takewhile(lambda entry: not _CALLERS.search(entry[2]), entries)
    return list(islice(chain.from_iterable(starmap(_resolved, inside)), _MOST_FRAMES))
