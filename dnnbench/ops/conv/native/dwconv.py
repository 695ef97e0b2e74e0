"""Depthwise convolution. Its tiles hold channels in both operands."""

import sys
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from dnnbench.core.arrays import Array, Tensors, numpy_type, starts_of
from dnnbench.core.dtypes import c_type
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.gemm import (
    MOST_VECTORS,
    Feed,
    Panels,
    Tile,
    full_tile,
    pack_weights,
    packed_layout,
    sign_shift,
)
from dnnbench.native.loops.streaming import outgrows_cache
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.native.reorders import has_adjacent_channels
from dnnbench.ops.conv.native import lines
from dnnbench.ops.conv.native.direct import DirectConv
from dnnbench.ops.conv.native.operands import (
    exact_factors,
    initial_sums,
    weights_by_output,
    widening_unit,
)
from dnnbench.ops.conv.native.packing import Route
from dnnbench.ops.conv.native.plan import (
    DirectPlan,
    PlanInput,
    Source,
    plan_reduction,
    split_by_channels,
    tile_pixels,
)
from dnnbench.toolchain.tree import Unit

_TAPS, _FEWEST_OUTPUTS = 3, 4


class _Form(NamedTuple):
    """`vectors` fixes the width of a panel, and `outputs` that of a tile along a line. The channels
    that do not fill a vector are a panel, unless the last one `is_ragged` and takes them too. With
    `overlaps` they are made up to a whole vector, which computes some channels again."""

    follows_lines: bool
    overlaps: bool
    vectors: int = 0
    outputs: int = 0
    is_ragged: bool = False


