"""Our own C kernels. The module named after a driver turns its plan into a program."""

from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    """There is no foreign library to load."""
