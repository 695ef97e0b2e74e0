"""conv_dot: narrow groups and few outputs, with the inputs along the lanes; see conv/dot.c."""

import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import FLOATS, item_bytes
from dnnbench.core.values import ceil_div
from dnnbench.native import cpus, microkernels
from dnnbench.native.gemm import MOST_VECTORS, Feed, Panels, Tile
from dnnbench.native.implementation import Implementation, Knobs
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.ops.conv.native.direct import DirectConv
from dnnbench.ops.conv.native.operands import exact_factors, weight_steps
from dnnbench.ops.conv.native.packing import Order, readable_source
from dnnbench.ops.conv.native.plan import (
    DirectPlan,
    PlanInput,
    plan_reduction,
    split_by_channels,
    tile_pixels,
)


@dataclass(frozen=True)
class DotPanels:
    """`vectors` are the byte offsets of a pixel's source vectors, from its panel's `sources`. A
    panel is one vector of whole groups if it `spans_groups`, and otherwise `turns` outputs. Each
    word of the source fills `repeats` lanes."""

    turns: int
    rounds: int
    spans_groups: bool
    panels: Panels
    sources: Array
    vectors: Array
    repeats: int = 1


def _whole_vectors(words: Array, lanes: int) -> Array | None:
    """Where each vector begins, if the words at these offsets make whole ones."""
    if len(words) % lanes or (np.diff(words.reshape(-1, lanes)) != WORD_BYTES).any():
        return None
    return words[::lanes]


