"""What the direct implementations share, forward and backward data."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, Tensors, even_cuts, ranges
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.epilogue import Finishing, build_epilogue, per_channel
from dnnbench.native.gemm import Feed, in_steps, pack_weights, packed_layout
from dnnbench.native.implementation import Implementation, Knobs
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Call, Fields, Place, Program
from dnnbench.native.reorder_plans import Matrix, plan_transpose
from dnnbench.native.reorders import reorder_call, writable
from dnnbench.ops.conv.native import operands, packing
from dnnbench.ops.conv.native.geometry import geometry_of
from dnnbench.ops.conv.native.grouping import join_weights, with_joined_groups
from dnnbench.ops.conv.native.layouts import layout_knobs, preferred_tags
from dnnbench.ops.conv.native.packing import Route, is_nchw
from dnnbench.ops.conv.native.plan import DirectPlan, FixedBlocks, PlanInput, Source
from dnnbench.ops.conv.spec import ConvProblem

PARTS = (1, 2, 4, 8, 16, 32)
_FULL_ENOUGH = 0.9


def transposing_blocks(problem: ConvProblem, target: Target) -> FixedBlocks | None:
    """Each task transposes its own block of an abx result, while that is in its cache. None if the
    result is not abx, if these blocks would leave threads idle, or if each would have to fetch the
    weights again, which costs more than it saves."""
    data, result = problem.tensors[problem.factors[0]], problem.tensors[problem.result]
    if result.is_any or not is_nchw(result.layout()):
        return None
    if math.prod(problem.shape.wei_dims) * item_bytes(problem.types[1]) > target.caches.l2 / 2:
        return None
    dims, pixel_bytes = result.dims, sum(s.dims[1] * item_bytes(s.dtype) for s in (data, result))
    plane = math.prod(dims[2:])
    units = ceil_div(plane, cpus.PIXEL_GRANULE)
    fitting = target.chosen("pixels", target.caches.l2 // 4 // pixel_bytes)
    wanted = ceil_div(8 * target.threads, dims[0]) if target.threads > 1 else 1
    count = min(units, max(ceil_div(plane, max(fitting, 1)), wanted))
    if plane < cpus.PIXEL_GRANULE or count * dims[0] < 4 * target.threads:
        return None
    cuts = np.minimum(even_cuts(units, count) * cpus.PIXEL_GRANULE, plane)
    starts = np.arange(dims[0])[:, None] * plane
    return FixedBlocks((starts + cuts[:-1]).ravel(), (starts + cuts[1:]).ravel())


def scratch_for_results(program: Program, dims: Dims, dtype: str, blocks: FixedBlocks) -> Place:
    """Room in each thread for the largest block."""
    layout = packed_layout(dims, dims[1], dtype)
    size = int((blocks.end - blocks.first).max()) * layout.strides[-1] * item_bytes(dtype)
    scratch = program.per_thread("a block of results", size)
    return Place(scratch["base"], layout, dtype, scratch["thread_stride"])


def _add_transposing_step(
    program: Program, spec: TensorSpec, blocks: FixedBlocks, local: Place, calls: list[Call]
) -> None:
    """Runs the calls, which write to `local`, and moves its values from and to the output."""
    dst, lanes, sizes = program.place(spec), program.isa.lanes, blocks.end - blocks.first
    whole, cuts = Matrix.of(dst.layout, spec.dtype), np.append(blocks.first, blocks.end[-1])
    within_block = ranges(np.zeros_like(sizes), sizes) * local.layout.strides[-1]
    scratch = Matrix(within_block, np.arange(spec.dims[1]), spec.dtype)
    if spec.role == "state":
        fetching = plan_transpose(whole, scratch, lanes, row_cuts=cuts)
        calls = [reorder_call(program, fetching, dst.buffer, local.buffer), *calls]
    storing = plan_transpose(scratch.transposed(), whole.transposed(), lanes, column_cuts=cuts)
    program.note_reorder(spec.name, local.layout, dst.layout)
    program.step([*calls, reorder_call(program, storing, local.buffer, dst.buffer)], len(sizes))


@dataclass(frozen=True)
class Stage:
    """A convolution as a kernel computes it, from a source in this layout. With a dw post-op there
    are two, and `names` gives the program's name for each tensor of the second."""

    conv: ConvProblem
    layout: Layout
    fixed_blocks: FixedBlocks | None = None
    names: Mapping[str, str] = field(default_factory=dict)


