"""Times a graph that a runtime has loaded."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.host import spread_threads


class Executable(ABC):
    """A graph that a runtime has loaded, with its inputs. Its methods raise Unsupported, with the
    runtime's message. `counted_share` is the part of a call not spent at a layer's edges."""

    counted_share: float = 1

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def outputs(self) -> Tensors:
        """Of the last call, if they are tensors of numbers."""


@dataclass(frozen=True)
class Timer:
    """One call does the work `repeats` times. Subnormals are not flushed, as they are not for the
    runtime's users."""

    executable: Executable
    threads: int
    repeats: int = 1

    def sample(self, calls: int, seconds: float, most: int) -> Array:
        if self.threads > 1:
            spread_threads()
        run, clock, samples = self.executable.run, time.perf_counter, list[float]()
        deadline = clock() + seconds
        try:
            while not samples or (len(samples) < most and clock() < deadline):
                started = clock()
                for _ in range(calls):
                    run()
                samples.append(clock() - started)
        except Unsupported as error:
            raise KernelError(str(error)) from None
        return np.multiply(samples, self.executable.counted_share / calls / self.repeats)
