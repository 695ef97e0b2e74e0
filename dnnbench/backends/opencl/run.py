"""A run on a device: guarded memory there, and launches that are timed by their events."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from dnnbench.backends.base import Facts, Schedule
from dnnbench.backends.memory import Memory, MemoryRun
from dnnbench.backends.opencl.device import Device, reported
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.buffers import Buffer

# A multiple of every device's alignment for sub-buffers.
_GUARD_BYTES = 4096
_CANARY = 0xC3


class Mirror:
    """A host buffer's copy on the device. There are no guard pages there, only canaries."""

    def __init__(self, device: Device, host: Buffer) -> None:
        self._device, self._host = device, host
        self._guard = 0 if device.checks_accesses else _GUARD_BYTES
        needed, most = host.size + 2 * self._guard, device.limits.allocation_bytes
        if needed > most:
            raise Unsupported(
                f"Not enough RAM: {host.name} needs {needed >> 20:,} MiB, and the device allows "
                f"{most >> 20:,} MiB for one buffer"
            )
        content = np.pad(host.bytes, self._guard, constant_values=_CANARY)
        self._whole = cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=content)
        self.buffer = self._whole.get_sub_region(self._guard, host.size)

    def send(self) -> None:
        if self._host.size:
            cl.enqueue_copy(self._device.queue, self.buffer, self._host.bytes)

    def fetch(self) -> str | None:
        """Copies it back, and says if a kernel wrote outside it."""
        content, end = np.empty(self._whole.size, np.uint8), self._guard + self._host.size
        cl.enqueue_copy(self._device.queue, content, self._whole)
        self._host.bytes[:] = content[self._guard : end]
        if (content[: self._guard] != _CANARY).any():
            return f"wrote before the start of {self._host.name}"
        return (
            f"wrote past the end of {self._host.name}" if (content[end:] != _CANARY).any() else None
        )


@dataclass(frozen=True)
class Launch:
    """`arguments` are held here, since a kernel does not keep its buffers alive."""

    kernel: Any
    arguments: Sequence[Any]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        self.kernel.set_args(*self.arguments)

    def enqueue(self, device: Device) -> Any:
        sizes = (self.global_size, self.local_size)
        return cl.enqueue_nd_range_kernel(device.queue, self.kernel, *sizes)


def seconds_of(launches: Sequence[Launch], device: Device) -> float:
    """Runs them, and gives the time that they spent on the device, without the gaps between."""
    events = [launch.enqueue(device) for launch in launches]
    device.queue.finish()
    return float(sum(event.profile.end - event.profile.start for event in events)) * 1e-9


class DeviceRun(MemoryRun):
    def __init__(
        self,
        problem: Problem,
        impl: str,
        memory: Memory,
        device: Device,
        launches: Sequence[Launch],
        mirrors: Sequence[Mirror],
    ) -> None:
        threads = device.limits.compute_units if device.abilities.is_cpu else None
        facts = Facts(impl, device=device.name, threads_used=threads, can_be_cold=False)
        super().__init__(problem, facts, memory)
        self._device, self._launches, self._mirrors = device, launches, mirrors
        self._stray: str | None = None

    def reset(self, activations: Tensors, poisons: bool) -> None:
        """The host's copies are first brought up to date, so that nothing else changes."""
        self._fetch()
        super().reset(activations, poisons)
        with reported():
            for mirror in self._mirrors:
                mirror.send()

    def _fetch(self) -> None:
        with reported():
            faults = [mirror.fetch() for mirror in self._mirrors]
        self._stray = next(filter(None, [self._stray, *faults, super().fault()]), None)

    def execute(self, schedule: Schedule = "usual") -> None:
        with reported():
            seconds_of(self._launches, self._device)
        self._fetch()

    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        deadline, samples = time.monotonic() + seconds, list[float]()
        with reported():
            while not samples or (len(samples) < most and time.monotonic() < deadline):
                samples.append(seconds_of([*self._launches] * calls, self._device) / calls)
        return np.array(samples)

    def fault(self) -> str | None:
        return self._stray
