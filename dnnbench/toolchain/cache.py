"""Built files, kept under a hash of all that went into them. Several runs may share the cache."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs

from dnnbench.core.errors import SetupError

_DIGEST_LENGTH = 64
_SUFFIXES = (".so", ".o", ".bin", ".py", ".json", ".lock", ".partial")


def cache_dir() -> Path:
    """A folder that holds nothing but our own files, even if the user names a crowded one."""
    chosen = os.environ.get("DNNBENCH_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_dir("dnnbench")).absolute() / "builds"


def checkouts_dir() -> Path:
    """Other commits' files, a folder for each."""
    return cache_dir() / "checkouts"


def exports_dir() -> Path:
    """The ONNX forms of transformers models, a folder for each."""
    return cache_dir() / "exports"


def _seal(content: bytes) -> bytes:
    """A checksum for a file's end, where both the loader and Python ignore it."""
    return b"\n#" + hashlib.sha256(content).hexdigest().encode()


def read_entry(path: Path) -> bytes | None:
    """An entry's content, unless it is missing or damaged."""
    try:
        sealed = path.read_bytes()
    except OSError:
        return None
    content = sealed[: -_DIGEST_LENGTH - 2]
    return content if sealed == content + _seal(content) else None


def entry_path(name: str, suffix: str, inputs: Iterable[str]) -> Path:
    key = hashlib.sha256("\0".join(inputs).encode(errors="surrogateescape")).hexdigest()[:24]
    return cache_dir() / f"{name}-{key}{suffix}"


def ensure_entry(path: Path, produce: Callable[[Path], object], replace: bool = False) -> Path:
    """Has `produce` write the entry, unless a sound one is there or another process writes it."""
    if not replace and read_entry(path) is not None:
        return path
    from filelock import FileLock  # Slow to import, and a warm run never needs it.

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if replace or read_entry(path) is None:
                partial = path.with_suffix(".partial")
                produce(partial)
                content = partial.read_bytes()
                partial.write_bytes(content + _seal(content))
                partial.replace(path)
    except OSError as error:
        raise SetupError(
            f"cannot write to the build cache {path.parent}: {error.strerror}. "
            "Set DNNBENCH_CACHE_DIR to a writable folder."
        ) from None
    return path


def entries() -> list[Path]:
    return sorted(path for path in cache_dir().glob("*") if path.suffix in _SUFFIXES)
