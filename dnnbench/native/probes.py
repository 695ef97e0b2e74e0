"""Measures what this machine can do at best: the two sides of the roofline."""

from functools import cache

import numpy as np

from dnnbench.core.host import Target, available_memory, physical_cores
from dnnbench.core.isa import Isa
from dnnbench.core.paths import KERNELS
from dnnbench.native import microkernels
from dnnbench.native.microkernels import Microkernel
from dnnbench.native.program import Program
from dnnbench.toolchain.buffers import Buffer
from dnnbench.toolchain.runtime import Launcher
from dnnbench.toolchain.tree import api_constant, kernel_tree

LEVELS = ("L1", "L2", "L3", "memory")
_PRODUCTS_PER_LANE = {
    "f32": 1, "bf16": 2, "s16": 2, "dot8": 4, "saturating": 4, "bits": 32, "nibbles": 16,
}  # fmt: skip
_BURSTS = 12
_LEAST_BYTES_PER_SAMPLE = 4 << 20
_PAGE = 4096


def multiply_adds(factor_type: str, isa: Isa) -> list[Microkernel]:
    """A row for every instruction that any backend may use for factors of this type."""
    # oneDNN takes the instruction for 7-bit weights whatever they are, and lets it saturate.
    kinds = {"bf16": ("bf16", "f32"), "int8": ("int8", "int7")}.get(factor_type, (factor_type,))
    return list(dict.fromkeys(microkernels.find(isa, kind) for kind in kinds))


def _probe(
    target: Target, row: Microkernel, kernel: str, size: int, **fields: int
) -> tuple[Launcher, Buffer]:
    """With `size` bytes to read and as many to write per thread. The latter are returned."""
    program = Program(kernel_tree(KERNELS), target, {})
    source, result = (program.memory.allocate(name, size * target.threads) for name in "ab")
    source.bytes[:] = 0x3C  # A small, normal number in every float type.
    arguments = {"from": source.address, "to": result.address, "bytes": size, **fields}
    unit = row.library("runtime/probe.c", target.isa)
    program.step_in_each_thread([program.call(unit, f"probe_{kernel}", "probe_args", arguments)])
    return program.launcher(), result


@cache
def _compute_probe(target: Target, row: Microkernel) -> tuple[Launcher, Buffer]:
    return _probe(target, row, "compute", _PAGE, iterations=_BURSTS)


def capacities(target: Target) -> dict[str, int]:
    caches, threads = target.caches, target.threads
    return {"L1": caches.l1 * threads, "L2": target.all_l2, "L3": target.all_l3}


def level_of(size: int, target: Target) -> str:
    return next((level for level, room in capacities(target).items() if size <= room), "memory")


class Probes:
    def __init__(self, target: Target) -> None:
        self._target = target

    def compute_peak(self, factor_type: str, repeats: int) -> float:
        """Operations per second, if every core ran like the best burst on any. A neighbour that
        takes a core, or half of one, then leaves the figure as it is."""
        target, best = self._target, 0.0
        lanes = (
            api_constant("PROBE_BURST_STEPS") * api_constant("PROBE_OPERATIONS") * target.isa.lanes
        )
        for row in multiply_adds(factor_type, target.isa) * repeats:
            launcher, result = _compute_probe(target, row)
            launcher.call()
            seconds = int(result.bytes.view(np.int64)[:: _PAGE // 8].min()) * 1e-9
            factor = api_constant("PROBE_MATRIX_FACTOR") if row.unit else 1
            best = max(best, 2 * lanes * factor * _PRODUCTS_PER_LANE[row.arithmetic] / seconds)
        return best * min(target.threads, physical_cores())

    def bandwidth(self, level: str, seconds: float) -> tuple[float, float]:
        """Bytes per second when only reading, and when copying, where both directions count."""
        target, room = self._target, capacities(self._target)
        beyond = min(max(4 * room["L3"], 64 << 20), 1 << 30, available_memory() // 4)
        footprint = {**{name: size // 2 for name, size in room.items()}, "memory": beyond}[level]
        if level == "L3":
            footprint = min(footprint, 4 * room["L2"])
        rates, floats = [], microkernels.find(target.isa, "f32")
        for kernel, buffers, streams in (("read", 1, 0), ("copy", 2, 0), ("copy", 2, 1)):
            size = max(1, footprint // (buffers * target.threads * _PAGE)) * _PAGE
            iterations = max(1, _LEAST_BYTES_PER_SAMPLE // size)
            launcher, _ = _probe(
                target, floats, kernel, size, iterations=iterations, streams=streams
            )
            launcher.call()
            best = min(float(launcher.sample(1, seconds / 3, 1000).min()) for _ in range(3))
            rates.append(buffers * size * iterations * target.threads / best)
        return rates[0], max(rates[1:])
