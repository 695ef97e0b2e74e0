"""Direct convolution, forward and backward data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from dnnbench.backends.base import Run
from dnnbench.backends.native import units
from dnnbench.backends.native.conv import operands
from dnnbench.backends.native.epilogue import Finishing, build_epilogue, per_channel
from dnnbench.backends.native.program import Call, Fields, Place, Program
from dnnbench.backends.native.reorders import reorder_call, writable
from dnnbench.core.arrays import Array, Tensors, dim_offsets, table
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives.conv.direct import Source
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.reduction import WORD_BYTES
from dnnbench.primitives.conv.route import (
    FEW_CHANNELS,
    Route,
    find_route,
    is_planar,
    preferred_tags,
)
from dnnbench.primitives.conv.tiling import Bands
from dnnbench.primitives.reorder import Matrix, plan_copy, plan_reorder, plan_transpose
from dnnbench.toolchain.tree import Unit

_FULL_ENOUGH = 0.9


@dataclass(frozen=True)
class Feed:
    """Where the tiles find each pixel's source, and the calls that must come before theirs."""

    buffer: Fields
    pixels: Array
    calls: tuple[Call, ...] = ()


def load_family(program: Program, problem: ConvProblem) -> None:
    """Builds, all at once, what any shape and chain of these types can need."""
    isa, dtype = program.isa, problem.tensors[problem.factors[0]].dtype
    arithmetic, result = problem.gemm_arithmetic(isa), problem.tensors[problem.result]
    special = [
        units.lanewise(isa, arithmetic),
        units.sliding(isa, dtype),
        units.rolling(isa, dtype),
    ]
    if set(problem.types) == {"f32"} and not result.is_any:
        special.append(units.planar(isa))
    program.tree.load(
        units.gemm(isa, arithmetic),
        units.depthwise(isa, dtype),
        *filter(program.tree.has, special),
        units.epilogue(isa),
        units.reorder(isa),
        *[units.winograd(isa, dtype)] * (problem.is_float and problem.algorithm != "direct"),
    )


