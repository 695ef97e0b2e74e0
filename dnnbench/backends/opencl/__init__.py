"""int8 convolution on an OpenCL device, through pyopencl."""

import os

from dnnbench.core.errors import needing_extra
from dnnbench.core.host import ALLOWED_CPUS, Target

# What PoCL 3, later PoCLs and Intel's CPU runtime read for their number of threads.
_THREAD_LIMITS = ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "DPCPP_CPU_NUM_CUS")


def preload(argument: str, target: Target) -> None:
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(target.threads)))
    if set(range(target.threads)) == ALLOWED_CPUS:
        # PoCL pins its thread i to CPU i, which is right only if the run has just those.
        os.environ.setdefault("POCL_AFFINITY", "1")
    with needing_extra("opencl", "load pyopencl"):
        import pyopencl  # noqa: F401
