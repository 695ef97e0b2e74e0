"""Checks and times deep-learning kernels. `run` is the command line, for notebooks and tests."""

from dnnbench._api import run
from dnnbench.core.errors import InputError

__version__ = "0.2.0"
__all__ = ["InputError", "__version__", "run"]
