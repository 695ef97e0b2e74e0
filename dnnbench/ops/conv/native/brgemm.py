"""conv_brgemm: any convolution, as loops around the microkernel."""

import math
import sys
from dataclasses import replace
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus, microkernels
from dnnbench.native.epilogue import gives_f32
from dnnbench.native.gemm import (
    Factor,
    Feed,
    ResultRows,
    Tile,
    choose_tile,
    cut_for_matrix_unit,
    gemm_panels,
    joined,
    k_block_bytes,
    microkernel_fields,
    overlapping_panels,
)
from dnnbench.native.implementation import Knobs
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.ops.conv.native.direct import DirectConv
from dnnbench.ops.conv.native.even_pixels import even_pixels
from dnnbench.ops.conv.native.geometry import Geometry, geometry_of
from dnnbench.ops.conv.native.operands import exact_factors
from dnnbench.ops.conv.native.packing import Order
from dnnbench.ops.conv.native.plan import (
    DirectPlan,
    PlanInput,
    Reduction,
    Split,
    as_tuned,
    dense_reduction,
    plan_reduction,
    tile_pixels,
    wanted_tasks,
    with_enough_tasks,
)
from dnnbench.toolchain.tree import Unit


def _pixels_read_per_output(geometry: Geometry) -> float:
    """Within a block. Strides spread the reads, and a filter adds the rows above and below."""
    taps = geometry.shape.taps
    spread = math.prod(geometry.input_dims[2:]) / math.prod(geometry.output_dims[2:])
    return min(taps, max(1, spread) * 1.5)


