"""Which keys each query sees, by their positions alone."""

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.ops.sdpa.spec import SdpaProblem


def seen_ranges(problem: SdpaProblem) -> tuple[Array, Array]:
    """For each query, its first key and the end of its keys."""
    queries = np.arange(problem.sizes.queries)
    first, end = ((queries + each).clip(0, problem.sizes.keys) for each in problem.reach)
    return first, end


def as_bias(problem: SdpaProblem) -> Array:
    """Queries by keys, for a library that has no such mask of its own."""
    keys, (first, end) = np.arange(problem.sizes.keys), seen_ranges(problem)
    is_seen = (keys >= first[:, None]) & (keys < end[:, None])
    return np.where(is_seen, np.float32(0), np.float32(-np.inf))
