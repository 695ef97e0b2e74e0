"""The folder of a dump. A hidden file lists what we wrote there; the rest is the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dnnbench.core.errors import SetupError

_LISTING = ".dumped"


@contextmanager
def _reporting(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"cannot dump to {folder}: {error.strerror or error}") from None


@contextmanager
def dump_file(folder: Path, name: str) -> Iterator[Path]:
    with _reporting(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / _LISTING).open("a") as listing:
            print(name, file=listing)
        yield folder / name


def remove_old_dump(folder: Path, spared: set[Path]) -> None:
    """`spared` are the files and folders that this run reads."""
    with _reporting(folder):
        for listing in [*folder.glob(_LISTING), *folder.glob(f"[0-9]*-*/{_LISTING}")]:
            names = listing.read_text(errors="replace").splitlines()
            for path in list(listing.parent.glob("*.np?")):
                is_read = not spared.isdisjoint({path.resolve(), path.parent.resolve()})
                if path.name in names and not is_read:
                    path.unlink()
