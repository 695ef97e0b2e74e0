"""Depthwise convolution. Its tiles hold channels in both operands."""

import sys
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from dnnbench.backends.native import microkernels, units
from dnnbench.backends.native.conv import lines
from dnnbench.backends.native.conv.direct import DirectConv
from dnnbench.backends.native.conv.packing import Route
from dnnbench.backends.native.conv.reduction import plan_reduction
from dnnbench.backends.native.conv.tasks import DirectPlan, PlanInput, Source, split_by_channels
from dnnbench.backends.native.conv.tiling import tile_pixels
from dnnbench.backends.native.gemm.operands import Feed, packed_layout
from dnnbench.backends.native.gemm.panels import Panels, Tile, full_tile
from dnnbench.backends.native.implementation import TUNED_OUT, Knobs
from dnnbench.backends.native.microkernels import Microkernel
from dnnbench.backends.native.program import Call, Fields, Place, Program
from dnnbench.backends.native.reorders import has_adjacent_channels


def _cut_channels(channels: int, tile: Tile, channel_block: int) -> Panels:
    """Whole vectors, or one tail. No vector spans blocks of the source."""
    lanes, first = tile.lanes, 0
    widths: list[int] = []
    while first < channels:
        width = min(channel_block - first % channel_block, channels - first, lanes)
        if width == lanes and widths and widths[-1] % lanes == 0 and widths[-1] < tile.width:
            widths[-1] += width
        else:
            widths.append(width)
        first += width
    counts = np.array(widths)
    return Panels(np.cumsum(counts) - counts, counts, -(-counts // lanes), lanes)


def _panels(given: PlanInput) -> tuple[Tile, Panels]:
    channels, kernel = given.geometry.output_dims[1], given.kernel
    block, lanes = given.source.layout.channel_block, kernel.lanes
    tile = Tile(kernel.heights[0], 2 if channels >= 2 * lanes and block >= lanes else 1, lanes)
    if block >= channels >= lanes:
        tile = full_tile(kernel, channels // lanes * lanes)
    return tile, _cut_channels(channels, tile, block)


def _source(given: PlanInput) -> Source:
    layout, dtype = given.source.layout, given.source.dtype
    if has_adjacent_channels(layout):
        return given.source
    return Source(packed_layout(layout.dims, layout.dims[1], dtype), dtype)


@lru_cache(maxsize=128)
def _route(original: PlanInput, follows_lines: bool) -> Route:
    given = replace(original, source=_source(original))
    geometry, source, (tile, panels) = given.geometry, given.source, _panels(given)
    work = geometry.pixels * int(panels.vectors.sum()) * (geometry.shape.taps + 2) * 2
    split = split_by_channels(given, source.layout.channel_block, len(panels), tile.width, work)
    if follows_lines:
        tiling, reduction, windows = lines.plan_lines(geometry, source.byte_strides, split.blocks)
        tile = replace(tile, rows=1 if lines.is_3x3(geometry.shape) else lines.OUTPUTS)
        fields = {"windows": windows, "column_bytes": source.byte_strides[-1]}
    else:
        tiling, fields = tile_pixels(geometry, tile.rows, split.blocks), {}
        # Each tap is a run of one step, which no other continues.
        taps, step = geometry.tap_offsets(source.byte_strides), sys.maxsize
        reduction = plan_reduction(geometry.uses, taps, np.zeros(1, int), sys.maxsize, step)
    sources = source.channel_offsets[panels.vector_channels()]
    plan = DirectPlan(tile, panels, sources, reduction, tiling, split, work, fields=fields)
    return Route(source, "no" if source == original.source else "whole", plan)


class Dwconv(DirectConv):
    """Any filter, on tiles of pixels from one tap class."""

    name, follows_lines, has_masks = "dwconv", False, False

    def why_not(self) -> str | None:
        return None if self.problem.shape.is_depthwise else "it is not depthwise"

    def knobs(self) -> Knobs:
        shape = self.problem.shape
        lined: Knobs = {"slides": (0, 1)} if shape.kernel[-1] >= 3 else {}
        return lined | super().knobs() if shape.is_depthwise else {}

    @cached_property
    def kernel(self) -> Microkernel:
        factors = "f32" if self.problem.is_float else "int16"
        return microkernels.find(self.target.isa, factors, in_vectors=True)

    @cached_property
    def route(self) -> Route:
        return _route(self.given, self.follows_lines)

    def call(self, program: Program, fields: Fields, source: Feed, dst: Place) -> Call:
        if self.follows_lines and fields["initial_stride"]:
            classes = self.given.geometry.classes_of(self.route.plan.tiling.order)
            fields = {**fields, "initial_rows": classes * fields["initial_stride"]}
        unit = units.tiled(self.name, program.isa, self.route.source.dtype)
        return program.call(unit, self.name, "conv_args", fields)


class DwconvWide(Dwconv):
    """Eight outputs of a line, which load each input once for all its taps."""

    name, follows_lines = "dwconv_wide", True

    def why_not(self) -> str | None:
        if reason := super().why_not() or lines.why_not(self.given.geometry, self.name):
            return reason
        given = replace(self.given, source=_source(self.given))
        if (_panels(given)[1].channels % given.kernel.lanes).any():
            return "the channels do not lie in whole vectors"
        is_profitable = lines.is_profitable(given.geometry, given.source.layout)
        if not self.target.chosen("slides", is_profitable):
            return TUNED_OUT if is_profitable else "with channels last, it needs longer lines"
        return None


class Dwconv3x3(DwconvWide):
    """A whole line, with the filter in registers."""

    name = "dwconv_3x3"


DWCONVS = (Dwconv3x3, DwconvWide, Dwconv)