def _reduction(given: PlanInput, tile: Tile) -> Reduction:
    geometry, source, kernel, target = given.geometry, given.source, given.kernel, given.target
    taps = geometry.tap_offsets(source.byte_strides)
    channels = source.channel_offsets[: source.layout.dims[1] // geometry.shape.groups]
    if len(channels) % kernel.kr:
        return dense_reduction(geometry, taps, kernel)
    room = k_block_bytes(target)
    kc = sys.maxsize if kernel.takes_k_whole else max(1, room // tile.vectors // kernel.step_bytes)
    return plan_reduction(geometry.uses, taps, channels[:: kernel.kr], kc, kernel.a_bytes)


def _split(
    given: PlanInput, order: Order, tile: Tile, k_blocks: int, rows: Factor, panels: Factor,
    work: float,
) -> Split:  # fmt: skip
    """For tasks that take their panels one after the other."""
    geometry, layout, target = given.geometry, given.source.layout, given.target
    caches, groups = target.caches, geometry.shape.groups
    weights_stay = panels.bytes <= caches.l2 / 2
    # If all weights stay in cache, small blocks cost nothing and keep the source closer.
    room = caches.l1 * 0.4 if weights_stay else caches.l2 / 4 * k_blocks
    mc = min(max(room / rows.bytes_each, cpus.FEWEST_MC), cpus.MOST_MC)
    mc = max(mc, min(cpus.LEAST_WORK_PER_CLAIM * rows.count / work, cpus.MOST_PLANE_MC))
    if not geometry.is_forward:
        # With strides, each weight meets only some of a block's pixels.
        mc *= math.prod(axis.stride for axis in geometry.shape.axes)
    mc, ranges = target.chosen("pixels", 0) or mc, 1
    if k_blocks > 1 and order != "by task":
        sum_bytes = int(min(rows.count, mc)) * tile.width * WORD_BYTES * panels.count
        ranges = min(panels.count, ceil_div(sum_bytes, caches.l2 // 4))
    # Threads split the larger operand between them, and all read the smaller.
    blocks_outermost = weights_stay or rows.bytes * groups >= panels.bytes
    if order == "any" and groups > 1 and 1 < layout.channel_block <= geometry.inputs:
        # Each group has planes of its own, which a task follows for long.
        mc, ranges = target.chosen("pixels", cpus.GROUP_PLANE_MC), groups
        blocks_outermost = False
    if order == "as packed":
        mc, blocks_outermost = target.chosen("pixels", cpus.MOST_MC), geometry.shape.mb > 1
        ranges = min(panels.count, ceil_div(geometry.input_dims[1], layout.channel_block))
    counts = with_enough_tasks(given, mc, ranges, panels.count, work, order == "by task")
    return Split(*counts, blocks_outermost)


def _overlaps(given: PlanInput) -> bool:
    """Without masks, a partial vector of integers would be finished in a second pass."""
    kernel, (vectors, rest) = given.kernel, divmod(given.geometry.outputs, given.kernel.lanes)
    needs_whole = kernel.epilogue == "whole" and kernel.factors.startswith("int")
    return given.may_overlap and needs_whole and vectors > 0 and rest > 0


def plan_gemm(given: PlanInput, order: Order) -> DirectPlan:
    """A task passes MC pixels by KC steps of one panel's weights at a time."""
    geometry, source, kernel, target = given.geometry, given.source, given.kernel, given.target
    groups, pixels = geometry.shape.groups, geometry.pixels
    tile = choose_tile(kernel, geometry.outputs, target.chosen("vectors", 0))
    is_split_by_panels = not given.fixed_blocks and pixels < cpus.FEWEST_MC * target.threads
    shares = target.threads if is_split_by_panels else 1
    cut = overlapping_panels if _overlaps(given) else gemm_panels
    panels, steps = cut(groups, geometry.outputs, tile, shares), _reduction(given, tile)
    panels = replace(panels, may_join=kernel.is_matrix_unit)
    steps_per_tap = ceil_div(source.layout.dims[1] // groups, kernel.kr)
    used_steps = steps_per_tap * geometry.uses.sum(axis=1)[geometry.classes].mean()
    per_vector = used_steps * kernel.step_cost(target.isa) + 2
    work = pixels * int(panels.vectors.sum()) * per_vector

    pixel_bytes = steps_per_tap * kernel.a_bytes * _pixels_read_per_output(geometry)
    weight_bytes = steps_per_tap * geometry.shape.taps * tile.width * kernel.b_bytes * len(panels)
    rows, weights = Factor(pixels, pixel_bytes), Factor(len(panels), weight_bytes / len(panels))
    if panels.may_join and order == "any" and groups == 1:
        split = Split(*cut_for_matrix_unit(target, rows, weights, wanted_tasks(target, work)))
    else:
        split = _split(given, order, tile, steps.k_blocks, rows, weights, work)
    split = as_tuned(given, len(panels), split)
    sources = source.channel_offsets.reshape(groups, -1)[panels.first // geometry.outputs, :1]
    tiling = tile_pixels(geometry, tile.rows, split.blocks)
    return DirectPlan(tile, panels, sources, steps, tiling, split, work, weight_bytes)


class ConvBrgemm(DirectConv):
    """For any other convolution, forward or backward data: loops around the microkernel."""

    name = "conv_brgemm"
    planner = staticmethod(plan_gemm)

    def why_impossible(self) -> str | None:
        return "it is depthwise" if self.problem.shape.is_depthwise else None

    def knobs(self) -> Knobs:
        if self.why_not():
            return {}
        sizes = {"vectors": tuple(range(len(self.kernel.heights), 1, -1))}
        sizes |= {"chunk_kib": (16, 32, 64, 256), "fetch_source": (0, 1), "fetch_results": (0, 1)}
        if self._kernels[1]:
            sizes["half_vectors"] = (0, 1)
        return ({} if self.kernel.takes_k_whole else sizes) | super().knobs()

    @cached_property
    def kernel(self) -> Microkernel:
        """Half vectors serve outputs that would leave much of a whole one idle."""
        whole, half = self._kernels
        outputs = geometry_of(self.stage.conv.shape, self.problem.is_forward).outputs
        if half is None:
            return whole
        own, other = (max(ceil_div(outputs, e.lanes), cpus.ONE_VECTOR_COST) for e in (half, whole))
        gains = own * cpus.HALF_VECTOR_COST[self.target.family] * cpus.LEAST_GAIN < other
        return half if self.target.chosen("half_vectors", gains) else whole

    @cached_property
    def _kernels(self) -> tuple[Microkernel, Microkernel | None]:
        conv = self.stage.conv
        geometry, source = geometry_of(conv.shape, conv.is_forward), conv.tensors[conv.factors[0]]
        sizes = geometry.pixels, geometry.inputs
        whole = microkernels.fastest(self.target.isa, exact_factors(conv), source.dtype, *sizes)
        return whole, microkernels.half_of(self.target.isa, whole)

    def can_be_short(self, dst: Place, is_folded: bool) -> bool:
        if self.kernel.epilogue == "converts":
            return dst.dtype == "f32" and not self.problem.attributes.post_ops
        return is_folded and self.kernel.epilogue != "none"

    @property
    def gives_f32(self) -> bool:
        return self.kernel.epilogue != "converts" and gives_f32(self.stage.conv)

    def _with_even_tiles(self, fields: Fields) -> Fields:
        """Where a short sum fills one vector."""
        plan, epilogue = self.route.plan, fields["epilogue"]
        is_brief = len(plan.reduction.taps) <= cpus.MOST_EVEN_STEPS and plan.reduction.k_blocks == 1
        is_narrow = self.kernel.has_even_tiles and (plan.panels.vectors == 1).all()
        # Floats wait for memory, which smaller tiles keep busy more steadily.
        is_far = self.problem.is_float and self.problem.bytes > self.target.dependable_l3
        gains = is_brief and is_narrow and not is_far
        if not (gains and fields["panels"]["is_short"].all()):
            return fields
        read, written = fields["src_pixels"], epilogue["dst"]["pixels"]
        even = even_pixels(fields["strips"], read, written)
        return {
            **fields,
            "src_pixels": read[even.order],
            "epilogue": {**epilogue, "dst": {**epilogue["dst"], "pixels": written[even.order]}},
            "even_tiles": even.tiles,
            "source_pitch": even.source_pitch,
            "result_pitch": even.result_pitch,
        }

    def _rows_of(self, dst: Place) -> ResultRows:
        return ResultRows(self.given.geometry.pixels, dst.layout.dims[1], dst.dtype)

    def _goes_across(self, dst: Place) -> bool:
        plan, groups = self.route.plan, self.stage.conv.shape.groups
        has_rows = not (dst.thread_stride or dst.layout.blocks) and groups == 1
        is_possible = has_rows and plan.reduction.k_blocks == 1 < len(plan.panels)
        steps = len(plan.reduction.taps)
        return is_possible and self._rows_of(dst).goes_across(self.kernel, steps, self.target)

    def _fetches_results(self, dst: Place) -> int:
        """With channels last, the hardware does not follow the several pixels of a tile."""
        target, is_last = self.target, not (dst.thread_stride or dst.layout.blocks)
        room = max(target.all_l2, target.all_l3 * cpus.L3_SHARE_FOR_RESULTS[target.family])
        written = dst.layout.size * item_bytes(dst.dtype)
        return target.chosen("fetch_results", is_last and written > room)

    def call(self, program: Program, fields: Fields, source: Feed, dst: Place) -> Call:
        """Where the weights stay in cache and the data do not, the tiles fetch the data ahead."""
        target, plan, read = self.target, self.route.plan, self.route.source
        across = self._goes_across(dst)
        microkernel = microkernel_fields(
            program, self.kernel, plan.panels, False, self.gives_f32, across
        )
        own = {
            "microkernel": microkernel,
            "fetches_results": self._fetches_results(dst),
            "source_ahead": self.source_ahead if read.layout.blocks else 0,
        }
        if across:
            own["panels"] = joined(fields["panels"])
            own["results_ahead"] = self._rows_of(dst).ahead_across(plan.tile, target)
        is_far = read.bytes > target.all_l2
        is_in_order = self.route.packed != "task" and not read.layout.blocks
        weights_stay = plan.weight_bytes <= target.caches.l2 and not self.stage.fixed_blocks
        if is_in_order and target.chosen("fetch_source", is_far and weights_stay):
            pixels = source.pixels + plan.reduction.runs["offset"].max(initial=0)
            starts = plan.tiling.blocks["first_pixel"]
            first, end = np.minimum.reduceat(pixels, starts), np.maximum.reduceat(pixels, starts)
            following = np.searchsorted(starts, fields["tasks"]["first_pixel"][1:])
            own["next_sources"] = table(first=first, end=end)[following]
        are_far = plan.panels.need_prefetching(plan.weight_bytes, target.caches)
        own["fetches_weights"] = are_far and "next_sources" not in own
        own["joins_panels"] = plan.panels.may_join
        fields = self._with_even_tiles(fields)
        return program.call(Unit("conv/gemm.c"), "conv_gemm", "conv_args", {**fields, **own})
