"""Where the kernel sources and the built-in sets are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
# A checkout's own folders come first, so that edits to them take effect at once.
_DATA = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent

KERNELS = _DATA / "kernels_c"
PROBLEMS = _DATA / "problems"
