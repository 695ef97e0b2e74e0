"""A real libdnnl, through its C API. The module named after a driver maps its problems."""

import os

from dnnbench.backends.onednn.library import load_library
from dnnbench.core.errors import SetupError
from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    # oneDNN reads its cap once, when it is first used. Its lowest level is SSE4.1.
    cap = target.isa.onednn_cap or ("SSE41" if os.uname().machine == "x86_64" else "ALL")
    os.environ["ONEDNN_MAX_CPU_ISA"] = cap
    library = load_library(argument)
    if library.runtime != "OpenMP" and target.threads != len(os.sched_getaffinity(0)):
        raise SetupError(f"{library.path} does not use OpenMP, so --threads cannot limit it")
