"""A real libdnnl, through its C API. Each driver's onednn.py maps its problems."""

from dnnbench.backends.onednn.library import load_library
from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    load_library(argument)
