"""Reading problem files, within the limits that keep bad input cheap."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dnnbench.core.errors import InputError

LARGEST_FILE = 64 << 20
DEEPEST_INCLUDE = 32


class Files:
    """`kept` has what came from pipes, since problems are read twice: to check, then to run."""

    def __init__(self) -> None:
        self.kept: dict[Path, list[str]] = {}
        self.paths: set[Path] = set()

    def lines(self, path: Path) -> Iterator[str]:
        self.paths.add(path)
        try:
            if path not in self.kept and not path.is_file():
                self.kept[path] = list(_read(path))
            yield from self.kept[path] if path in self.kept else _read(path)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read(path: Path) -> Iterator[str]:
    left = LARGEST_FILE if path.stat().st_size <= LARGEST_FILE else -1
    with path.open(encoding="utf-8-sig") as file:
        while left >= 0 and (line := file.readline(left + 1)):
            left -= len(line)
            if "\0" in line:
                raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
            if left >= 0:
                yield line
    if left < 0:
        raise InputError(f"{path} is larger than {LARGEST_FILE >> 20} MiB; split it")


def check_include(path: Path, parents: Sequence[Path]) -> None:
    if any(path.samefile(parent) for parent in parents):
        raise InputError(f"{path} includes itself: {' -> '.join(map(str, [*parents, path]))}")
    if len(parents) > DEEPEST_INCLUDE:
        raise InputError(f"includes are nested more than {DEEPEST_INCLUDE} deep")
