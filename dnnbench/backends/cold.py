"""How weights are kept out of the caches between timed calls.

Where their addresses are known, they are flushed. A runtime hides them, so there a call takes turns
among enough copies that each has left the caches before its next turn.
"""

import math
from collections.abc import Sequence
from functools import cache

from dnnbench.core.host import Target, detect_caches
from dnnbench.core.settings import OUT_OF_L2
from dnnbench.toolchain.buffers import Buffer

# Caches do not evict strictly the oldest line, so it takes more than their size to empty them.
_OVERFILL = 2
_MOST_COPIES = 512
# Weights that even a slow memory delivers in this share of a call need no copies.
_SLOW_BYTES_PER_SECOND, _NEGLIGIBLE_SHARE = 10e9, 0.05
# Activations, code and other tenants take the rest of the last cache.
_USABLE_L3 = 0.75


def mode_for_model(touched_bytes: float, target: Target) -> str:
    """Where a model that reads `touched_bytes` in each call leaves a layer's weights."""
    if touched_bytes <= target.all_l2:
        return "none"
    return OUT_OF_L2 if touched_bytes <= _USABLE_L3 * target.all_l3 else "wei"


def copies_needed(
    mode: str, size: int, target: Target, seconds: float = 0, most_bytes: float = math.inf
) -> int:
    """Of data of this size, for a call that takes `seconds`."""
    if mode == "none" or size / _SLOW_BYTES_PER_SECOND <= _NEGLIGIBLE_SHARE * seconds:
        return 1
    private = target.all_l2
    pool = _OVERFILL * (private + (private if mode == OUT_OF_L2 else target.all_l3))
    return max(1, min(math.ceil(min(pool, most_bytes) / size), _MOST_COPIES))


@cache
def _filler() -> Buffer:
    buffer = Buffer("filler", _OVERFILL * detect_caches().l2)
    buffer.poison()  # Pages that were never written are all one page.
    return buffer


def flushed_and_read(
    mode: str, weights: Sequence[Buffer], buffers: Sequence[Buffer]
) -> tuple[Sequence[Buffer], Sequence[Buffer]]:
    """What to flush before each call, and what to read after that. Weights that are read before the
    filler are left in the last cache alone."""
    if mode == OUT_OF_L2 and weights:
        return weights, [*weights, _filler(), *(each for each in buffers if each not in weights)]
    return {"wei": weights, "all": buffers}.get(mode, ()), ()
