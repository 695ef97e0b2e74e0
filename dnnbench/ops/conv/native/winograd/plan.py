"""The plan of a Winograd convolution, forward or backward data, and what it should cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, table
from dnnbench.core.host import Target
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.gemm.panels import Panels, Tile, full_tile, gemm_panels
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.ops.conv.native.winograd.patches import Patches, odd_lines


def _tasks(*columns: Array | int) -> Array:
    names = ("first_patch", "patches", "points", "first", "end")
    return table(**dict(zip(names, columns, strict=True)))


@dataclass(frozen=True)
class WinogradPlan:
    """Each task transforms its own patches, which then stay in its cache. If there are too few,
    one step transforms them for all threads."""

    patches: Patches
    kernel: Microkernel
    target: Target

    @property
    def per_word(self) -> int:
        return 1 if self.kernel.a_type == "f32" else 2

    @property
    def _channel_words(self) -> int:
        return ceil_div(self.patches.geometry.inputs, self.per_word)

    @property
    def _vectors(self) -> int:
        return ceil_div(self._channel_words, self.target.isa.lanes)

    @property
    def slice_words(self) -> int:
        """Each slice begins a new vector, unless one store writes it, over the last one's end."""
        return self._vectors * self.target.isa.lanes if self._vectors > 1 else self._channel_words

    @property
    def words(self) -> int:
        """How many hold a transformed point."""
        return (self.patches.slices - 1) * self.slice_words + self._channel_words

    @cached_property
    def tile(self) -> Tile:
        return full_tile(self.kernel, self.patches.geometry.outputs)

    @cached_property
    def panels(self) -> Panels:
        shares = self.target.threads if self.is_shared else 1
        return gemm_panels(1, self.patches.geometry.outputs, self.tile, shares)

    @cached_property
    def patch_stride(self) -> int:
        stored = self.words - self._channel_words + self._vectors * self.target.isa.lanes
        return odd_lines(round_up(stored * WORD_BYTES, self.kernel.a_bytes))

    @cached_property
    def _blocks(self) -> int:
        return max(1, round(self.patches.count / self.target.chosen("patches", cpus.PATCHES)))

    @property
    def is_shared(self) -> bool:
        return self._blocks < self.target.threads

    @cached_property
    def _cuts(self) -> Array:
        count, rows = self.patches.count, self.tile.rows
        blocks = self._blocks if self.is_shared else round_up(self._blocks, self.target.threads)
        tiles = ceil_div(count, rows)
        return np.asarray(even_cuts(tiles, min(blocks, tiles)) * count // tiles)

    @property
    def largest_block(self) -> int:
        return int(np.diff(self._cuts).max())

    @property
    def point_stride(self) -> int:
        held = self.patches.count if self.is_shared else self.largest_block
        return odd_lines(held * self.patch_stride)

    @property
    def transform_tasks(self) -> Array:
        count, threads, vectors = self.patches.count, self.target.threads, self._vectors
        if not self.is_shared:
            return _tasks(self._cuts[:-1], np.diff(self._cuts), 0, 0, vectors)
        cuts = even_cuts(count, min(count, 4 * threads))[:, None]
        parts = even_cuts(vectors, min(vectors, ceil_div(2 * threads, count)))
        firsts = cuts[:-1]
        return _tasks(firsts, cuts[1:] - firsts, firsts * self.patch_stride, parts[:-1], parts[1:])

    @property
    def multiply_tasks(self) -> Array:
        first, sizes = self._cuts[:-1], np.diff(self._cuts)
        if not self.is_shared:
            return _tasks(first, sizes, 0, 0, len(self.panels))
        panel = np.arange(len(self.panels))[:, None]
        return _tasks(first, sizes, first * self.patch_stride, panel, panel + 1)

    @property
    def _weight_bytes(self) -> int:
        return self.patches.points * self.words * self.patches.geometry.outputs * WORD_BYTES

    @property
    def cost(self) -> float:
        """In vector multiply-adds."""
        patches, kernel, caches = self.patches, self.kernel, self.target.caches
        points, vectors = patches.count * patches.points, int(self.panels.vectors.sum())
        steps = ceil_div(self.words * WORD_BYTES, kernel.a_bytes)
        rows = max(patches.count, cpus.FEWEST_ROWS_OF_WORK) * patches.points
        cost = rows * steps * vectors * kernel.slots + cpus.STEP_COST
        cost += points * patches.slices * self._vectors * cpus.INPUT_POINT_COST
        cost += vectors * (
            points * cpus.OUTPUT_POINT_COST + patches.geometry.pixels * cpus.RESULT_COST
        )
        far = self._weight_bytes * (self._weight_bytes > caches.l2)
        cached = far * cpus.CACHED_FETCH_COST[self.target.family]
        uncached = max(0, self._weight_bytes - caches.l3 * cpus.USABLE_L3) * cpus.MEMORY_FETCH_COST
        return cost + (cached + uncached) / cpus.CACHE_LINE * (len(self._cuts) - 1)
