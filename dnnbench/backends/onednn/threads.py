"""Gives a libdnnl the run's threads, in the way that its build takes them."""

import os
from dataclasses import dataclass
from typing import Any

from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.library import Library
from dnnbench.core.errors import SetupError
from dnnbench.core.host import ALLOWED_CPUS, cpus_by_preference
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.runtime import ONEDNN_POOL, Team, own_team, runtime_function
from dnnbench.toolchain.tree import kernel_tree


@dataclass(frozen=True)
class Stream:
    handle: Any
    team: Team
    pool: Any = None


def _with_pool(library: Library, threads: int) -> Stream:
    pool = kernel_tree(KERNELS).ffi.new("dnnb_onednn_pool *", {"threads": threads})
    runtime_function(ONEDNN_POOL, "dnnb_open_onednn_pool")(pool)
    library.call("threadpool_interop_set_max_concurrency", threads)
    handle = library.create("threadpool_interop_stream_create", library.engine, pool)
    return Stream(handle, own_team(threads), pool)


def open_stream(library: Library, threads: int) -> Stream:
    if library.runtime == api.THREAD_POOL:
        return _with_pool(library, threads)
    if library.runtime == api.OPENMP:
        # The loader looks in the libraries that libdnnl uses too, and so finds its own OpenMP.
        team = Team(threads, getattr(library.functions, "GOMP_parallel", None))
    else:
        most = 1 if library.runtime == api.NO_THREADS else len(ALLOWED_CPUS)
        if threads > most:
            raise SetupError(
                f"{library.path} uses {library.runtime}; give at most --threads={most}"
            )
        # TBB starts a thread for each CPU that the process may use.
        cpus = cpus_by_preference()[:threads] if most > 1 else ALLOWED_CPUS
        os.sched_setaffinity(0, cpus)
        team = Team(threads)
    return Stream(library.create("stream_create", library.engine, api.IN_ORDER_STREAM), team)
