"""Winograd's forward and backward-data convolution.

A task transforms its own patches, which then stay in its cache. If there are too few for that,
one step transforms them for all threads.
"""

from functools import partial

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, even_cuts, numpy_type, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.epilogue import Finishing, build_epilogue, per_channel
from dnnbench.native.gemm import (
    Tile,
    full_tile,
    gemm_panels,
    in_steps,
    microkernel_fields,
    pack_weights,
)
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.native.reorders import writable
from dnnbench.ops.conv.native import operands
from dnnbench.ops.conv.native.winograd.choice import WinogradChoice
from dnnbench.ops.conv.native.winograd.patches import Patches, odd_lines, with_whole_vectors

# The filter transforms of kernels_c/conv/winograd_integer.c, by their points.
_WHOLE_FILTER_TRANSFORMS = {
    1: [[1]],
    4: [[-2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]],
    6: [[15, 0, 0], [-5, -5, -5], [5, -5, 5], [1, 2, 4], [-4, 2, -1], [0, 0, 15]],
}


def _tasks(*columns: Array | int) -> Array:
    names = ("first_patch", "patches", "points", "first", "end")
    return table(**dict(zip(names, columns, strict=True)))


class WinogradPlan:
    """Each task transforms its own patches, which then stay in its cache. If there are too few,
    one step transforms them for all threads."""

    def __init__(self, patches: Patches, kernel: Microkernel, target: Target, block: int) -> None:
        self.patches, self.kernel, self.target = patches, kernel, target
        geometry, lanes, threads = patches.geometry, target.isa.lanes, target.threads
        self.per_word = 1 if kernel.a_type == "f32" else 2
        channel_words = ceil_div(geometry.inputs, self.per_word)
        self._vectors = ceil_div(channel_words, lanes)
        # Each slice begins a new vector, unless one store writes it, over the last one's end.
        self.slice_words = self._vectors * lanes if self._vectors > 1 else channel_words
        # The words that hold a transformed point, and those that the transform stores.
        self.words = (patches.slices - 1) * self.slice_words + channel_words
        stored = self.words - channel_words + self._vectors * lanes
        self.patch_stride = odd_lines(round_up(stored * WORD_BYTES, kernel.a_bytes))

        blocks = max(1, round(patches.count / block))
        self.is_shared = blocks < threads
        self.tile = full_tile(kernel, geometry.outputs)
        self.panels = gemm_panels(1, geometry.outputs, self.tile, threads if self.is_shared else 1)
        blocks = blocks if self.is_shared else round_up(blocks, threads)
        tiles = ceil_div(patches.count, self.tile.rows)
        self._cuts = even_cuts(tiles, min(blocks, tiles)) * patches.count // tiles
        self.largest_block = int(np.diff(self._cuts).max())
        held = patches.count if self.is_shared else self.largest_block
        self.point_stride = odd_lines(held * self.patch_stride)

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

    def _line_cost(self, weight_bytes: int) -> float:
        """Of a line of points, on its way from the transform to the products. Those that outgrow
        L2 compete for L3 with the other threads' points, and with the weights."""
        if self.is_shared:
            return cpus.SHARED_LINE_COST
        target, held = self.target, self.patches.points * self.point_stride
        evicted = max(0, 1 - target.caches.l2 / held)
        crowding = (target.threads * held + weight_bytes) / (target.all_l3 * cpus.USABLE_L3)
        return cpus.EVICTED_LINE_COST * evicted * min(1, crowding)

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
        weight_bytes = patches.points * self.words * patches.geometry.outputs * WORD_BYTES
        cost += points * self.words * WORD_BYTES / cpus.CACHE_LINE * self._line_cost(weight_bytes)
        far = weight_bytes * (weight_bytes > caches.l2)
        cached = far * cpus.CACHED_FETCH_COST[self.target.family]
        uncached = max(0, weight_bytes - caches.l3 * cpus.USABLE_L3) * cpus.MEMORY_FETCH_COST
        return cost + (cached + uncached) / cpus.CACHE_LINE * (len(self._cuts) - 1)