def _across_groups(given: PlanInput, turns: int) -> DotPanels | None:
    geometry, channels = given.geometry, given.source.channel_offsets
    size, lanes, repeats = geometry.inputs, given.kernel.lanes, given.kernel.kr
    if geometry.shape.groups == 1 or geometry.outputs != size or lanes % size:
        return None
    if size == lanes:
        return None  # Broadcasting fills the lanes too, and has no sums to fold.
    sources = _whole_vectors(channels[::repeats], lanes // repeats)
    if sources is None or (repeats > 1 and not 2 <= size // repeats <= turns):
        return None
    first, turns = np.arange(0, len(channels), lanes), min(turns, size // repeats)
    panels = Panels(first, np.full_like(first, lanes), np.ones_like(first), lanes)
    rounds = size // repeats // turns
    return DotPanels(turns, rounds, True, panels, sources, np.zeros(1, int), repeats)


def _packing_cost(given: PlanInput) -> float:
    """For each vector of an output pixel's inputs. A 1x1 filter packs only what it reads, in L1."""
    geometry, target = given.geometry, given.target
    if geometry.shape.taps == 1:
        return cpus.PACK_COST
    is_far = given.source.bytes > target.all_l2
    pixels = math.prod(geometry.input_dims[2:]) / math.prod(geometry.output_dims[2:])
    return cpus.WHOLE_PACK_COSTS[is_far] * pixels


def _few_outputs(
    given: PlanInput, by_group: Array, turns: int, packs_anyway: bool
) -> DotPanels | None:
    geometry, dtype, lanes = given.geometry, given.kernel.a_type, given.kernel.lanes
    outputs, vectors = geometry.outputs, _whole_vectors(by_group[0], lanes)
    if vectors is None:
        return None
    turns = 2 if outputs <= 2 else turns
    count = ceil_div(outputs, turns)
    taps = geometry.uses.sum(axis=1)[geometry.classes].mean()
    words = ceil_div(geometry.inputs * item_bytes(dtype), WORD_BYTES)
    fold = cpus.DOT_FOLD_COST if dtype in FLOATS else cpus.INTEGER_FOLD_COST
    packing = _packing_cost(given) * len(vectors) if words % lanes and not packs_anyway else 0
    if count * (taps * len(vectors) * turns + fold) + packing >= taps * words:
        return None
    group, place = np.indices((len(by_group), count)).reshape(2, -1)
    channels = np.minimum(outputs - place * turns, turns)
    panels = Panels(group * outputs + place * turns, channels, np.ones_like(group), lanes)
    return DotPanels(turns, 1, False, panels, by_group[group, 0], vectors)


def _dot_panels(given: PlanInput, packs_anyway: bool = True) -> DotPanels | None:
    """None where broadcasting is faster, or the source's words do not lie in whole vectors."""
    geometry, kernel, channels = given.geometry, given.kernel, given.source.channel_offsets
    by_group = channels.reshape(geometry.shape.groups, -1)
    per_word = WORD_BYTES // item_bytes(kernel.a_type)
    if by_group.shape[1] % per_word:
        return None
    turns = MOST_VECTORS if kernel.full_vectors == MOST_VECTORS else 2
    is_float_word = kernel.a_type in FLOATS and kernel.a_bytes == WORD_BYTES
    across = _across_groups(given, turns) if is_float_word else None
    return across or _few_outputs(given, by_group[:, ::per_word], turns, packs_anyway)


def _plan(given: PlanInput, order: Order) -> DirectPlan:
    geometry, source, kernel, dot = given.geometry, given.source, given.kernel, _dot_panels(given)
    assert dot is not None
    tile, taps = Tile(kernel.heights[0], 1, kernel.lanes), geometry.tap_offsets(source.byte_strides)
    step_bytes = kernel.step_bytes // dot.repeats
    reduction = plan_reduction(geometry.uses, taps, dot.vectors, sys.maxsize, step_bytes)
    work = geometry.pixels * len(dot.panels) * (len(reduction.taps) * dot.rounds + 2) * dot.turns
    block = source.layout.channel_block if dot.spans_groups else sys.maxsize
    split = split_by_channels(given, block, len(dot.panels), tile.width, work)
    tiling, sources = tile_pixels(geometry, tile.rows, split.blocks), dot.sources[:, None]
    fields = {"turns": dot.turns, "rounds": dot.rounds}
    return DirectPlan(tile, dot.panels, sources, reduction, tiling, split, work, fields=fields)


class ConvDot(DirectConv):
    """For narrow groups, or very few outputs. The inputs lie along the lanes."""

    name, switch = "conv_dot", "lanewise"
    planner = staticmethod(_plan)

    def why_impossible(self) -> str | None:
        shape = self.problem.shape
        if shape.is_depthwise:
            return "it is depthwise"
        if (shape.group_oc if self.problem.is_forward else shape.group_ic) > self.kernel.lanes:
            return "the outputs fill more than a vector"
        reason = "broadcasting is faster, or the inputs do not lie in whole vectors"
        return None if self._panels else reason

    def knobs(self) -> Knobs:
        return Implementation.knobs(self)

    @cached_property
    def _panels(self) -> DotPanels | None:
        source = readable_source(self.given)[0]
        is_converted = source.dtype != self.given.source.dtype
        return _dot_panels(replace(self.given, source=source), is_converted)

    @cached_property
    def kernel(self) -> Microkernel:
        """For a few outputs, a step is a whole vector, to which packing fills the channels up."""
        conv, isa = self.stage.conv, self.target.isa
        kernel = microkernels.find(isa, exact_factors(conv), in_vectors=True)
        # A group of one word would take a single turn.
        if conv.is_float and conv.shape.groups > 1 and conv.shape.group_ic <= kernel.kr:
            kernel = microkernels.of_floats(isa)
        inputs = conv.shape.group_ic if conv.is_forward else conv.shape.group_oc
        is_ragged = inputs > kernel.lanes and inputs % (kernel.lanes * kernel.kr)
        return replace(kernel, a_bytes=kernel.step_bytes) if is_ragged else kernel

    def packed_weights(self, inputs: Tensors) -> Array:
        """From (output, tap, word) to (panel, round, step, turn, lane)."""
        plan, reduction = self._panels, self.route.plan.reduction
        assert plan is not None
        words = weight_steps(self.stage.conv, inputs, self.kernel)[..., 0]
        panels, lane = plan.panels, np.arange(plan.panels.lanes)
        first, channels = (each.reshape(-1, 1, 1, 1, 1) for each in (panels.first, panels.channels))
        output = lane ^ np.arange(plan.turns)[:, None] * plan.repeats
        taps = reduction.taps[:, None, None]
        if plan.spans_groups:
            read = lane ^ np.arange(plan.rounds)[:, None, None, None] * plan.turns
            return np.asarray(words[first + output, taps, read // plan.repeats % words.shape[2]])
        # A turn past the last output repeats it, and is not stored.
        output = np.minimum(output % plan.turns, channels - 1)
        read = reduction.words[:, None, None] * len(lane) + lane
        return np.asarray(words[first + output, taps, read])

    def call(self, program: Program, fields: Fields, source: Feed, dst: Place) -> Call:
        assert self._panels is not None
        unit = self.kernel.library("conv/dot.c", program.isa, repeats=self._panels.repeats)
        return program.call(
            unit, self.name, "conv_args", {**fields, "source_ahead": self.source_ahead}
        )
