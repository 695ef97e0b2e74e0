"""Cuts a product into tasks for a matrix unit, whose rows of A meet all of a task's panels."""

import math
from dataclasses import dataclass

from dnnbench.core.host import Target
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus


@dataclass(frozen=True)
class Factor:
    """Rows of A, or panels of B."""

    count: int
    bytes_each: float

    @property
    def bytes(self) -> int:
        return int(self.count * self.bytes_each)


def cut(
    target: Target, rows: Factor, panels: Factor, wanted: int, is_b_dear: bool = False
) -> tuple[int, int, bool]:
    """Blocks of rows, ranges of panels, and whether the blocks are the outer loop. A task's parts
    of both factors stay in L2. With `is_b_dear`, each block has to pack B again."""
    room, b_stays = target.caches.l2 // 4, panels.bytes <= target.caches.l2 // 2
    ranges = 1 if b_stays else min(panels.count, ceil_div(panels.bytes, room))
    mc = cpus.MATRIX_MC
    if is_b_dear or not b_stays:
        mc = max(mc, min(cpus.MOST_PACKING_MC, int(room / max(rows.bytes_each, 1))))
    blocks = ceil_div(rows.count, target.chosen("pixels", 0) or mc)

    # Threads split the larger factor between them, and all read the smaller.
    by_rows, threads = rows.bytes >= panels.bytes, min(wanted, target.threads)
    wanted = max(threads, wanted // cpus.MATRIX_TASK_FACTOR)
    if by_rows:
        blocks = max(blocks, min(rows.count // cpus.FEWEST_MATRIX_MC, ceil_div(wanted, ranges)))
    else:
        most = panels.count // cpus.FEWEST_JOINED_PANELS
        ranges = max(ranges, min(most, ceil_div(wanted, blocks)))
    ranges = max(ranges, min(panels.count, ceil_div(threads, blocks)))
    if blocks * ranges < cpus.FEWEST_UNEVEN_TASKS * threads:
        even_blocks = round_up(blocks, threads // math.gcd(threads, ranges))
        even_ranges = round_up(ranges, threads // math.gcd(threads, blocks))
        if not by_rows and even_ranges <= panels.count:
            ranges = even_ranges
        elif rows.count >= even_blocks * cpus.FEWEST_EVENED_MC:
            blocks = even_blocks
    return blocks, ranges, by_rows
