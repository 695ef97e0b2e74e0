"""PyTorch's CPU operators, called from Python as its users call them."""

import os

from dnnbench.core.environment import ISA_CAP
from dnnbench.core.errors import SetupError, needing_extra
from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    if argument:
        raise SetupError("the torch backend takes no path; it uses the installed package")
    if cap := os.environ.get(ISA_CAP[0], "").upper():
        # Its own kernels and MKL each have a cap apart from oneDNN's.
        level = "avx512" if cap.startswith(("AVX512", "AVX10")) else "avx2" * cap.startswith("AVX2")
        os.environ["ATEN_CPU_CAPABILITY"] = level or "default"
        os.environ["MKL_ENABLE_INSTRUCTIONS"] = level.upper() or "SSE4_2"
    with needing_extra("torch", "load PyTorch"):
        import torch  # noqa: F401
