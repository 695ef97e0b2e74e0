"""The C runtime, which owns OpenMP and the clock. Only worker processes may load it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.buffers import Buffer
from dnnbench.toolchain.tree import Unit, kernel_tree

THREADS = Unit("runtime/threads.c", flags=("-fopenmp",))
TIMER = Unit("runtime/timer.c")
_FOREVER = 1e9


def runtime_function(unit: Unit, name: str) -> Any:
    return kernel_tree(KERNELS).function(unit, name)


class Subject:
    """A C function and its argument, to call or time. `owned` is what the argument points to."""

    def __init__(self, function: Any, context: Any, owned: object) -> None:
        self._ffi = kernel_tree(KERNELS).ffi
        self._context, self._owned = context, owned
        self._sample = runtime_function(TIMER, "dnnb_sample")
        self._struct = self._ffi.new("dnnb_subject *", {"run": function, "context": context})

    def call(self) -> None:
        self._struct.run(self._context)

    def sample(self, calls: int, seconds: float, most: int, cold: Sequence[Buffer] = ()) -> Array:
        """Seconds per call, for one to `most` samples of `calls` calls each."""
        ffi = self._ffi
        ranges = ffi.new("dnnb_range[]", [(ffi.cast("char *", b.address), b.size) for b in cold])
        self._struct.cold, self._struct.cold_count = ranges, len(cold)
        samples = np.empty(most)
        buffer = ffi.from_buffer("double[]", samples)
        taken = self._sample(self._struct, calls, int(min(seconds, _FOREVER) * 1e9), buffer, most)
        return np.asarray(samples[:taken] * 1e-9)


@contextmanager
def subnormals_flushed(threads: int) -> Iterator[None]:
    """For timing: a result that is fed back again and again may decay to slow subnormals."""
    flush = runtime_function(THREADS, "dnnb_flush_subnormals")
    flush(threads, True)
    try:
        yield
    finally:
        flush(threads, False)
