"""What the plans of the memory-bound primitives share."""

from dnnbench.backends.native import cpus
from dnnbench.core.host import Target

KNOBS = {"streams": (0, 1), "tasks": (1, 2, 4, 8, 16, 32)}
_QUAD_VECTORS = 4


def quad_of(target: Target) -> int:
    """The elements in one pass of an inner loop."""
    return _QUAD_VECTORS * target.isa.lanes


def outgrows_cache(size: int, target: Target) -> bool:
    """If so, results would be evicted before anything read them, and may as well bypass it.
    Other cores share that cache, so not all of it is counted on."""
    return bool(target.chosen("streams", size > target.caches.l3 * 2 / 3))


def task_count(elements: int, target: Target) -> int:
    wanted = target.threads * target.chosen("tasks", cpus.STREAMING_TASKS_PER_THREAD)
    return max(1, min(wanted, elements // cpus.LEAST_TASK)) if target.threads > 1 else 1
