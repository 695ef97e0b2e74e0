"""A user's own kernel: C or C++ against dnnbench.h, a built library, or a Python function."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from dnnbench.core.errors import SetupError
from dnnbench.core.host import Target

if TYPE_CHECKING:
    from dnnbench.backends import BackendSpec
    from dnnbench.backends.base import Backend

# Other libraries follow OMP_NUM_THREADS, which every worker has.
_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def open_plugin(spec: "BackendSpec", target: Target) -> "Backend":
    threads = dict.fromkeys(_THREAD_VARIABLES, str(target.threads))
    if spec.kind != "plugin":
        os.environ |= threads
        from dnnbench.backends.plugin.definition import DefinitionBackend

        return DefinitionBackend(target, compiles=spec.kind != "reference")
    # A cluster's worker has a folder of its own, but may see the user's too.
    named = Path(spec.argument).expanduser()
    folder = Path(spec.folder if Path(spec.folder, named).is_file() else "").absolute()
    if not (path := (folder / named).absolute()).is_file():
        missing = f"there is no file {spec.argument}" if spec.argument else "name a file"
        raise SetupError(f"{missing}, as in --backend plugin:my_kernel.c")
    if not spec.is_python:
        import numpy  # noqa: F401  # Its BLAS has loaded with one thread, which cannot then spin.
    os.environ |= threads
    if spec.is_python:
        from dnnbench.backends.plugin.function import FunctionBackend

        return FunctionBackend(path, target, spec.seconds_to_load)
    from dnnbench.backends.plugin.backend import PluginBackend
    from dnnbench.backends.plugin.building import Build

    build = Build(path, spec.flags, folder, target.isa)
    return PluginBackend(build, target, spec.seconds_to_load)
