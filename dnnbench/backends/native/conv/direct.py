"""Direct convolution, forward and backward data."""

from dataclasses import dataclass

import numpy as np

from dnnbench.backends.base import Run
from dnnbench.backends.native import units
from dnnbench.backends.native.conv.operands import initial_sums, packed_weights, weights_by_output
from dnnbench.backends.native.epilogue import Finishing, build_epilogue, per_channel
from dnnbench.backends.native.program import Call, Fields, Place, Program
from dnnbench.backends.native.reorders import reorder_call, writable
from dnnbench.core.arrays import Array, Tensors, dim_offsets
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.tensor import TensorSpec
from dnnbench.primitives.conv.direct import Source
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.route import FEW_CHANNELS, Route, find_route, preferred_tag
from dnnbench.primitives.reorder import Matrix, plan_copy, plan_reorder


@dataclass(frozen=True)
class Feed:
    """Where the tiles find each pixel's source, and the calls that must come before theirs."""

    buffer: Fields
    pixels: Array
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class Pass:
    """One convolution, with its inputs and post-op operands under its own names."""

    problem: ConvProblem
    route: Route
    inputs: Tensors
    operands: dict[str, TensorSpec]

    @property
    def finishing(self) -> Finishing:
        return finishing_of(self.problem, self.inputs, self.operands)

    @property
    def kernel(self) -> str:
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
        return f"{self.problem.tensors[self.problem.factors[0]].dtype}:{self.route.plan.tile}"


def finishing_of(problem: ConvProblem, inputs: Tensors, operands: dict[str, TensorSpec]) -> Finishing:
    chain = problem.attributes.post_ops
    if problem.is_float:
        return Finishing(chain, operands)
    return Finishing.of_integers(chain, operands, inputs, problem.tensors[problem.result].dims[1])


def load_family(program: Program, problem: ConvProblem) -> None:
    """Builds, all at once, what any shape and chain of these types can need."""
    isa, dtype = program.isa, problem.tensors[problem.factors[0]].dtype
    program.tree.load(
        units.gemm(isa, problem.gemm_arithmetic(isa)),
        units.depthwise(isa, dtype),
        units.epilogue(isa),
        units.reorder(isa),
        *[units.winograd(isa)] * (problem.is_float and problem.algorithm != "direct"),
    )


def feed(program: Program, route: Route, given: Place) -> Feed:
    """Adds the staging that the route asks for."""
    geometry, source, tiling = route.geometry, route.source, route.plan.tiling
    bases = geometry.pixel_bases(source.byte_strides)[tiling.order]
    if route.staged == "no":
        return Feed(given.buffer, bases)
    groups = geometry.shape.groups
    columns = dim_offsets(source.layout, 1).reshape(groups, -1)[:, : geometry.inputs].ravel()
    original = Matrix.of(given.layout, given.dtype)
    if route.staged == "whole":
        staged = program.temporary("the staged source", source.layout, source.dtype)
        copy = Matrix(Matrix.of(source.layout, source.dtype).rows, columns, source.dtype)
        plan = plan_reorder(original, copy, program.target)
        call = reorder_call(program, plan, given.buffer, staged.buffer, route.shift)
        program.step([call], plan.tasks)
        if source.dtype == given.dtype and source.layout.dims == given.layout.dims:
            program.extras.append("reorder")
        return Feed(staged.buffer, bases)
    row = source.layout.strides[-1]
    rows = (np.arange(len(bases)) - tiling.blocks[tiling.block_of_pixel, 2]) * row
    buffer = program.per_thread("the staged source", tiling.largest_block * source.byte_strides[-1])
    pixels = geometry.pixel_bases(given.layout.strides)[tiling.order]
    blocks = tiling.blocks[route.plan.task_blocks]
    plan = plan_copy(
        Matrix(pixels, original.columns, given.dtype),
        Matrix(rows, columns, source.dtype),
        np.stack([blocks[:, 2], blocks[:, 2] + blocks[:, 3]], axis=1),
    )
    call = reorder_call(program, plan, given.buffer, buffer, route.shift)
    return Feed(buffer, rows * item_bytes(source.dtype), (call,))


def pass_calls(
    program: Program, each: Pass, source: Feed, dst: Place, dst_pixels: Array | None = None
) -> list[Call]:
    route, plan, isa = each.route, each.route.plan, program.isa
    panels, reduction, item = plan.panels, plan.reduction, item_bytes(dst.dtype)
    epilogue = build_epilogue(program, each.finishing, dst, plan.tiling.order, dst_pixels)
    weights = weights_by_output(each.problem, each.inputs)
    initial = initial_sums(each.problem, route, weights, each.inputs)
    steps = len(reduction.taps)
    panel_table = panels.table(steps, plan.panel_sources, dst.layout, item, epilogue.is_short)
    tables = {
        "src_pixels": source.pixels,
        "run_starts": reduction.run_starts,
        "chunk_steps": reduction.chunk_steps,
        "runs": reduction.runs,
        "strips": plan.tiling.strips,
        "panels": panel_table,
        "tasks": plan.tasks,
    }
    fields = {
        "src": source.buffer,
        "sums": program.per_thread("the partial sums", plan.sum_bytes),
        "weights": program.constant("wei", packed_weights(route, weights), is_weights=True),
        "initial": per_channel(program, "the initial sums", initial, initial.dtype),
        "initial_stride": initial.strides[0] if len(initial) > 1 else 0,
        "chunks": reduction.chunks,
        "panel_width": plan.tile.width,
        "epilogue": epilogue.fields,
        **program.tables(tables),
    }
    if each.problem.shape.is_depthwise:
        unit, kernel = units.depthwise(isa, route.source.dtype), "conv_depthwise"
    else:
        unit, kernel = units.gemm(isa, route.arithmetic), "conv_gemm"
    return [*source.calls, program.call(unit, kernel, "conv_args", fields)]


def place_input(program: Program, problem: ConvProblem, name: str) -> Place:
    return program.place(problem.tensors[name], preferred_tag(problem, name, program.target))


def prepare_direct(problem: ConvProblem, program: Program) -> Run:
    given = place_input(program, problem, problem.factors[0])
    route = find_route(problem, Source(given.layout, given.dtype), program.target)
    each = Pass(problem, route, program.inputs, dict(problem.tensors))
    tag = preferred_tag(problem, problem.result, program.target)
    with writable(program, problem.tensors[problem.result], tag) as dst:
        calls = pass_calls(program, each, feed(program, route, given), dst)
        program.step(calls, route.plan.task_count, route.plan.grain)
    return program.run(problem, each.kernel, each.detail)
