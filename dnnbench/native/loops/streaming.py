"""What the plans of the memory-bound primitives share."""

from dnnbench.core.dtypes import c_type
from dnnbench.core.host import Target
from dnnbench.native import cpus
from dnnbench.native.program import Program
from dnnbench.toolchain.tree import Unit

_QUAD_VECTORS = 4


def quad_of(target: Target) -> int:
    """The elements in one pass of an inner loop."""
    return _QUAD_VECTORS * target.isa.lanes


def outgrows_cache(size: int, target: Target, mostly_reads: bool = False) -> bool:
    """If so, results would be evicted before anything read them, and may as well bypass it.
    Other cores share that cache, so not all of it is counted on."""
    room = target.all_l3 * cpus.L3_SHARES_FOR_STREAMS[target.family][mostly_reads]
    return bool(target.chosen("streams", size > room))


def streaming_unit(program: Program, file: str, size: int, **macros: str | int) -> Unit:
    """For a tensor of `size` bytes. One that fits L1 gains nothing from prefetches, and would pay
    for those past its end."""
    target = program.target
    least = max(target.caches.l1, cpus.L3_SHARE_FOR_PREFETCHES[target.family] * target.all_l3)
    fetches = target.chosen("fetch_source", size > least)
    return program.unit(file, **macros, no_prefetch=None if fetches else 1)


def fetch_distance(ahead: int, size: int, is_cached: bool) -> int:
    """None in cached data so short that many prefetches would pass its end. `ahead` and `size`
    have one unit."""
    return 0 if is_cached and size < ahead * cpus.FEWEST_FETCH_DISTANCES else ahead


def evened(tasks: int, threads: int) -> int:
    """Rounded down, so that each thread has as many."""
    return tasks - tasks % threads if tasks > threads else max(1, tasks)


def task_count(elements: int, target: Target) -> int:
    wanted = target.threads * target.chosen("tasks", cpus.STREAMING_TASKS_PER_THREAD)
    count = min(wanted, elements // cpus.LEAST_TASK) if target.threads > 1 else 1
    return evened(count, target.threads)


def typed_unit(program: Program, name: str, source: str, result: str, **macros: str | int) -> Unit:
    """A kernel on lines or windows, from data of one type to the same or to f32."""
    return program.unit(f"{name}.c", source=c_type(source), result=c_type(result), **macros)
