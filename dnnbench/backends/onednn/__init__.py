"""A real libdnnl, through its C API. The module named after a driver maps its problems."""

from dnnbench.backends.onednn.library import load_library
from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    load_library(argument)