def _transformed(weights: Array, plan: WinogradPlan) -> Array:
    """From (output, input, tap) to (output, point, slice and input)."""
    down, across = (
        np.array(each.of_filter if plan.per_word == 1 else _WHOLE_FILTER_TRANSFORMS[each.points])
        for each in plan.patches.tile
    )
    both = np.einsum("yi,xj->xyij", down, across).reshape(len(down) * len(across), -1).astype(float)
    outputs, inputs, count = weights.shape
    result = np.empty(
        (outputs, len(both), plan.words * plan.per_word), numpy_type(plan.kernel.b_type)
    )
    # The last row is the zero of the taps that overhang.
    by_tap, taps = np.zeros((count + 1, plan.slice_words * plan.per_word)), plan.patches.taps.T
    for output, own in enumerate(
        weights if plan.patches.geometry.is_forward else weights[..., ::-1]
    ):
        by_tap[:-1, :inputs] = own.T
        result[output] = both @ by_tap[taps].reshape(len(taps), -1)[:, : result.shape[2]]
    return result


class Winograd(WinogradChoice):
    def _plan(self, patches: Patches) -> WinogradPlan:
        kernel = microkernels.find(self.target.isa, "f32" if self.problem.is_float else "int16")
        tuned = self.target.chosen("patches", 0)
        blocks = (tuned,) if tuned else cpus.PATCHES
        plans = [WinogradPlan(patches, kernel, self.target, block) for block in blocks]
        return plans[0] if plans[0].is_shared else min(plans, key=lambda plan: plan.cost)

    def cost(self, patches: Patches) -> float:
        return self._plan(patches).cost

    def _multiplying(self, program: Program, plan: WinogradPlan, dst: Place) -> Fields:
        """The fields for the GEMMs and what follows them."""
        problem, kernel, patches = self.problem, plan.kernel, plan.patches
        plain = operands.weights_by_output(problem, program.inputs)[0]
        steps = in_steps(_transformed(plain, plan), kernel)
        weights = pack_weights(plan.panels, steps.reshape(len(steps), -1))
        finishing = Finishing.of(problem, program.inputs)
        initial = operands.initial_sums(problem, self.geometry, program.inputs)
        panels = partial(plan.panels.table, weights, np.array(0), dst)
        row, (down, across) = plan.largest_block * plan.tile.width * WORD_BYTES, patches.tile
        products = patches.points * (row + 2 * cpus.CACHE_LINE)
        fields = {
            "microkernel": microkernel_fields(program, kernel, plan.panels, bare=True),
            "steps": steps.shape[2],
            "patch_rows": np.arange(plan.largest_block) * plan.patch_stride,
            "products": program.per_thread("the products", products),
            "sums": program.per_thread("the sums", down.outputs * across.outputs * row),
            "weights": program.constant("wei", weights, is_weights=True),
            "bias": per_channel(program, "the initial sums", initial, initial.dtype),
            "panel_width": plan.tile.width,
            "dst_vectors": dim_offsets(dst.layout, 1)[:: program.isa.lanes] * item_bytes(dst.dtype),
            **build_epilogue(program, finishing, dst, patches.order, panels),
        }
        if len(initial) > 1:
            fields["bias_rows"] = self.geometry.classes_of(patches.order) * initial[0].nbytes
        return fields

    def add_steps(self, program: Program) -> Tile:
        problem, isa, patches = self.problem, program.isa, self.patches
        data, plan = problem.tensors[problem.factors[0]], self._plan(patches)
        dtype, lanes = "f32" if problem.is_float else data.dtype, isa.lanes * plan.per_word
        src = with_whole_vectors(program, data, dtype, lanes)
        # A step may reach past the vectors that the transform writes.
        is_padded = plan.kernel.a_bytes > WORD_BYTES
        room = "the transformed source", patches.points * plan.point_stride, is_padded
        is_shared = plan.is_shared
        source = {
            "points": {"base": program.scratch(*room)} if is_shared else program.per_thread(*room),
            "point_stride": plan.point_stride,
            "patch_stride": plan.patch_stride,
            **patches.source_fields(src, lanes),
        }
        fields = {
            "src": source,
            "slices": patches.slices,
            "slice_bytes": plan.slice_words * WORD_BYTES,
        }
        name = "winograd" if problem.is_float else "winograd_integer"
        unit = self.unit(name, dtype)

        def call(kernel: str, tasks: Array) -> Call:
            return program.call(unit, kernel, "winograd_args", {**fields, "tasks": tasks})

        calls = [call("winograd_transform", plan.transform_tasks)]
        if is_shared:
            program.step([calls.pop()], len(plan.transform_tasks))
        with writable(program, problem.tensors[problem.result], "axb") as dst:
            fields |= self._multiplying(program, plan, dst)
            calls.append(call("winograd_multiply", plan.multiply_tasks))
            program.step(calls, len(plan.multiply_tasks))
        program.choice.plans.append(f"{self.title}, {plan.largest_block} at a time")
        return plan.tile
