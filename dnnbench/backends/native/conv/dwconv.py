"""Depthwise convolution. Its tiles hold channels in both operands."""

from dataclasses import replace
from functools import cached_property, lru_cache

from dnnbench.backends.native import microkernels, units
from dnnbench.backends.native.conv import lines
from dnnbench.backends.native.conv.direct import DirectConv
from dnnbench.backends.native.conv.packing import Feed, Route, packed_layout
from dnnbench.backends.native.conv.panels import Panels, Tile, dwconv_panels, full_tile
from dnnbench.backends.native.conv.reduction import depthwise_reduction
from dnnbench.backends.native.conv.tasks import DirectPlan, PlanInput, Source, split_by_channels
from dnnbench.backends.native.conv.tiling import tile_pixels
from dnnbench.backends.native.implementation import TUNED_OUT, Knobs
from dnnbench.backends.native.microkernels import Microkernel
from dnnbench.backends.native.program import Call, Fields, Place, Program
from dnnbench.backends.native.reorders import has_adjacent_channels

_NOT_DEPTHWISE = "it is not depthwise"


def _panels(given: PlanInput) -> tuple[Tile, Panels]:
    channels, kernel = given.geometry.output_dims[1], given.kernel
    block, lanes = given.source.layout.channel_block, kernel.lanes
    tile = Tile(kernel.heights[0], 2 if channels >= 2 * lanes and block >= lanes else 1, lanes)
    if block >= channels >= lanes:
        tile = full_tile(kernel, channels // lanes * lanes)
    return tile, dwconv_panels(channels, tile, block)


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
        reduction = depthwise_reduction(geometry.uses, geometry.tap_offsets(source.byte_strides))
    sources = source.channel_offsets[panels.vector_channels()]
    plan = DirectPlan(tile, panels, sources, reduction, tiling, split, work, fields=fields)
    return Route(source, "no" if source == original.source else "whole", plan)


class Dwconv(DirectConv):
    """Any filter, on tiles of pixels from one tap class."""

    name, follows_lines, has_masks = "dwconv", False, False

    def why_not(self) -> str | None:
        return None if self.problem.shape.is_depthwise else _NOT_DEPTHWISE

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
        return super().why_not() or self._why_not_its_filter() or self._why_not_along_lines()

    def _why_not_its_filter(self) -> str | None:
        is_wide = lines.is_wide(self.problem.shape)
        return None if is_wide else "the filter is not 5 or 7 wide, or the stride is too large"

    def _why_not_along_lines(self) -> str | None:
        given = replace(self.given, source=_source(self.given))
        if reason := lines.why_not(given.geometry):
            return reason
        if (_panels(given)[1].channels % given.kernel.lanes).any():
            return "the channels do not lie in whole vectors"
        is_profitable = lines.is_profitable(given.geometry, given.source.layout)
        if not self.target.chosen("slides", is_profitable):
            return TUNED_OUT if is_profitable else "with channels last, it needs longer lines"
        return None


class Dwconv3x3(DwconvWide):
    """A whole line, with the filter in registers."""

    name = "dwconv_3x3"

    def _why_not_its_filter(self) -> str | None:
        return None if lines.is_3x3(self.problem.shape) else lines.NOT_3X3


DWCONVS = (Dwconv3x3, DwconvWide, Dwconv)
