"""Which version of its code a backend runs."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from dnnbench.core.digests import digest_of, mark_of
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.cache import checkouts_dir


@dataclass(frozen=True)
class Origin:
    """`error` says why a plug-in could not be opened. `digest` is of the files that its code is
    made from, where a version does not tell."""

    version: str | None = None
    commit: str | None = None
    error: str | None = None
    digest: str | None = None

    @property
    def code_id(self) -> str | None:
        return mark_of(self.version, self.digest) if self.version or self.digest else None


def digest_of_kernels(kernels: Path, package: Path, backend: str = "native") -> str:
    """With their planners: every module that has the backend's name in its path."""
    sources = (path for path in kernels.rglob("*") if path.suffix in (".c", ".h", ".cl"))
    modules = (path for path in package.rglob("*.py") if backend in str(path.relative_to(package)))
    return digest_of([*sources, *modules])


def commit_of(*paths: Path) -> str | None:
    """If git tracks the first. A change anywhere else in the repository is none of theirs."""
    folder = paths[0] if paths[0].is_dir() else paths[0].parent

    def git(*arguments: str | Path) -> str:
        command = ("git", "--no-optional-locks", "-C", folder, *arguments)
        try:
            return subprocess.run(command, capture_output=True).stdout.decode(errors="replace")
        except OSError:
            return ""

    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return None
    status = git("status", "--porcelain=v2", "--branch", "--untracked-files=no", "--", *paths)
    commit = re.search(r"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    if not commit or not git("ls-files", "--", paths[0]):
        return None
    return commit[1] + "-dirty" * bool(re.search(r"^[^#]", status, re.MULTILINE))


def origin_of_checkout(root: Path) -> Origin:
    version = re.search(r'__version__ = "(.*)"', (root / "dnnbench/__init__.py").read_text())
    is_exported = root.parent == checkouts_dir()
    commit = root.name if is_exported else commit_of(root / KERNELS.name, root / "dnnbench")
    digest = digest_of_kernels(root / KERNELS.name, root / "dnnbench")
    return Origin(version[1] if version else None, commit, digest=digest)
