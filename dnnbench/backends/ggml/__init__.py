"""ggml's CPU backend, as llama.cpp runs it. Each driver's ggml.py builds its graph."""

from dnnbench.backends.ggml.library import load_library
from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    load_library(argument)
