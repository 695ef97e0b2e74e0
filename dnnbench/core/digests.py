"""Short marks of files' contents, which are the same on every machine."""

import hashlib
import zlib
from collections.abc import Iterable
from pathlib import Path

_MARK_LENGTH, _AT_ONCE = 16, 1 << 20


def mark_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:_MARK_LENGTH]


def _checksum(path: Path) -> tuple[int, int]:
    """It guards against edits, not forgeries, and a model may have gigabytes."""
    checksum = size = 0
    with path.open("rb") as file:
        while block := file.read(_AT_ONCE):
            checksum, size = zlib.crc32(block, checksum), size + len(block)
    return size, checksum


def digest_of(paths: Iterable[Path]) -> str:
    return mark_of(sorted(_checksum(path) for path in set(paths) if path.is_file()))