@dataclass(frozen=True)
class Pass:
    """One convolution of a program. `inputs` and `specs` go by this problem's own names."""

    program: Program
    problem: ConvProblem
    route: Route
    inputs: Tensors
    specs: Mapping[str, TensorSpec]

    @classmethod
    def reading(
        cls, program: Program, problem: ConvProblem, given: Place, bands: Bands | None = None
    ) -> "Pass":
        route = cls.find_route(program, problem, given, bands)
        return cls(program, problem, route, program.inputs, problem.tensors)

    @staticmethod
    def find_route(
        program: Program, problem: ConvProblem, given: Place, bands: Bands | None
    ) -> Route:
        source = Source(given.layout, given.dtype)
        return find_route(problem, source, program.target_for_its_kernels(), bands)

    @property
    def name(self) -> str:
        shape = self.problem.shape
        if shape.is_depthwise:
            name = "depthwise"
        elif shape.taps == 1:
            name = "conv1x1"
        else:
            name = "first" if self.route.geometry.input_dims[1] <= FEW_CHANNELS else "conv"
        return name if self.problem.is_forward else f"{name}_bwd_d"

    @property
    def detail(self) -> str:
        plan, dtype = self.route.plan, self.problem.tensors[self.problem.factors[0]].dtype
        return f"{dtype}:{plan.tile}{'_lanewise' if plan.lanewise else ''}"

    def kernel(self) -> tuple[Unit, str]:
        if self.route.plan.sliding and self.route.plan.sliding.rolls:
            return units.rolling(self.program.isa, self.route.source.dtype), "conv_rolling"
        if self.route.plan.sliding:
            return units.sliding(self.program.isa, self.route.source.dtype), "conv_sliding"
        if self.route.plan.lanewise:
            return units.lanewise(self.program.isa, self.route.arithmetic), "conv_lanewise"
        if self.problem.shape.is_depthwise:
            return units.depthwise(self.program.isa, self.route.source.dtype), "conv_depthwise"
        return units.gemm(self.program.isa, self.route.arithmetic), "conv_gemm"

    def can_be_short(self, dst: Place, is_folded: bool) -> bool:
        return is_folded

    def packed_weights(self) -> Array:
        return operands.packed_weights(self.problem, self.route, self.inputs)

    def initial_sums(self) -> Array:
        return operands.initial_sums(
            self.problem, self.route.geometry, self.inputs, self.route.shift
        )

    @property
    def _has_idle_channels(self) -> bool:
        """Those that fill a word meet zero weights, which would not make a NaN harmless."""
        return self.route.source.layout.dims[1] > self.route.geometry.input_dims[1]

    def feed(self, given: Place) -> Feed:
        """Adds the staging that the route asks for."""
        program, route = self.program, self.route
        geometry, source = route.geometry, route.source
        bases = geometry.pixel_bases(source.byte_strides)[route.plan.tiling.order]
        if route.staged == "no":
            return Feed(given.buffer, bases)
        if source.dtype != given.dtype:
            lack = f"{program.isa.name} has no exact multiply-add for {given.dtype}"
            program.notes.append(f"The source is converted to {source.dtype} first: {lack}.")
        by_group = dim_offsets(source.layout, 1).reshape(geometry.shape.groups, -1)
        columns = by_group[:, : geometry.inputs].ravel()
        if route.staged == "task":
            return self._feed_by_task(given, columns)
        ends = (
            Matrix.of(given.layout, given.dtype),
            Matrix(Matrix.of(source.layout, source.dtype).rows, columns, source.dtype),
        )
        if source.layout.blocks:
            # Only the type changes, so the tensor is copied in long lines.
            width = source.layout.strides[-1] * source.layout.dims[-1]
            lines = (np.arange(0, source.layout.size, width), np.arange(width))
            ends = (Matrix(*lines, given.dtype), Matrix(*lines, source.dtype))
        # The last word of a dense row may reach past the last pixel.
        size = source.layout.size * item_bytes(source.dtype) + WORD_BYTES
        if route.staged == "thread":
            staged = program.per_thread("the staged source", size, self._has_idle_channels)
            plan = plan_copy(*ends, np.tile((0, len(ends[0].rows)), (program.target.threads, 1)))
            add_step = program.step_in_each_thread
        else:
            staged = {"base": program.scratch("the staged source", size, self._has_idle_channels)}
            plan = plan_reorder(*ends, program.target)
            add_step = partial(program.step, tasks=plan.tasks)
        add_step([reorder_call(program, plan, given.buffer, staged, route.shift)])
        if (source.layout, source.dtype) == (given.layout, given.dtype):
            program.notes.append("The source is copied first: its last word reaches past its end.")
        elif given.layout.channel_block < min(FEW_CHANNELS, given.layout.dims[1]) or (
            source.dtype == given.dtype and source.layout.dims == given.layout.dims
        ):
            program.note_reorder(self.problem.factors[0], given.layout, source.layout)
        return Feed(staged, bases)

    def _feed_by_task(self, given: Place, columns: Array) -> Feed:
        route, source, tiling = self.route, self.route.source, self.route.plan.tiling
        within_block = np.arange(len(tiling.order)) - tiling.blocks[tiling.block_of_pixel, 2]
        rows = within_block * source.layout.strides[-1]
        size = tiling.largest_block * source.byte_strides[-1]
        buffer = self.program.per_thread("the staged source", size, self._has_idle_channels)
        pixels = route.geometry.pixel_bases(given.layout.strides)[tiling.order]
        blocks = tiling.blocks[route.plan.task_blocks]
        ends = (
            Matrix(pixels, dim_offsets(given.layout, 1), given.dtype),
            Matrix(rows, columns, source.dtype),
        )
        if is_planar(given.layout):
            cuts = np.append(blocks[:, 2], len(pixels))
            plan = plan_transpose(*ends, self.program.isa.lanes, row_cuts=cuts)
            self.program.note_reorder(self.problem.factors[0], given.layout, source.layout)
        else:
            plan = plan_copy(*ends, table(blocks[:, 2], blocks[:, 2] + blocks[:, 3]))
        call = reorder_call(self.program, plan, given.buffer, buffer, route.shift)
        return Feed(buffer, rows * item_bytes(source.dtype), (call,))

    def calls(self, source: Feed, dst: Place, dst_pixels: Array | None = None) -> list[Call]:
        program, problem, plan = self.program, self.problem, self.route.plan
        is_current = program.tree.declares("SHORT_EPILOGUE_TAKES_TAILS")
        reads_bf16 = program.isa.dot_bf16 and self.route.source.dtype == "bf16"
        finishing = Finishing(
            problem.attributes.post_ops, self.specs, can_give_bf16=reads_bf16 and is_current
        )
        if not problem.is_float:
            finishing = finishing.of_integers(self.inputs, dst.layout.dims[1])
        epilogue = build_epilogue(program, finishing, dst, plan.tiling.order, dst_pixels)
        panels = plan.panels.table(
            plan.weight_rows * program.isa.vector_bytes,
            plan.panel_sources,
            dst.layout,
            item_bytes(dst.dtype),
            self.can_be_short(dst, epilogue.is_short),
            masks=program.isa.has_masks
            and self.kernel()[1] in ("conv_gemm", "conv_lanewise")
            and is_current,
        )
        tables = {
            "src_pixels": source.pixels,
            "run_starts": plan.reduction.run_starts,
            "chunk_steps": plan.reduction.chunk_steps,
            "runs": plan.reduction.runs,
            "strips": plan.tiling.strips,
            "panels": panels,
            "tasks": plan.tasks,
        }
        self._explain(epilogue.is_short)
        initial = self.initial_sums()
        fields = {
            "src": source.buffer,
            "sums": program.per_thread("the partial sums", plan.sum_bytes),
            "weights": program.constant("wei", self.packed_weights(), is_weights=True),
            "initial": per_channel(program, "the initial sums", initial, initial.dtype),
            "initial_stride": initial.nbytes // len(initial) if len(initial) > 1 else 0,
            "chunks": plan.reduction.chunks,
            "panel_width": plan.tile.width,
            "epilogue": epilogue.fields,
            **program.tables(tables),
        }
        if plan.sliding:
            fields["windows"] = program.table(plan.sliding.windows)
            fields["column_bytes"] = self.route.source.byte_strides[-1]
            if len(initial) > 1:
                rows = self.route.geometry.classes_of(plan.tiling.order) * initial[0].nbytes
                fields["initial_rows"] = program.table(rows)
        hints = self._prefetching(source, dst)
        if plan.lanewise:
            hints = {"turns": plan.lanewise.turns, "rounds": plan.lanewise.rounds}
        return [*source.calls, program.call(*self.kernel(), "conv_args", fields, **hints)]

    def _prefetching(self, source: Feed, dst: Place) -> Fields:
        """Where the weights stay in cache and the data do not, the tiles fetch the data ahead."""
        target, plan, read = self.program.target, self.route.plan, self.route.source
        room = target.caches.l2 * target.threads
        written = dst.layout.size * item_bytes(dst.dtype) * (not dst.thread_stride)
        fields = {"prefetches_results": target.chosen("fetch_results", written > room)}
        is_large = read.layout.size * item_bytes(read.dtype) > room
        is_in_order = self.route.staged != "task" and not read.layout.blocks
        if is_in_order and target.chosen("fetch_source", is_large and plan.weights_stay):
            reach = int(plan.reduction.runs[:, 0].max(initial=0))
            fields["next_sources"] = self.program.table(plan.next_sources(source.pixels + reach))
        return fields

    def _explain(self, is_folded: bool) -> None:
        program, plan = self.program, self.route.plan
        program.plans.append(
            f"tiles of {plan.tile.rows} pixels by {plan.tile.width} channels, "
            f"blocks of up to {plan.tiling.largest_block} pixels, panels: {len(plan.panels)}, "
            f"reduction steps: {len(plan.reduction.taps)}, chunks of them: {plan.reduction.chunks}"
        )
        used = plan.panels.channels.sum() / (plan.panels.vectors.sum() * plan.tile.lanes)
        if used < _FULL_ENOUGH and not plan.lanewise:
            program.notes.append(f"The output channels fill only {used:.0%} of the vectors.")
        if not is_folded:
            program.notes.append(
                "The results take a second pass: only scales, sum and a clamp stay in registers, "
                "into f32, into bf16 where the ISA has it, or from integers into 8 bits."
            )

    def add_step(self, given: Place, dst: Place) -> None:
        plan = self.route.plan
        self.program.step(self.calls(self.feed(given), dst), plan.task_count, plan.grain)


def prepare_direct(problem: ConvProblem, program: Program) -> Run:
    read, written = preferred_tags(problem, program.target)[:: 1 if problem.is_forward else -1]
    given = program.place(problem.tensors[problem.factors[0]], read)
    each = Pass.reading(program, problem, given)
    with writable(program, problem.tensors[problem.result], written) as dst:
        each.add_step(given, dst)
    return program.run(problem, each.name, each.detail)