def _cut_channels(channels: int, tile: Tile, channel_block: int, form: _Form) -> Panels:
    """No vector spans blocks of the source."""
    lanes, first = tile.lanes, 0
    widths: list[int] = []
    while first < channels:
        width = min(channel_block - first % channel_block, channels - first, lanes)
        joins = width == lanes or form.is_ragged
        if joins and widths and widths[-1] % lanes == 0 and widths[-1] < tile.width:
            widths[-1] += width
        else:
            widths.append(width)
        first += width
    counts = np.array(widths)
    firsts = starts_of(counts)
    if form.overlaps and counts[-1] < lanes <= channels <= channel_block:
        firsts[-1], counts[-1] = channels - lanes, lanes
    return Panels(firsts, counts, -(-counts // lanes), lanes)


def _panels(given: PlanInput, form: _Form) -> tuple[Tile, Panels]:
    channels, kernel = given.geometry.output_dims[1], given.kernel
    block, lanes = given.source.layout.channel_block, kernel.lanes
    tile = Tile(kernel.heights[0], 2 if channels >= 2 * lanes and block >= lanes else 1, lanes)
    if block >= channels >= lanes:
        tile = full_tile(kernel, channels // lanes * lanes)
    tile = replace(tile, vectors=form.vectors or tile.vectors)
    return tile, _cut_channels(channels, tile, block, form)


def _source(given: PlanInput) -> Source:
    layout, dtype = given.source.layout, given.source.dtype
    if has_adjacent_channels(layout):
        return given.source
    return Source(packed_layout(layout.dims, layout.dims[1], dtype), dtype)


@lru_cache(maxsize=128)
def _route(original: PlanInput, form: _Form) -> Route:
    given = replace(original, source=_source(original))
    geometry, source, (tile, panels) = given.geometry, given.source, _panels(given, form)
    work = geometry.pixels * int(panels.vectors.sum()) * (geometry.shape.taps + 2) * 2
    split = split_by_channels(given, source.layout.channel_block, len(panels), tile.width, work)
    if form.follows_lines:
        tiling, reduction, windows = lines.plan_lines(
            geometry, source.byte_strides, split.blocks, form.outputs
        )
        tile = replace(tile, rows=form.outputs or 1)
        fields = {"windows": windows, "column_bytes": lines.column_bytes(geometry, source)}
    else:
        tiling, fields = tile_pixels(geometry, tile.rows, split.blocks), {}
        # Each tap is a run of one step, which no other continues.
        taps, step = geometry.tap_offsets(source.byte_strides), sys.maxsize
        reduction = plan_reduction(geometry.uses, taps, np.zeros(1, int), sys.maxsize, step)
    sources = source.channel_offsets[panels.vector_channels()]
    plan = DirectPlan(tile, panels, sources, reduction, tiling, split, work, fields=fields)
    return Route(source, "no" if source == original.source else "whole", plan)


class Dwconv(DirectConv):
    """For any depthwise filter, on tiles of pixels from one tap class."""

    name, follows_lines = "dwconv", False

    @property
    def is_partial(self) -> bool:
        """Whether its kernel is built for a vector of too few channels."""
        is_few = self.problem.shape.ic < self.kernel.lanes
        return self.follows_lines and is_few and self.kernel.epilogue == "any"

    @property
    def form(self) -> _Form:
        return _Form(self.follows_lines, self.may_overlap)

    def why_impossible(self) -> str | None:
        return None if self.problem.shape.is_depthwise else "it is not depthwise"

    @cached_property
    def kernel(self) -> Microkernel:
        factors = "f32" if self.problem.is_float else "int16"
        # A tile of pixels widens a value for each tap, which a dot product of bf16 spares it.
        if exact_factors(self.problem) == "bf16" and not self.follows_lines:
            factors = "bf16"
        return microkernels.find(self.target.isa, factors, in_vectors=True)

    @cached_property
    def route(self) -> Route:
        return _route(self.given, self.form)

    def call(self, program: Program, fields: Fields, source: Feed, dst: Place) -> Call:
        if self.follows_lines and fields["initial_stride"]:
            classes = self.given.geometry.classes_of(self.route.plan.tiling.order)
            fields = {**fields, "initial_rows": classes * fields["initial_stride"]}
        ahead = cpus.PIXELS_AHEAD * self._prefetches
        fields = {**fields, "source_ahead": ahead, "results_ahead": ahead}
        return program.call(self.unit, self.name, "conv_args", fields)

    @property
    def _prefetches(self) -> bool:
        if lines.steps(self.given.geometry).spread > 1:
            # A strided gradient writes faster than the hardware fetches its results.
            return self.problem.bytes > self.target.dependable_l3
        is_far = outgrows_cache(self.problem.bytes, self.target, mostly_reads=True)
        return is_far and not self.follows_lines and not self.route.source.layout.blocks

    @property
    def unit(self) -> Unit:
        source, partial = c_type(self.route.source.dtype), self.is_partial or None
        file = f"conv/{self.name}.c"
        return self.kernel.library(file, self.target.isa, source=source, partial=partial)


class _AlongLines(Dwconv):
    follows_lines, switch = True, "slides"

    def why_impossible(self) -> str | None:
        if reason := super().why_impossible() or lines.why_not(self.given.geometry, self.name):
            return reason
        _, panels = _panels(replace(self.given, source=_source(self.given)), self.form)
        is_ragged = (panels.channels % self.kernel.lanes).any() and not self.is_partial
        return "the channels do not lie in whole vectors" if is_ragged else None

    def why_slower(self) -> str | None:
        is_slower = lines.spacing(self.problem.shape) > 1 and not self.problem.is_float
        return "with dilation, tiles of pixels finish integers faster" if is_slower else None


class DwconvWide(_AlongLines):
    """For depthwise filters 3, 5 or 7 wide. Neighbouring outputs of a line share their loads."""

    name = "dwconv_wide"

    def why_impossible(self) -> str | None:
        if reason := super().why_impossible():
            return reason
        geometry, blocks = self.given.geometry, self.given.fixed_blocks
        columns = blocks.first % geometry.output_dims[-1] if blocks else 0
        is_out_of_step = np.any(columns % lines.steps(geometry).spread)
        return "a task would begin halfway through a stride" if is_out_of_step else None

    @property
    def _sums(self) -> int:
        """Of a tile. The other registers hold a row of weights, and what the epilogue needs."""
        return self.target.isa.registers // 2

    @property
    def _outputs(self) -> int:
        """Each column is multiplied for all of a tile's outputs, so a short line has fewer.
        Each size is a build of its own, so there are just three."""
        most, length = self._sums // self._vectors, lines.length(self.given.geometry)
        even = round_up(ceil_div(length, ceil_div(length, most)), most // 4)
        return max(even, most // 2, _FEWEST_OUTPUTS)

    @property
    def _vectors(self) -> int:
        """With channels last, a tile may take twice the channels of half as many pixels: for whole
        lines of cache, or where the image has no more."""
        geometry, source = self.given.geometry, _source(self.given)
        is_half = 2 * self.kernel.lanes * WORD_BYTES == cpus.CACHE_LINE
        is_wide = geometry.shape.kernel[-1] > _TAPS
        gains = lines.is_aliased(geometry, source) or not is_wide
        is_long = lines.length(geometry) >= cpus.SHORTEST_SCATTERED_LINE
        is_narrow = lines.length(geometry) <= _FEWEST_OUTPUTS
        is_double = (is_half and gains and is_long) or (is_wide and (is_narrow or self._evicts))
        return 2 if is_double and not source.layout.blocks else 1

    @property
    def _evicts(self) -> bool:
        """Whether narrow vectors share lines of cache that do not last from one to the next."""
        source = _source(self.given)
        return source.dtype != "f32" and lines.is_aliased(self.given.geometry, source)

    def why_slower(self) -> str | None:
        shape = self.problem.shape
        is_wide = shape.kernel[-1] > _TAPS
        is_short = lines.length(self.given.geometry) < cpus.SHORTEST_SCATTERED_LINE
        is_long_sum = self._vectors > 1 and shape.taps > cpus.MOST_BRIEF_TAPS
        is_brief = (is_short and not is_long_sum) or shape.taps == shape.kernel[-1]
        if is_brief and shape.axes[-1].stride > 1 and not self.problem.is_float:
            return "with a stride, tiles of pixels finish brief sums of integers faster"
        if self._evicts and lines.steps(self.given.geometry).stride > 1:
            return "with a stride, a tile's inputs evict each other"
        is_in_order = self._vectors > 1 or _source(self.given).layout.blocks
        gains = is_wide or (is_in_order and self.problem.is_float)
        return super().why_slower() if gains else "three taps share too few loads"

    @property
    def form(self) -> _Form:
        panel = self._vectors if self._vectors > 1 else 0
        return super().form._replace(vectors=panel, outputs=self._outputs)

    @property
    def unit(self) -> Unit:
        sizes = {
            "taps": self.problem.shape.kernel[-1],
            **lines.steps(self.given.geometry)._asdict(),
            "vectors": self._vectors,
            "outputs": self._outputs,
        }
        source, partial = self.route.source.dtype, self.is_partial or None
        return widening_unit(self.name, self.target.isa, source, partial=partial, **sizes)


class Dwconv3x3(_AlongLines):
    """For depthwise filters 3 wide, which stay in registers for a whole line."""

    name = "dwconv_3x3"

    def why_slower(self) -> str | None:
        gains = lines.is_profitable(self.given.geometry, _source(self.given), self.target)
        needs = "with channels last, it needs long, spread lines that stay in cache"
        return super().why_slower() if gains else needs


class Dwconv3x3Bytes(_AlongLines):
    """For depthwise bytes, 3 wide. A lane holds a column, so one dot product takes three taps."""

    name = "dwconv_3x3_bytes"

    @property
    def is_partial(self) -> bool:
        return self.problem.shape.ic % self.kernel.lanes > 0 and self.kernel.epilogue == "any"

    @property
    def form(self) -> _Form:
        form = super().form._replace(vectors=MOST_VECTORS)
        return form._replace(overlaps=False, is_ragged=True) if self.is_partial else form

    def why_impossible(self) -> str | None:
        if self.problem.shape.is_depthwise and not self.problem.multiplies_bytes:
            return "it takes bytes, without a zero point of the weights"
        if reason := super().why_impossible():
            return reason
        if not self.given.geometry.uses.any(axis=1).all():
            return "some outputs lie wholly in the padding"
        layout = _source(self.given).layout
        is_cut = layout.blocks and layout.channel_block % (MOST_VECTORS * self.kernel.lanes)
        return "the source's blocks are narrower than its panels" if is_cut else None

    def why_slower(self) -> str | None:
        shape = self.problem.shape
        if shape.taps == shape.kernel[-1] and shape.ic > self.kernel.lanes:
            return "one row leaves most of a lane empty, and tiles of pixels take several vectors"
        return super().why_slower()

    @cached_property
    def _arithmetic(self) -> Microkernel:
        return microkernels.find(self.target.isa, exact_factors(self.problem), in_vectors=True)

    @property
    def _shift(self) -> int:
        """What the kernel itself adds to each byte. It widens them without a sign."""
        return sign_shift(
            self.route.source.dtype, "s8" if self._arithmetic.a_type == "s8" else "u8"
        )

    def initial_sums(self, inputs: Tensors) -> Array:
        return initial_sums(self.stage.conv, self.given.geometry, inputs, self._shift)

    def packed_weights(self, inputs: Tensors) -> Array:
        """For each tap of a row, the words that a column of the source meets."""
        plan, filters = self.route.plan, weights_by_output(self.stage.conv, inputs)[:, 0, 0]
        columns = np.zeros((len(filters), _TAPS, WORD_BYTES), numpy_type(self._arithmetic.b_type))
        by_row = filters[:, plan.reduction.taps].reshape(len(filters), -1, _TAPS)
        columns[..., : by_row.shape[1]] = by_row.swapaxes(1, 2)
        words = columns if self._arithmetic.kr == WORD_BYTES else columns[..., [0, 2, 1, 3]]
        return pack_weights(
            plan.panels, np.ascontiguousarray(words).reshape(len(words), -1).view(np.uint32)
        )

    def can_be_short(self, dst: Place, is_folded: bool) -> bool:
        width = MOST_VECTORS * self.kernel.lanes
        return is_folded and not (dst.layout.blocks and dst.layout.channel_block % width)

    @property
    def unit(self) -> Unit:
        return self._arithmetic.library(
            f"conv/{self.name}.c", self.target.isa, flips=bool(self._shift), partial=self.is_partial
        )


DWCONVS = (Dwconv3x3Bytes, Dwconv3x3, DwconvWide, Dwconv)
