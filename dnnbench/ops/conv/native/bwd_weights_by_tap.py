"""bwd_weights_by_tap: the gradient on a matrix unit; see conv/bwd_weights_by_tap_api.h."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dnnbench.core.arrays import even_cuts
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus, microkernels, reorders
from dnnbench.native.gemm import Tile, gemm_panels, microkernel_fields
from dnnbench.native.implementation import Implementation, Knobs
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Fields, Place, Program
from dnnbench.ops.conv.native.gradient_sums import gradient_sums
from dnnbench.ops.conv.native.operands import exact_factors
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.window import ConvShape

_ITEM_BYTES, _BOX_RANK = 2, 4
_PARTS = (1, 2, 4, 8, 16, 32, 64)


class _Split(NamedTuple):
    """Of each tap's product: its slices of pixels, and a task's most rows and columns."""

    slices: int
    rows: int
    columns: int


class _Box(NamedTuple):
    """The pixels of a tap: how many along each axis, and the first one in src and in diff_dst."""

    sizes: tuple[int, ...]
    input: tuple[int, ...]
    output: tuple[int, ...]


def _boxes(shape: ConvShape) -> Iterator[_Box]:
    by_axis = ([axis.tap_slices(tap) for tap in range(axis.kernel)] for axis in shape.axes)
    for tap in itertools.product(*by_axis):
        outputs, inputs = zip(*tap, strict=True)
        sizes = (shape.mb, *(each.stop - each.start for each in outputs))
        yield _Box(sizes, *((0, *(each.start for each in side)) for side in (inputs, outputs)))


def _pixel_strides(place: Place) -> list[int]:
    return [stride * _ITEM_BYTES for stride in place.layout.strides[:1] + place.layout.strides[2:]]


def _has_whole_pixels(layout: Layout) -> bool:
    return not layout.blocks and layout.channel_block == layout.dims[1]


class BwdWeightsByTap(Implementation[ConvProblem]):
    """For the gradient in bf16 on a matrix unit, with enough channels."""

    name, switch = "bwd_weights_by_tap", "by_tap"

    @cached_property
    def _kernel(self) -> Microkernel:
        return microkernels.find(self.target.isa, exact_factors(self.problem))

    @property
    def _width(self) -> int:
        return 2 * self._kernel.lanes

    def why_impossible(self) -> str | None:
        is_possible = self._kernel.is_matrix_unit and not self.problem.shape.is_depthwise
        return None if is_possible else "it serves a matrix unit"

    def why_slower(self) -> str | None:
        shape = self.problem.shape
        by_vectors = shape.group_ic * ceil_div(shape.group_oc, self._kernel.lanes) * self._width / 2
        gains = self._step_cost(shape.group_ic, shape.group_oc) < by_vectors
        return None if gains else "with this few channels, packing would cost too much"

    def knobs(self) -> Knobs:
        return {} if self.why_impossible() else {"by_tap": (0, 1), "slices": _PARTS}

    def _step_cost(self, rows: int, columns: int) -> float:
        down, across = ceil_div(rows, self._width), ceil_div(columns, self._width)
        packing = down * cpus.TRANSPOSING_STEP_COST + across * cpus.PAIRING_STEP_COST
        return packing + down * across * self._width * 2 * self._kernel.slots

    def _cost(self, split: _Split) -> float:
        shape, threads, l2 = self.problem.shape, self.target.threads, self.target.caches.l2
        pixels = ceil_div(shape.mb * math.prod(shape.dst_dims[2:]), split.slices)
        blocks = ceil_div(shape.group_ic, split.rows) * ceil_div(shape.group_oc, split.columns)
        steps, sums = ceil_div(pixels, self._width), split.rows * split.columns * WORD_BYTES
        if sums > l2 // 4 and pixels > self._kc(split):
            return math.inf
        is_near = pixels * (shape.ic + shape.oc) * _ITEM_BYTES <= l2
        fetched = pixels * (split.rows + split.columns) * _ITEM_BYTES / cpus.CACHE_LINE
        task = steps * self._step_cost(split.rows, split.columns) + cpus.TASK_COST
        task += fetched * cpus.MEMORY_FETCH_COST / (blocks * shape.taps if is_near else 1)
        task += sums / cpus.CACHE_LINE * 2 * cpus.MERGE_COST * (split.slices > 1)
        tasks = shape.groups * shape.taps * blocks * split.slices
        lag = cpus.STRAGGLING * (threads > 1)
        return task * (ceil_div(tasks, threads) + lag) + cpus.STEP_COST * (split.slices > 1)

    def _kc(self, split: _Split) -> int:
        """Both packed blocks stay in L2."""
        fitting = self.target.caches.l2 // 2 // ((split.rows + split.columns) * _ITEM_BYTES)
        return round_up(min(fitting, cpus.MOST_PACKED_PIXELS), self._width)

    @cached_property
    def _split(self) -> _Split:
        shape, tuned = self.problem.shape, self.target.chosen("slices", 0)
        rows, columns = (
            dict.fromkeys(round_up(ceil_div(size, parts), self._width) for parts in (*_PARTS, size))
            for size in (shape.group_ic, shape.group_oc)
        )
        slices = [tuned] if tuned else [*_PARTS, self.target.threads]
        return min(map(_Split._make, itertools.product(slices, rows, columns)), key=self._cost)

    def _tasks(self, src: Place, diff_dst: Place, has_bias: bool) -> list[dict[str, Any]]:
        """Those of one slice are neighbours, and so find its pixels in their thread's cache."""
        shape, split, width = self.problem.shape, self._split, self._width
        boxes, origin = list(_boxes(shape)), (0,) * (1 + len(shape.axes))
        whole = (shape.mb, *shape.dst_dims[2:])
        # The bias is summed with a tap that has all pixels, or else with one that has no rows.
        if has_bias and not any(box.sizes == whole for box in boxes):
            boxes.append(_Box(whole, origin, origin))
        bias_tap = next(i for i, b in enumerate(boxes) if b.sizes == whole) if has_bias else None
        cuts = [even_cuts(math.prod(box.sizes), split.slices) for box in boxes]
        padded_columns, panel_rows = round_up(shape.group_oc, width), shape.taps * shape.group_ic
        tasks = []
        for part, group, column, tap, row in itertools.product(
            range(split.slices), range(shape.groups), range(0, shape.group_oc, split.columns),
            range(len(boxes)), range(0, shape.group_ic, split.rows),
        ):  # fmt: skip
            box, lane = boxes[tap], group * padded_columns + column
            input, output = group * shape.group_ic + row, group * shape.group_oc + column
            tasks.append({
                "box": [1] * (_BOX_RANK - len(box.sizes)) + list(box.sizes),
                "first_pixel": cuts[tap][part],
                "end_pixel": cuts[tap][part + 1],
                "src": np.dot(box.input, _pixel_strides(src)) + input * _ITEM_BYTES,
                "diff_dst": np.dot(box.output, _pixel_strides(diff_dst)) + output * _ITEM_BYTES,
                "rows": min(split.rows, shape.group_ic - row) * (tap < shape.taps),
                "columns": min(split.columns, shape.group_oc - column),
                "slice": part,
                "result": lane * panel_rows + (tap * shape.group_ic + row) * width,
                "bias": lane if tap == bias_tap and row == 0 else -1,
            })  # fmt: skip
        return [task for task in tasks if task["rows"] or task["bias"] >= 0]

    def _memory(self, program: Program, dtype: str) -> Fields:
        split, kc = self._split, self._kc(self._split)
        row_bytes, rows = kc * _ITEM_BYTES + cpus.CACHE_LINE, np.arange(split.rows)
        zeros = np.zeros(max(split.rows, split.columns), np.uint16)
        kept = math.prod(self.problem.shape.dst_dims) // self.problem.shape.oc > kc * split.slices
        return {
            "kc": kc,
            "zeros": program.constant("a row of zeros", zeros),
            "packed_src": program.per_thread("the packed source", split.rows * row_bytes),
            "packed_diff_dst": program.per_thread(
                "the packed gradient", split.columns * kc * _ITEM_BYTES
            ),
            "sums": program.per_thread(
                "the partial sums", split.rows * (split.columns if kept else 1) * WORD_BYTES
            ),
            "packed_rows": rows * row_bytes,
            "result_rows": rows * self._width * item_bytes(dtype),
        }

    def prepare(self, program: Program) -> str:
        problem, shape, split, width = self.problem, self.problem.shape, self._split, self._width
        src, diff_dst = (
            reorders.readable(program, problem.tensors[name], "axb", _has_whole_pixels)
            for name in problem.factors
        )
        tile, unused = Tile(self._kernel.heights[1], 2, width // 2), [0] * (3 - len(shape.axes))
        gives_bf16 = split.slices == 1 and problem.tensors["diff_wei"].dtype == "bf16"
        dtype, strides = "bf16" if gives_bf16 else "f32", [1, *(a.stride for a in shape.axes)]
        with gradient_sums(program, problem, width, split.slices, dtype=dtype) as sums:
            tasks = self._tasks(src, diff_dst, bool(sums["bias"]))
            panels = gemm_panels(1, width, tile)
            fields = {
                "src": src.address,
                "diff_dst": diff_dst.address,
                "src_steps": unused + np.multiply(strides, _pixel_strides(src)).tolist(),
                "diff_dst_steps": unused + _pixel_strides(diff_dst),
                "microkernel": microkernel_fields(program, self._kernel, panels, bare=False),
                "folded": {"gives_bf16": gives_bf16},
                "panel_elements": shape.taps * shape.group_ic * width,
                "tasks": tasks,
                **self._memory(program, dtype),
                **sums,
            }
            unit = program.unit("conv/bwd_weights_by_tap.c")
            program.launch(unit, self.name, f"{self.name}_args", fields, len(tasks))
        program.choice.plans.append(
            f"blocks of {split.rows} inputs by {split.columns} outputs "
            f"by {self._kc(split)} pixels, copies of the sums: {split.slices}"
        )
        return f"bf16:{tile}"
