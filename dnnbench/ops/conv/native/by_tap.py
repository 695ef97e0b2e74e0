"""conv_by_tap: tiny images, with one product for each tap; see kernels_c/conv/by_tap.c."""

import sys
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus, microkernels
from dnnbench.native.gemm import Feed, full_tile, gemm_panels, microkernel_fields
from dnnbench.native.implementation import Implementation, Knobs
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.ops.conv.native.packing import Order, readable_source
from dnnbench.ops.conv.native.plan import DirectPlan, PlanInput, Split, plan_reduction, tile_pixels


def _plan(given: PlanInput, order: Order) -> DirectPlan:
    geometry, source, kernel = given.geometry, given.source, given.kernel
    groups, tile = geometry.shape.groups, full_tile(kernel, geometry.outputs)
    panels = gemm_panels(groups, geometry.outputs, tile, given.target.threads)
    by_group = source.channel_offsets.reshape(groups, -1)
    # Each tap has source rows of its own, which hold its offset.
    taps, words = np.zeros(geometry.shape.taps, int), by_group[0, :: kernel.kr]
    reduction = plan_reduction(geometry.uses, taps, words, sys.maxsize, kernel.a_bytes)
    work = geometry.shape.ops / 2 / kernel.lanes / kernel.kr
    split = Split(1, len(panels) if work > 2 * cpus.LEAST_WORK_PER_THREAD else 1, False)
    sources = by_group[panels.first // geometry.outputs, :1]
    return DirectPlan(tile, panels, sources, reduction, tile_pixels(geometry, 1, 1), split, work)


class ConvByTap(ConvBrgemm):
    """For images so small that tap classes would leave tiles low. One product for each tap."""

    name, switch = "conv_by_tap", "by_tap"
    planner = staticmethod(_plan)

    def why_impossible(self) -> str | None:
        shape = self.problem.shape
        if shape.is_depthwise:
            return "it is depthwise"
        if shape.taps == 1 or self.given.geometry.pixels > cpus.MOST_PIXELS_BY_TAP:
            return "its pixels share their taps"
        if self.stage.fixed_blocks or self.kernel.factors == "binary":
            return "it takes neither bits nor results that stay in scratch"
        layout = readable_source(self.given)[0].layout
        is_cut = (
            layout.channel_block < layout.dims[1] or layout.dims[1] // shape.groups % self.kernel.kr
        )
        return "a pixel's inputs are not whole, adjacent steps" if is_cut else None

    def _row_slots(self, counts: Array) -> Array:
        """The cost of each count of rows. A low tile waits for its weights."""
        is_far = self.problem.tensors["wei"].bytes > self.target.all_l2
        tiles = -(-counts // self.kernel.heights[0])
        return np.asarray(np.maximum(counts, tiles * cpus.LOW_TILE_ROWS[is_far]))

    def why_slower(self) -> str | None:
        geometry, threads = self.given.geometry, self.target.threads
        counts = np.bincount(geometry.classes, minlength=len(geometry.uses)) * geometry.shape.mb
        by_class, users = self._row_slots(counts) @ geometry.uses, counts @ geometry.uses
        steps = ceil_div(geometry.inputs, self.kernel.kr)
        adding = cpus.BY_TAP_ADDING_COSTS[self.target.family][self.problem.is_float] / steps
        by_tap = self._row_slots(users) + adding * users
        idling = max(threads / len(self.route.plan.panels), 1)
        gains = by_class.sum() > by_tap.sum() * idling * cpus.LEAST_GAIN
        return None if gains else "its pixels share their taps"

    def knobs(self) -> Knobs:
        return Implementation.knobs(self)

    @cached_property
    def kernel(self) -> Microkernel:
        return self._kernels[0]

    def call(self, program: Program, fields: Fields, source: Feed, dst: Place) -> Call:
        geometry, plan = self.given.geometry, self.route.plan
        uses = geometry.uses[geometry.classes_of(plan.tiling.order)]
        taps, pixels = np.nonzero(uses.T)
        row_bytes = plan.tile.width * WORD_BYTES
        microkernel = microkernel_fields(program, self.kernel, plan.panels, bare=True)
        own = {
            "conv": {**fields, "microkernel": microkernel},
            "products": program.per_thread("the products", max(len(taps), 1) * row_bytes),
            "taps": geometry.shape.taps,
            "steps": len(plan.reduction.taps) // geometry.shape.taps,
            "rows": source.pixels[pixels]
            + geometry.tap_offsets(self.route.source.byte_strides)[taps],
            "row_counts": uses.sum(axis=0),
            "uses": np.argsort(pixels, kind="stable") * row_bytes,
            "use_starts": np.append(0, np.cumsum(uses.sum(axis=1))),
        }
        row = microkernels.find(program.isa, self.kernel.factors, in_vectors=True)
        unit = row.library("conv/by_tap.c", program.isa, gives_f32=self.gives_f32 or None)
        return program.call(unit, self.name, "conv_by_tap_args", own)
