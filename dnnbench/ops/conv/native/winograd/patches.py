"""Cuts the output into patches, and finds the inputs of each slice of the filter."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, outer_sum, ranges, starts_of, table
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import round_up
from dnnbench.native import cpus
from dnnbench.native.program import Fields, Place, Program
from dnnbench.native.reorders import readable
from dnnbench.ops.conv.native.geometry import Geometry
from dnnbench.ops.conv.native.plan import Source
from dnnbench.ops.conv.winograd import IDENTITY, Transform, WinogradTile, transforms_of
from dnnbench.spec.window import Axis


def odd_lines(size: int) -> int:
    """Rounds up to an odd number of cache lines, so that multiples fall in different sets."""
    return round_up(size, cpus.CACHE_LINE) | cpus.CACHE_LINE


@dataclass(frozen=True)
class _Line:
    """One axis, on which output x has its first tap at input x * stride + `start`."""

    axis: Axis
    transform: Transform
    inputs: int
    outputs: int
    start: int

    @property
    def input_step(self) -> int:
        return self.transform.input_step(self.axis)

    @property
    def output_step(self) -> int:
        return self.input_step // self.axis.stride

    @property
    def count(self) -> int:
        periods, rest = divmod(self.outputs, self.output_step * self.transform.outputs)
        return periods * self.output_step + min(rest, self.output_step)

    @cached_property
    def origins(self) -> Array:
        period, phase = divmod(np.arange(self.count), self.output_step)
        return np.asarray(period * self.output_step * self.transform.outputs + phase)

    @cached_property
    def sizes(self) -> Array:
        left = -((self.origins - self.outputs) // self.output_step)
        return np.asarray(np.minimum(left, self.transform.outputs))

    @property
    def taps(self) -> Array:
        """Those of each slice, with -1 where it overhangs the filter."""
        steps = np.arange(self.transform.taps) * self.transform.tap_step(self.axis)
        taps = np.array(self.transform.slice_starts(self.axis))[:, None] + steps
        return np.where(taps < self.axis.kernel, taps, -1)

    def windows(self) -> tuple[Array, Array, Array]:
        """By slice and patch: the first input, and the range of points that are not padding."""
        corner = self.origins * self.axis.stride + self.start
        corner = corner + self.taps[:, :1] * (self.axis.dilation + 1)
        needed = self.sizes + self.transform.taps - 1
        end = np.minimum(-((corner - self.inputs) // self.input_step), needed)
        return corner, np.maximum(-(corner // self.input_step), 0), end


_NO_LINE = _Line(Axis(1, 1, 1), IDENTITY, 1, 1, 0)


def _three(strides: Dims) -> Dims:
    return (0, 0, *strides[2:])[-3:]


def _crossed(depth: Array, height: Array, width: Array) -> tuple[Array, Array, Array]:
    """Tables of two dimensions for each axis, as six: the three first ones, then the others."""
    return (
        depth[:, None, None, :, None, None],
        height[None, :, None, None, :, None],
        width[None, None, :, None, None, :],
    )


@dataclass(frozen=True)
class Patches:
    """Going backward the filter counts from its last tap, and there is no stride."""

    geometry: Geometry
    tile: WinogradTile

    @cached_property
    def _lines(self) -> tuple[_Line, ...]:
        geometry, shape = self.geometry, self.geometry.shape
        starts = (-a.padding if geometry.is_forward else a.padding + 1 - a.span for a in shape.axes)
        sizes = geometry.input_dims[2:], geometry.output_dims[2:]
        lines = map(_Line, shape.axes, transforms_of(self.tile, shape), *sizes, starts)
        return (_NO_LINE, _NO_LINE, *lines)[-3:]

    @property
    def count(self) -> int:
        return self.geometry.shape.mb * math.prod(line.count for line in self._lines)

    @cached_property
    def slices(self) -> int:
        return math.prod(len(line.transform.slice_starts(line.axis)) for line in self._lines)

    @property
    def points(self) -> int:
        return self.tile[0].points * self.tile[1].points

    @property
    def taps(self) -> Array:
        """The filter's taps in each slice, with -1 where it overhangs."""
        depth, height, width = _crossed(*(line.taps for line in self._lines))
        _, rows, columns = (line.axis.kernel for line in self._lines)
        taps = (depth * rows + height) * columns + width
        return np.where((height < 0) | (width < 0), -1, taps).reshape(self.slices, -1)

    def _table(self, strides: Dims, windows: list[tuple[Array, Array, Array]]) -> Array:
        """Rows of winograd_patch, by slice first."""

        def crossed(tables: list[Array]) -> list[Array]:
            return [each[:, :, :, None] for each in _crossed(*tables)]

        corners, firsts, ends = (crossed([each[i] for each in windows]) for i in range(3))
        _, rows, columns = crossed([line.sizes[None] for line in self._lines])
        images = np.arange(self.geometry.shape.mb).reshape(-1, 1, 1, 1) * strides[0]
        offsets = (each * stride for each, stride in zip(corners, _three(strides), strict=True))
        patches = table(
            src=sum(offsets, images),
            first_row=firsts[1], end_row=ends[1] * (firsts[0] < ends[0]), first_column=firsts[2],
            end_column=ends[2], first_pixel=0, rows=rows, columns=columns,
        ).reshape(-1, self.count)  # fmt: skip
        patches["first_pixel"] = starts_of(patches["rows"][0] * patches["columns"][0])
        return patches.ravel()

    def source_fields(self, place: Place, lanes: int, of_outputs: bool = False) -> Fields:
        """Those of winograd_source that say where the inputs are, or the outputs' gradients."""
        lines, source = self._lines, Source(place.layout, place.dtype)
        if of_outputs:
            windows = [(e.origins[None], 0 * e.sizes[None], e.sizes[None]) for e in lines]
        else:
            windows = [line.windows() for line in lines]
        _, down, across = (line.output_step if of_outputs else line.input_step for line in lines)
        strides = _three(source.byte_strides)
        return {
            "data": place.buffer,
            "channels": source.layout.dims[1],
            "row_stride": strides[1] * down,
            "column_stride": strides[2] * across,
            "patch_count": self.count,
            "vectors": source.channel_offsets[::lanes],
            "patches": self._table(source.byte_strides, windows),
        }

    @cached_property
    def order(self) -> Array:
        """The output pixels, patch after patch."""
        depth, height, width = self._lines
        planes = self.geometry.shape.mb * depth.outputs
        rows, columns = (
            np.broadcast_to(each, (planes, height.count, width.count)).ravel()
            for each in (height.sizes[:, None], width.sizes)
        )
        counts = rows * columns
        row, column = divmod(ranges(np.zeros_like(counts), counts), np.repeat(columns, counts))
        lines = np.arange(planes) * height.outputs, height.origins
        origins = outer_sum([outer_sum(lines) * width.outputs, width.origins])
        within = row * height.output_step * width.outputs + column * width.output_step
        return np.asarray(np.repeat(origins, counts) + within)


def with_whole_vectors(program: Program, spec: TensorSpec, dtype: str, lanes: int) -> Place:
    """The input, or a copy of it, as a transform can read it."""

    def suits(layout: Layout) -> bool:
        block = layout.channel_block
        return block >= spec.dims[1] or (block > 0 and block % lanes == 0)

    return readable(program, spec, "axb", suits, dtype)
