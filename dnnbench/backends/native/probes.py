"""Measures what this machine can do at best: the two sides of the roofline."""

from dnnbench.backends.native import units
from dnnbench.backends.native.program import Program
from dnnbench.core.host import Target, available_memory
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.tree import kernel_tree

LEVELS = ("L1", "L2", "L3", "memory")
_PRODUCTS_PER_LANE = {"f32": 1, "bf16": 2, "s16": 2, "dot8": 4, "bits": 32, "nibbles": 16}
_COMPUTE_ITERATIONS = 20_000
_LEAST_BYTES_PER_SAMPLE = 4 << 20
_PAGE = 4096


def _best_seconds(
    target: Target, arithmetic: str, kernel: str, size: int, fields: dict[str, int], seconds: float
) -> float:
    """The probe's shortest time, with `size` bytes to read and as many to write per thread."""
    program = Program(kernel_tree(KERNELS), target, {})
    source, result = (program.memory.allocate(name, size * target.threads) for name in "ab")
    source.bytes[:] = 0x3C  # A small, normal number in every float type.
    arguments = {"from": source.address, "to": result.address, "bytes": size, **fields}
    call = program.call(units.probe(target.isa, arithmetic), kernel, "probe_args", arguments)
    program.step([call], target.threads)
    subject = program.subject()
    subject.call()
    return float(min(subject.sample(1, seconds / 3, 1000).min() for _ in range(3)))


def compute_peak(target: Target, arithmetic: str, seconds: float) -> float:
    """Operations per second."""
    fields = {"iterations": _COMPUTE_ITERATIONS}
    best = _best_seconds(target, arithmetic, "probe_compute", _PAGE, fields, seconds)
    vectors = _COMPUTE_ITERATIONS * int(kernel_tree(KERNELS).ffi.integer_const("PROBE_OPERATIONS"))
    return 2 * vectors * target.isa.lanes * _PRODUCTS_PER_LANE[arithmetic] * target.threads / best


def capacities(target: Target) -> dict[str, int]:
    caches, threads = target.caches, target.threads
    return {"L1": caches.l1 * threads, "L2": caches.l2 * threads, "L3": caches.l3}


def level_of(size: int, target: Target) -> str:
    return next((level for level, room in capacities(target).items() if size <= room), "memory")


def bandwidth(target: Target, level: str, seconds: float) -> tuple[float, float]:
    """Bytes per second when only reading, and when copying, where both directions count."""
    room = capacities(target)
    beyond = min(max(4 * room["L3"], 64 << 20), 1 << 30, available_memory() // 4)
    footprint = {**{name: size // 2 for name, size in room.items()}, "memory": beyond}[level]
    if level == "L3":
        footprint = min(footprint, 4 * room["L2"])
    rates = []
    for kernel, buffers, streams in (
        ("probe_read", 1, 0),
        ("probe_copy", 2, 0),
        ("probe_copy", 2, 1),
    ):
        size = max(1, footprint // (buffers * target.threads * _PAGE)) * _PAGE
        iterations = max(1, _LEAST_BYTES_PER_SAMPLE // size)
        fields = {"iterations": iterations, "streams": streams}
        best = _best_seconds(target, "f32", kernel, size, fields, seconds)
        rates.append(buffers * size * iterations * target.threads / best)
    return rates[0], max(rates[1:])
