"""Pooling, over windows or as a reduction."""

import math
from collections.abc import Sequence

import numpy as np

from dnnbench.core.arrays import outer_sum
from dnnbench.core.dtypes import TYPES, c_type
from dnnbench.core.layout import Layout
from dnnbench.native import cpus
from dnnbench.native.implementation import NativeDriver
from dnnbench.native.loops.axes import operand_layout
from dnnbench.native.loops.lines import add_reduction, reducible
from dnnbench.native.loops.map import Op, add_map
from dnnbench.native.loops.results import (
    MemoryBound,
    add_kernel,
    as_f32,
    in_order,
    of_one_type,
    typed_kernel,
    written_as,
)
from dnnbench.native.loops.taps import Taps
from dnnbench.native.loops.windows import (
    add_window,
    pixel_channels,
    window_cuts,
    windowed_tag,
)
from dnnbench.native.program import Place, Program
from dnnbench.ops.pool.spec import PoolProblem
from dnnbench.spec.window import Axis

_MOST_TAPS_IN_A_BYTE = 255


def _taps(axis: Axis, counts_padding: bool) -> Taps:
    firsts = np.arange(axis.output)[:, None] * axis.stride - axis.padding
    inputs = firsts + np.arange(axis.kernel) * (axis.dilation + 1)
    results, numbers = np.nonzero(is_inside := (inputs >= 0) & (inputs < axis.input))
    divisors = np.full(axis.output, axis.kernel) if counts_padding else is_inside.sum(1)
    return Taps(
        results,
        inputs[is_inside],
        1 / divisors[results],
        numbers,
        axis.output,
        axis.input,
        axis.kernel,
        advance=axis.stride,
    )


class GlobalPool(MemoryBound[PoolProblem]):
    """For a window that is the whole image."""

    name = "pool_global"

    def why_not(self) -> str | None:
        problem = self.problem
        if any(
            (a.output, a.kernel, a.padding, a.dilation) != (1, a.input, 0, 0)
            for a in problem.shape.axes
        ):
            return "the window is not the whole image"
        return "it records no maxima" if problem.records_maxima else None

    def prepare(self, program: Program) -> str:
        problem, reduced = self.problem, range(2, len(self.spec(0).dims))
        layout = reducible(self.spec(0 if problem.is_forward else 1), reduced)
        mean = [Op("linear", alpha=1 / problem.shape.taps)]
        if not problem.is_forward:
            # Divided first, each value takes one pass over its image.
            given = in_order(program, self.spec(0), layout)
            shares = program.temporary("each pixel's share", given.layout, "f32")
            add_map(program, given, mean, shares)
            with written_as(program, self.spec(1), layout, self.keeps_padding(layout)) as result:
                add_map(program, shares, (), result, self.streams)
            return self.detail(problem.algorithm)
        (src,) = of_one_type(program, [self.spec(0)], layout)
        with written_as(program, self.spec(1), operand_layout(layout, self.spec(1).dims)) as result:
            lowest = [Op("clip", alpha=TYPES[result.dtype].lowest, beta=math.inf)]
            kind, ops = ("max", lowest) if problem.algorithm == "max" else ("sum", mean)
            add_reduction(
                program, kind, src, reduced, ops + self.finishing(program, result), result
            )
        return self.detail(problem.algorithm)


class Pool(MemoryBound[PoolProblem]):
    name = "pool"

    @property
    def mostly_reads(self) -> bool:
        return self.problem.is_forward

    def _scatters(self, dy: Layout) -> bool:
        """Whether so few taps would match that zeros and then single values are faster. Tasks then
        take whole planes."""
        channels, axes = pixel_channels(dy), self.problem.shape.axes
        planes = dy.size // (channels * math.prod(dy.dims[2:]))
        is_sparse = math.prod(a.input / a.output for a in axes) >= cpus.FEWEST_SCATTERED_PIXELS
        is_even = planes % self.target.threads == 0 or planes >= 4 * self.target.threads
        return channels == 1 or (is_sparse and is_even)

    def _scatter(self, program: Program, dy: Place, chosen: Place, result: Place) -> None:
        axes, strides = self.problem.shape.axes, result.layout.strides[2:]
        along = list(zip(axes, strides, strict=True))
        channels = pixel_channels(dy.layout)
        size = math.prod(a.input for a in axes) * channels
        cuts = window_cuts(
            program, result.layout.size // size, size, result.layout.size, result.dtype != "f32"
        )
        fields = {
            "from": as_f32(program, "diff_dst", dy).address,
            "corners": outer_sum(
                [(np.arange(a.output) * a.stride - a.padding) * s for a, s in along]
                + [np.arange(channels)]
            ),
            "offsets": outer_sum([np.arange(a.kernel) * (a.dilation + 1) * s for a, s in along]),
            "cuts": cuts,
            "from_plane": math.prod(a.output for a in axes) * channels,
            "to_plane": size,
            "chosen": chosen.address,
        }
        kernel = typed_kernel(
            program,
            "loops/scatter",
            "window_scatter",
            "scatter_args",
            "f32",
            fields,
            chosen=c_type(chosen.dtype),
        )
        add_kernel(program, kernel, "f32", (), result, cuts * size)

    def _record(self, program: Program, axes: Sequence[Taps], tag: str) -> Place:
        """Going backward, this runs the forward pass once, outside the timed region."""
        problem = self.problem
        layout = Layout.from_tag(problem.shape.dst_dims, tag)
        dtype = "u8" if problem.shape.taps <= _MOST_TAPS_IN_A_BYTE else "s32"
        chosen = program.temporary("the maxima's taps", layout, dtype, zeroed=True)
        if not problem.is_forward:
            with program.run_at_once():
                (src,) = of_one_type(
                    program, [problem.tensors["src"]], problem.tensors["src"].laid_out(tag)
                )
                unused = program.temporary("the forward pass's dst", layout, "f32")
                add_window(program, "argmax", axes, src, (), unused, False, self._lowest, chosen)
        return chosen

    @property
    def _lowest(self) -> float:
        return TYPES[self.problem.types[1]].lowest

    def prepare(self, program: Program) -> str:
        problem, tag = self.problem, windowed_tag(self.spec(0))
        axes = [_taps(axis, problem.algorithm == "avg_p") for axis in problem.shape.axes]
        kind, chosen = "max" if problem.algorithm == "max" else "sum", None
        if problem.records_maxima:
            kind = "argmax" if problem.is_forward else "route"
            chosen = self._record(program, axes, tag)
        axes = axes if problem.is_forward else [axis.transposed() for axis in axes]
        (src,) = of_one_type(program, [self.spec(0)], self.spec(0).laid_out(tag))
        layout = self.spec(1).laid_out(tag)
        # The maximum of no taps is the lowest value.
        gives_zeros = kind in ("sum", "route") or all(axis.counts.all() for axis in axes)
        keeps_padding = gives_zeros and self.keeps_padding(layout)
        with written_as(program, self.spec(1), layout, keeps_padding) as result:
            if chosen and kind == "route" and self._scatters(src.layout):
                self._scatter(program, src, chosen, result)
                return self.detail("max:scatter")
            ops = self.finishing(program, result)
            form = add_window(
                program, kind, axes, src, ops, result, self.streams, self._lowest, chosen
            )
        return self.detail(f"{problem.algorithm}:{form}")


DRIVER = NativeDriver(GlobalPool, Pool)
