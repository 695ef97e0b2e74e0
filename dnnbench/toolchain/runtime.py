"""The C runtime, which owns the threads and the clock. Only worker processes may load it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.errors import KernelError, SetupError
from dnnbench.core.host import spread_threads
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.buffers import Buffer
from dnnbench.toolchain.crash_log import own_descriptor
from dnnbench.toolchain.tree import Unit, kernel_tree

THREADS = Unit("runtime/threads.c", flags=("-fopenmp",))
SCHEDULES = Unit("runtime/schedules.c", flags=("-fopenmp",))
ONEDNN_POOL = Unit("runtime/onednn_pool.c", flags=("-fopenmp",))
TIMER, TEAM, CRASH = Unit("runtime/timer.c"), Unit("runtime/team.c"), Unit("runtime/crash.c")
_FOREVER = 1e9
_MOST_BEFORE_A_PATCH = 1 << 16


def runtime_function(unit: Unit, name: str) -> Any:
    return kernel_tree(KERNELS).function(unit, name)


@cache
def log_crashes() -> None:
    if (descriptor := own_descriptor()) is not None:
        runtime_function(CRASH, "dnnb_log_crashes")(descriptor)


class Team:
    """The threads that run a backend's kernels, and the number of cores that they may use.

    `parallel` is their OpenMP library's GOMP_parallel. Threads of another kind are out of reach,
    and only the calling one is looked after.
    """

    def __init__(self, threads: int, parallel: Any = None) -> None:
        log_crashes()
        self._ffi = ffi = kernel_tree(KERNELS).ffi
        self._struct = ffi.new("dnnb_team *", (ffi.cast("void *", parallel or 0), threads))
        census = runtime_function(TEAM, "dnnb_count_threads")(self._struct)
        if parallel and census.threads != threads:
            raise SetupError(
                f"OpenMP grants {census.threads} of {threads} threads; lower --threads"
            )
        self.threads, self.cores = threads, min(threads, census.cpus or threads)
        self.is_out_of_reach = threads > 1 and not parallel
        self._set = runtime_function(TEAM, "dnnb_set_float_state")
        self._restore = runtime_function(TEAM, "dnnb_restore_float_state")

    @contextmanager
    def float_state(self, flushes: bool) -> Iterator[None]:
        """Whatever a kernel changes of it is put back, and is that kernel's failure."""
        self._set(self._struct, flushes)
        try:
            yield
        finally:
            changed = self._restore(self._struct, flushes)
        if changed:
            raise KernelError(f"left {self._ffi.string(changed).decode()} changed")


@cache
def own_team(threads: int) -> Team:
    """That of our kernels and of plug-ins."""
    kernel_tree(KERNELS).load(THREADS, SCHEDULES, TEAM, TIMER, CRASH)
    return Team(threads, runtime_function(THREADS, "dnnb_parallel"))


class Launcher:
    """A C function and its argument, to call or time. `owned` is what the argument points to."""

    def __init__(self, function: Any, context: Any, owned: object, team: Team) -> None:
        self._ffi = kernel_tree(KERNELS).ffi
        self._context, self._owned, self.team = context, owned, team
        self._sample = runtime_function(TIMER, "dnnb_sample")
        self._struct = self._ffi.new("dnnb_subject *", {"run": function, "context": context})

    def call(self, instead: Any = None) -> None:
        """`instead` is another function of the same argument."""
        with self.team.float_state(flushes=False):
            (instead or self._struct.run)(self._context)

    def _ranges(self, buffers: Sequence[Buffer]) -> Any:
        ffi = self._ffi
        return ffi.new("dnnb_range[]", [(ffi.cast("char *", b.address), b.size) for b in buffers])

    def sample(
        self,
        calls: int,
        seconds: float,
        most: int,
        cold: Sequence[Buffer] = (),
        warm: Sequence[Buffer] = (),
    ) -> Array:
        """Seconds per call, for one to `most` samples of `calls` calls each. Before each, the
        `cold` buffers are flushed, and then the `warm` ones are read."""
        ffi, ranges = self._ffi, (self._ranges(cold), self._ranges(warm))
        self._struct.cold, self._struct.warm = ranges
        self._struct.cold_count, self._struct.warm_count = len(cold), len(warm)
        samples, budget = np.empty(most), int(min(seconds, _FOREVER) * 1e9)
        buffer = ffi.from_buffer("double[]", samples)
        if self.team.is_out_of_reach:
            spread_threads()
        # A result that is fed back again and again may decay to slow subnormals.
        with self.team.float_state(flushes=True):
            taken = self._sample(self._struct, calls, budget, buffer, most)
        return np.asarray(samples[:taken] * 1e-9)

    def sample_patched(
        self,
        seconds: float,
        patches: Sequence[tuple[int, int]],
        cold: Sequence[Buffer],
        warm: Sequence[Buffer],
    ) -> float:
        """Calls for `seconds`, stores a byte at each address, and times one more call."""
        ffi, struct = self._ffi, self._struct
        pairs = [(ffi.cast("unsigned char *", address), byte) for address, byte in patches]
        struct.patches = _owned = ffi.new("dnnb_patch[]", pairs)
        struct.patch_count = len(pairs)
        try:
            return float(self.sample(1, seconds, _MOST_BEFORE_A_PATCH, cold, warm)[-1])
        finally:
            struct.patches = ffi.NULL
