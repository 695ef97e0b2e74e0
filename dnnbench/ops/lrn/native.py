"""A local response normalization, on tiles or along rows; see lrn/lrn_api.h."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dnnbench.core.arrays import Array, even_cuts, outer_sum, table
from dnnbench.core.dtypes import c_type
from dnnbench.core.interval import SMALLEST_NORMAL_F32
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.results import MemoryBound, in_order, written_as
from dnnbench.native.loops.streaming import evened, quad_of, task_count
from dnnbench.native.program import Fields, Program
from dnnbench.ops.lrn.spec import LrnProblem

_TILE_ELEMENTS = 2048  # With their squares and results they stay in L1, or nearly.
_SHORTEST_ROW = 32  # A shorter one would use too little of each page that it touches.
_MOST_OVERLAP = 1.2  # Whole quads need fewer addresses, which is worth this much more arithmetic.
_FLOAT_BYTES, _QUAD_VECTORS = 4, 4
_FEWEST_QUADS_IN_A_ROW = 3  # Shorter rows do not repay their passes.
_ROWS_PER_REACH = 16  # Of a task, against those around it that it takes too.
_MOST_SHIFTED = 2  # Lanes each way. Each shift needs a register for its order.
_ROWS_IN_USE, _FEWEST_WINDOWS_IN_A_STRIP = 8, 8
# Of the window: its reach, and its stride in scratch memory.
_Axis = tuple[int, int]


class _Level(NamedTuple):
    """A loop over the elements of a tile, with its strides in the tensors and in scratch memory."""

    size: int
    data: int
    scratch: int


def _chunks(count: int, most: int, granule: int = 1) -> tuple[int, Array]:
    """Their one size, and where each begins. The last may overlap the one before it."""
    size = min(count, round_up(ceil_div(count, ceil_div(count, max(1, most))), granule))
    return size, np.arange(0, count, size).clip(max=count - size)


def _vectors(levels: list[_Level], lanes: int) -> tuple[Array, int]:
    """`levels` are given from the innermost out. Those that continue it make one row.
    Also returns the elements of each entry."""
    length, outer = 1, [level for level in levels if level.size > 1]
    while outer and outer[0].data == outer[0].scratch == length:
        length *= outer.pop(0).size
    quad = _QUAD_VECTORS * lanes
    step = (
        quad
        if round_up(length, quad) <= length * _MOST_OVERLAP and length >= quad
        else min(lanes, length)
    )
    outer.sort(key=lambda level: -level.data)
    in_row = np.arange(0, length, step).clip(max=length - step)
    data = outer_sum([*(np.arange(level.size) * level.data for level in outer), in_row])
    scratch = outer_sum([*(np.arange(level.size) * level.scratch for level in outer), in_row])
    count = len(data) if step == quad else round_up(len(data), _QUAD_VECTORS)
    return table(data=data, scratch=scratch)[np.arange(count).clip(max=len(data) - 1)], step


class _Lrn(MemoryBound[LrnProblem]):
    @cached_property
    def _layout(self) -> Layout:
        """The given one if it is abx, axb or has blocks of channels."""
        spec = self.spec(0)
        given, block = spec.layout(), spec.layout().block(1)
        # With a k of 0, the padding's zeros would give NaN, and pass it on to their neighbours.
        is_safe = self.problem.shape.k > 0 or given.padded_dims == given.dims
        tags = ["abx", *[f"aBx{block}b"] * (block > 1 and is_safe), "axb"]
        layouts = [spec.laid_out(tag) for tag in tags]
        return next((each for each in layouts if each.coincides_with(given)), layouts[-1])

    def _launch(self, program: Program, kernel: str, fields: Fields, **macros: str | int) -> str:
        problem, shape, layout = self.problem, self.problem.shape, self._layout
        is_quick = shape.beta == 0.75 and shape.k >= SMALLEST_NORMAL_F32
        unit = program.unit(
            f"lrn/{kernel}.c", data=c_type(problem.dtype), backward=int(not problem.is_forward),
            power="THREE_QUARTERS" if is_quick else "ANY_POWER", **macros,
        )  # fmt: skip
        inputs = (spec for spec in problem.tensors.values() if spec.is_read)
        own: dict[str, Any] = {s.name: in_order(program, s, layout).address for s in inputs}
        own |= {"k": shape.k, "gain": problem.gain, "beta": shape.beta, **fields}
        with written_as(program, self.spec(1), layout) as result:
            own["result"] = result.address
            program.launch(unit, f"lrn_{kernel}", f"lrn_{kernel}_args", own, len(own["cuts"]) - 1)
        return self.detail(problem.algorithm.lower())


class LrnRows(_Lrn):
    """For a window within planes of long rows, which it takes one after the other."""

    name = "lrn_rows"

    def why_not(self) -> str | None:
        if len(self.problem.window_dims) != 2:
            return "the window does not have two axes"
        layout, lanes = self._layout, self.target.isa.lanes
        if layout.strides[2] < _FEWEST_QUADS_IN_A_ROW * quad_of(self.target):
            return "the rows are too short"
        tile = math.prod(layout.dims[2:]) * lanes
        is_larger = layout.strides[2] > tile and not self.problem.is_forward
        return "a tile is smaller than the rows that it would keep" if is_larger else None

    def _strip_length(self, length: int, border: int) -> int:
        """Such that a window's rows stay in L1. Memory is faster for whole rows."""
        most = self.target.caches.l1 // (_ROWS_IN_USE * _FLOAT_BYTES)
        strips = round(length / most)
        is_narrow = border * _FEWEST_WINDOWS_IN_A_STRIP > most
        if strips < 2 or is_narrow or self.streams or not self.problem.is_forward:
            return length
        return round_up(ceil_div(length, strips), quad_of(self.target))

    def prepare(self, program: Program) -> str:
        problem, layout, target = self.problem, self._layout, self.target
        (height, width), (length, pixel) = layout.dims[2:], layout.strides[2:]
        down, across = (min(problem.reach, size - 1) for size in (height, width))
        border = round_up(across * pixel, target.isa.lanes)
        ring_rows = 1 << (2 * down).bit_length()
        ring_stride = round_up(length, target.isa.lanes)
        ring = 0 if problem.is_forward else 2 * ring_rows * ring_stride
        rows = layout.size // length
        # Each task fetches the rows around its strips, or normalizes them, again.
        strip = self._strip_length(length, border)
        is_free = problem.is_forward and strip == length
        most = rows if is_free else rows // (_ROWS_PER_REACH * down + 1)
        tasks = min(
            rows, task_count(layout.size, target), max(target.threads, evened(most, target.threads))
        )
        fields = {
            "line": program.per_thread("a row of sums", (length + 2 * border) * _FLOAT_BYTES, True),
            "ring": program.per_thread("the last rows", max(1, ring) * _FLOAT_BYTES),
            "cuts": even_cuts(rows, tasks),
            "height": height,
            "length": length,
            "strip_length": strip,
            "reach": down,
            "border": border,
            "ring_rows": ring_rows,
            "ring_stride": ring_stride,
            "across": {"reach": across, "stride": pixel},
            "fetches": problem.bytes > target.all_l2,
        }
        return self._launch(program, "rows", fields)