class DirectConv(Implementation[ConvProblem]):
    planner: Callable[[PlanInput, packing.Order], DirectPlan]

    def __init__(self, problem: ConvProblem, target: Target, stage: Stage | None = None) -> None:
        super().__init__(problem, target)
        if stage:
            self.stage = stage

    @cached_property
    @abstractmethod
    def kernel(self) -> Microkernel:
        """The types and sizes of its tiles."""

    @cached_property
    def route(self) -> Route:
        return packing.find_route(self.given, self.planner)

    @abstractmethod
    def call(self, program: Program, fields: Fields, source: Feed, dst: Place) -> Call:
        """Of its kernel, on these fields of conv_args and any of its own."""

    @cached_property
    def stage(self) -> Stage:
        conv = with_joined_groups(self.problem, self.target.isa.lanes)
        blocks = transposing_blocks(conv, self.target)
        tag = "axb" if blocks else preferred_tags(conv, self.target)[not conv.is_forward]
        return Stage(conv, conv.tensors[conv.factors[0]].layout(tag), blocks)

    @cached_property
    def given(self) -> PlanInput:
        conv = self.stage.conv
        source = Source(self.stage.layout, conv.tensors[conv.factors[0]].dtype)
        geometry = geometry_of(conv.shape, conv.is_forward)
        blocks = self.stage.fixed_blocks
        return PlanInput(geometry, source, self.kernel, self.target, blocks, self.may_overlap)

    @property
    def detail(self) -> str:
        return f"{self.given.source.dtype}:{self.route.plan.tile}"

    def knobs(self) -> Knobs:
        if self.why_impossible():
            return {}
        problem, knobs = self.problem, super().knobs() | layout_knobs(self.problem, self.target)
        if not problem.fusion:
            knobs |= {"pixels": (24, 48, 96, 192, 384, 768), "ranges": PARTS}
            knobs |= {"pixels_outermost": (0, 1), "tasks": (1, 4, 64)}
        if problem.shape.taps == 1 and problem.types[0] not in ("f32", "bin"):
            knobs["staged_by_task"] = (0, 1)
        return knobs

    def can_be_short(self, dst: Place, is_folded: bool) -> bool:
        return is_folded

    @property
    def gives_f32(self) -> bool:
        """Whether its tiles are built to turn integer sums into f32."""
        return False

    @property
    def may_overlap(self) -> bool:
        """Whether panels may share channels. A sum would be added to those twice. Threads with
        different panels would store them at once, but the same values."""
        result = self.stage.conv.tensors[self.stage.conv.result]
        return (result.is_any or not result.layout().blocks) and not result.is_read

    @property
    def source_ahead(self) -> int:
        """For tensors beyond L2. The hardware does not follow the several pixels of a tile."""
        room = self.target.all_l2
        is_far = self.problem.bytes > room and self.route.packed != "task"
        return cpus.SOURCE_AHEAD * self.target.chosen("fetch_source", is_far)

    def packed_weights(self, inputs: Tensors) -> Array:
        conv, kernel, reduction = self.stage.conv, self.kernel, self.route.plan.reduction
        if reduction.values is None:
            by_tap = operands.weight_steps(conv, inputs, kernel)
            order = reduction.taps * by_tap.shape[2] + reduction.words
            steps = by_tap.reshape(len(by_tap), -1, by_tap.shape[3]).take(order, axis=1)
        else:
            weights = operands.weights_by_output(conv, inputs).swapaxes(2, 3)
            by_tap = np.pad(weights.reshape(-1, math.prod(weights.shape[2:])), [(0, 0), (0, 1)])
            steps = in_steps(by_tap.take(reduction.values, axis=1), kernel)
        return pack_weights(
            self.route.plan.panels, steps.reshape(len(steps), -1), kernel.groups_together
        )

    def initial_sums(self, inputs: Tensors) -> Array:
        return operands.initial_sums(self.stage.conv, self.given.geometry, inputs, self.route.shift)

    def feed(self, program: Program, given: Place) -> Feed:
        return packing.feed(program, self.problem.factors[0], given, self.given, self.route)

    def calls(self, program: Program, source: Feed, dst: Place) -> list[Call]:
        """A `dst` that each thread has for itself holds one block at a time."""
        conv, names, plan = self.stage.conv, self.stage.names, self.route.plan
        specs = {n: replace(s, name=names.get(n, n)) for n, s in conv.tensors.items()}
        inputs = {n: program.inputs[s.name] for n, s in specs.items() if s.name in program.inputs}
        reads_bf16 = program.isa.dot_bf16 and self.route.source.dtype == "bf16"
        finishing = replace(
            Finishing.of(conv, inputs), operands=specs, can_give_bf16=reads_bf16,
            can_give_f32=self.gives_f32,
        )  # fmt: skip
        written, tiling = None, plan.tiling
        if dst.thread_stride and self.stage.fixed_blocks:
            within_block = tiling.order - self.stage.fixed_blocks.first[tiling.block_of_pixel]
            written = within_block * dst.layout.strides[-1] * item_bytes(dst.dtype)
        weights, initial = self.packed_weights(inputs), self.initial_sums(inputs)

        def panels(is_folded: bool) -> Array:
            masks = self.kernel.epilogue == "any"
            is_short = self.can_be_short(dst, is_folded)
            return plan.panels.table(weights, plan.panel_sources, dst, is_short, masks)

        self._explain(program)
        width = round_up(plan.tile.width, program.isa.lanes)
        task_sums = ceil_div(len(plan.panels), plan.split.ranges) * tiling.largest_block * width
        fields = {
            "src": source.buffer,
            "src_pixels": source.pixels,
            "sums": program.per_thread("the partial sums", task_sums * WORD_BYTES),
            "weights": program.constant("wei", weights, is_weights=True),
            "initial": per_channel(program, "the initial sums", initial, initial.dtype),
            "initial_stride": initial[0].nbytes if len(initial) > 1 else 0,
            "k_blocks": plan.reduction.k_blocks,
            "k_block_steps": plan.reduction.k_block_steps,
            "run_starts": plan.reduction.run_starts,
            "runs": plan.reduction.runs,
            "strips": tiling.strips,
            # The last task's prefetch looks one further.
            "tasks": np.append(plan.tasks, plan.tasks[-1:]),
            "panel_width": width,
            **build_epilogue(program, finishing, dst, tiling.order, panels, written),
            **plan.fields,
        }
        return [*source.calls, self.call(program, fields, source, dst)]

    def _explain(self, program: Program) -> None:
        plan = self.route.plan
        program.choice.plans.append(
            f"tiles of {plan.tile.rows} pixels by {plan.tile.width} channels, "
            f"blocks of up to {plan.tiling.largest_block} pixels, panels: {len(plan.panels)}, "
            f"reduction steps: {len(plan.reduction.taps)}, blocks of k: {plan.reduction.k_blocks}"
        )
        used = plan.panels.channels.sum() / (plan.panels.vectors.sum() * plan.tile.lanes)
        if used < _FULL_ENOUGH and not plan.fields:
            program.notes.append(f"The output channels fill only {used:.0%} of the vectors.")

    def add_step(self, program: Program, given: Place, dst: Place) -> None:
        calls = self.calls(program, self.feed(program, given), dst)
        program.step(calls, len(self.route.plan.tasks), self.route.plan.grain)

    def prepare(self, program: Program) -> str:
        conv, blocks = self.stage.conv, self.stage.fixed_blocks
        spec = conv.tensors[conv.result]
        if conv is not self.problem:
            join_weights(program, self.problem.shape, conv.shape)
        given = program.place(conv.tensors[conv.factors[0]], self.stage.layout)
        if blocks:
            local = scratch_for_results(program, spec.dims, spec.dtype, blocks)
            calls = self.calls(program, self.feed(program, given), local)
            _add_transposing_step(program, spec, blocks, local, calls)
        else:
            with writable(program, spec, preferred_tags(conv, self.target)[conv.is_forward]) as dst:
                self.add_step(program, given, dst)
        return self.detail
