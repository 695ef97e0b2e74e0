"""What the plans of the memory-bound primitives share."""

from dnnbench.backends.native import cpus
from dnnbench.core.host import Target

KNOBS = {"streams": (0, 1), "tasks": (1, 2, 4, 8, 16, 32), "fetch_source": (0, 1)}
_QUAD_VECTORS = 4


def quad_of(target: Target) -> int:
    """The elements in one pass of an inner loop."""
    return _QUAD_VECTORS * target.isa.lanes


def outgrows_cache(size: int, target: Target, passes: int = 1) -> bool:
    """If so, results would be evicted before anything read them, and may as well bypass it.
    Other cores share that cache, so not all of it is counted on."""
    room = target.all_l3 * cpus.L3_SHARES_FOR_STREAMS[target.family][passes - 1]
    return bool(target.chosen("streams", size > room))


def prefetches(size: int, target: Target) -> bool:
    """A tensor that fits L1 gains nothing, and would pay for the prefetches past its end."""
    is_worthwhile = cpus.PREFETCHES_STREAMS[target.family] and size > target.caches.l1
    return bool(target.chosen("fetch_source", is_worthwhile))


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