class Lrn(_Lrn):
    name = "lrn"

    @property
    def _tile_elements(self) -> int:
        return _TILE_ELEMENTS // (1 if self.problem.is_forward else 2)

    @property
    def _shifts_lanes(self) -> bool:
        """Where a block of channels is one vector and a whole line of cache, a shifted load would
        always straddle two lines. Going forward, the power hides that."""
        lanes, problem = self.target.isa.lanes, self.problem
        is_line = self._layout.block(1) == lanes == cpus.CACHE_LINE // _FLOAT_BYTES
        is_brief = problem.algorithm == "ACROSS" and 0 < problem.reach <= _MOST_SHIFTED
        return is_line and is_brief and not problem.is_forward

    def _tiles(self, layout: Layout) -> tuple[Array, list[_Level], list[_Axis]]:
        """Where each begins, their levels, and the axes of the window."""
        dims, block = self.problem.window_dims, layout.block(1)
        if block > 1 and 1 in dims and not self._shifts_lanes:
            return self._tiles_across_blocks(layout, block)
        sizes = [layout.padded_dims[dim] // layout.block(dim) for dim in dims]
        inner = layout.strides[dims[-1]] if dims else 1
        plane = math.prod(sizes)
        least = _SHORTEST_ROW if len(dims) == 1 else cpus.CACHE_LINE // _FLOAT_BYTES
        granule = quad_of(self.target) if len(dims) == 1 else self.target.isa.lanes
        width, columns = _chunks(inner, max(least, self._tile_elements // plane), granule)
        count, planes = _chunks(
            layout.size // (plane * inner), self._tile_elements // (plane * width)
        )
        levels, axes, data, scratch = [_Level(width, 1, 1)], list[_Axis](), inner, width
        for size in reversed(sizes):
            reach = 1 if self._shifts_lanes else min(self.problem.reach, size - 1)
            levels.append(_Level(size, data, scratch))
            axes.insert(0, (reach, scratch))
            data, scratch = data * size, scratch * (size + reach)
        levels.append(_Level(count, data, scratch))
        return outer_sum([planes * data, columns]), levels, axes or [(0, 0)]

    def _tiles_across_blocks(
        self, layout: Layout, block: int
    ) -> tuple[Array, list[_Level], list[_Axis]]:
        """In scratch memory, all channels of a pixel lie side by side."""
        images, channels, *spatial = layout.padded_dims
        reach = min(self.problem.reach, channels - 1)
        most = max(_SHORTEST_ROW // block, self._tile_elements // channels)
        count, pixels = _chunks(math.prod(spatial), most)
        levels = [
            _Level(block, 1, 1),
            _Level(channels // block, layout.strides[1], block),
            _Level(count, block, channels + round_up(reach, block)),
        ]
        starts = outer_sum([np.arange(images) * layout.strides[0], pixels * block])
        return starts, levels, [(reach, 1)]

    def prepare(self, program: Program) -> str:
        problem, layout, quad = self.problem, self._layout, quad_of(self.target)
        tiles, levels, axes = self._tiles(layout)
        vectors, step = _vectors(levels, program.isa.lanes)
        border = round_up(sum(reach * stride for reach, stride in axes), quad)
        vectors["scratch"] += border
        end = round_up(int(vectors["scratch"].max()) + max(step, program.isa.lanes), quad)
        forms = {quad: "WHOLE_QUADS", program.isa.lanes: "WHOLE_VECTORS"}
        arrays = len(axes) + 2 * (not problem.is_forward)
        tasks = min(len(tiles), task_count(layout.size, self.target))
        fields = {
            "scratch": program.per_thread("sums", arrays * (end + border) * _FLOAT_BYTES, True),
            "tiles": np.append(tiles, tiles[-1]),
            "cuts": even_cuts(len(tiles), tasks),
            "vectors": np.append(vectors, vectors[:1].repeat(_QUAD_VECTORS)),
            "vector_count": len(vectors),
            "lanes": step,
            "axes": [{"reach": reach, "stride": stride} for reach, stride in axes],
            "axis_count": len(axes),
            "array_length": end + border,
            "first": border,
            "end": end,
        }
        form, shifts = forms.get(step, "PART_VECTORS"), problem.reach * self._shifts_lanes
        return self._launch(program, "tiles", fields, form=form, shifts=shifts)


DRIVER = NativeDriver(LrnRows, Lrn)
