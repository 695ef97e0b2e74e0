"""Finds the other version of dnnbench that `native:DIR` or `native:git:REF` names."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dnnbench.core.errors import SetupError
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.cache import checkouts_dir

_PACKAGE = "dnnbench"
_GIT = "git:"
_GUEST = "runner/guest/host.py"


def _git(*arguments: str, folder: str = ".") -> bytes | None:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True)
    except OSError as error:
        raise SetupError(f"native:git needs git: {error.strerror}") from None
    return None if done.returncode else done.stdout


def _exported(reference: str) -> Path:
    """The commit's files, which the cache keeps."""
    top = _git("rev-parse", "--show-toplevel")
    if top is None:
        raise SetupError(f"native:git:{reference}: {Path.cwd()} is in no git repository of yours")
    found = _git("rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    if found is None:
        raise SetupError(
            f"native:git:{reference}: the repository has no such commit; "
            "a CI clone may need 'git fetch', and a name such as origin/main"
        )
    commit = found.decode().strip()
    root = checkouts_dir() / commit
    if root.is_dir():
        return root
    archive = _git("archive", commit, _PACKAGE, KERNELS.name, folder=top.decode().rstrip("\n"))
    if archive is None:
        raise SetupError(f"native:git:{reference} has no {_PACKAGE} and {KERNELS.name} folders")
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as folder:
            tar, files = Path(folder, "files.tar"), Path(folder, "files")
            tar.write_bytes(archive)
            shutil.unpack_archive(tar, files)
            # A gate imports it anew in every round, also where Python writes no bytecode itself.
            subprocess.run([sys.executable, "-m", "compileall", "-qq", files / _PACKAGE])
            files.rename(root)
    except OSError as error:
        if not root.is_dir():  # Otherwise another run was first.
            raise SetupError(f"cannot write {root}: {error.strerror}") from None
    return root


def other_checkout(argument: str) -> Path | None:
    """None if this version's planner serves: for our own checkout, or a bare folder of kernels."""
    if argument.startswith(_GIT):
        root = _exported(argument.removeprefix(_GIT))
    else:
        root = Path(argument).expanduser().resolve()
        root = root.parent if root.name == KERNELS.name else root
    is_checkout = (root / _PACKAGE / "__init__.py").is_file() and (root / KERNELS.name).is_dir()
    if not argument or not is_checkout or root == KERNELS.parent:
        return None
    if not (root / _PACKAGE / _GUEST).is_file():
        raise SetupError(f"native:{argument} is too old to run here; use commit d04df85 or later")
    return root
