"""Brings the source into the type and layout that the tiles read, if it does not have them.

Each task converts its own part for a 1x1 filter, and otherwise one step converts it all. If
every thread reads all of a small source, each makes its own copy, since lines that another core
has just written are slow to fetch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from dnnbench.core.arrays import dim_offsets
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native import cpus
from dnnbench.native.gemm import Feed, packed_layout, sign_shift
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Place, Program
from dnnbench.native.reorder_plans import Matrix, plan_by_task, plan_copy, plan_reorder
from dnnbench.native.reorders import add_reorder_step, has_adjacent_channels, lies_as, reorder_call
from dnnbench.ops.conv.native.geometry import Geometry
from dnnbench.ops.conv.native.plan import DirectPlan, PlanInput, Source, ends_in_tails

Order = Literal["any", "by task", "as packed"]
"""What packing asks of the tasks: that each has all panels, or that they follow its blocks, so that
each thread reads what it wrote."""
_NAME = "the packed source"


@dataclass(frozen=True)
class Route:
    """The source is read as it is, or `packed` first: once for all, or by each thread or task.
    `shift` is added to each integer on the way, to give it the sign that the tile wants."""

    source: Source
    packed: Literal["no", "whole", "thread", "task"]
    plan: DirectPlan
    shift: int = 0


def is_nchw(layout: Layout) -> bool:
    """Whether it is abx, where that differs from axb."""
    return lies_as(layout, "abx") and layout.channel_block == 1 and layout.dims[1] > 1


def groups_are_alike(layout: Layout, groups: int) -> bool:
    """Whether each group's channels lie in the same pattern, counted from its first."""
    by_group = dim_offsets(layout, 1).reshape(groups, -1)
    return bool(np.ptp(by_group - by_group[:, :1], axis=0).max() == 0)


def _is_readable(layout: Layout, geometry: Geometry, kr: int) -> bool:
    """Whether every group is made of whole steps in the same pattern, in runs worth having."""
    block, channels = layout.channel_block, layout.dims[1]
    if block == 0 or geometry.inputs % kr or block % kr or block < cpus.FEW_CHANNELS < channels:
        return False
    return groups_are_alike(layout, geometry.shape.groups)


def _stays_dense(geometry: Geometry, kernel: Microkernel) -> bool:
    """Whether channels that do not fill steps should stay as they are. That takes tails, or else
    integers, where a value past a run's end times a zero is zero."""
    shape, inputs = geometry.shape, geometry.inputs
    takes_vectors = kernel.a_bytes > kernel.b_bytes == WORD_BYTES  # As conv_dot does.
    if inputs % kernel.kr == 0 or takes_vectors or not geometry.uses.any():
        return False
    is_by_tap = geometry.has_lone_pixels and len(geometry.uses) > 1
    if is_by_tap and inputs > cpus.MOST_LONE_RAGGED_CHANNELS:
        return False
    if ends_in_tails(geometry, kernel):
        return inputs < cpus.MOST_RAGGED_CHANNELS or inputs * shape.taps <= cpus.MOST_RAGGED_TERMS
    return kernel.a_type not in FLOATS and shape.groups == 1 and inputs < cpus.MOST_RAGGED_CHANNELS


def readable_source(given: PlanInput) -> tuple[Source, bool]:
    """The source as the tiles read it, and whether that has the given one's layout."""
    geometry, kernel, layout = given.geometry, given.kernel, given.source.layout
    groups, dtype = geometry.shape.groups, kernel.a_type
    may_stay = dtype == given.source.dtype or (groups > 1 and layout.blocks)
    if may_stay and _is_readable(layout, geometry, kernel.kr):
        return Source(layout, dtype), True
    is_dense = _stays_dense(geometry, kernel)
    is_given = dtype == given.source.dtype and lies_as(layout, "axb") and not layout.blocks
    if is_dense and is_given and ends_in_tails(geometry, kernel):
        return given.source, True
    inputs = geometry.inputs if is_dense else round_up(geometry.inputs, kernel.kr)
    return Source(packed_layout(layout.dims, groups * inputs, dtype), dtype), False


@lru_cache(maxsize=128)
def find_route(given: PlanInput, planner: Callable[[PlanInput, Order], DirectPlan]) -> Route:
    geometry, layout, target = given.geometry, given.source.layout, given.target
    source, keeps_layout = readable_source(given)
    plan_in = partial(planner, replace(given, source=source))
    if keeps_layout and source == given.source:
        return Route(source, "no", plan_in("any"))
    shift = sign_shift(given.source.dtype, source.dtype)
    if keeps_layout:
        return Route(source, "whole", plan_in("as packed"), shift)
    is_pointwise = geometry.shape.taps == 1 and bool(geometry.uses.all())
    is_transposable = is_nchw(layout) and geometry.input_dims[2:] == geometry.output_dims[2:]
    if is_pointwise and (is_transposable or has_adjacent_channels(layout)):
        plan = plan_in("by task")
        passes = plan.split.ranges
        if passes == 1 or (not is_transposable and target.chosen("staged_by_task", passes <= 2)):
            return Route(source, "task", plan, shift)
    plan = plan_in("any")
    # Lines that another core has just written are slower to fetch than to make again.
    is_private = (
        not plan.split.blocks_outermost
        and layout.channel_block >= cpus.FEW_CHANNELS
        and source.bytes <= target.caches.l2
    )
    return Route(source, "thread" if is_private else "whole", plan, shift)


def feed(program: Program, name: str, given: Place, inputs: PlanInput, route: Route) -> Feed:
    """Adds the packing that the route asks for."""
    geometry, source, plan = inputs.geometry, route.source, route.plan
    bases = geometry.pixel_bases(source.byte_strides)[plan.tiling.order]
    if route.packed == "no":
        return Feed(given.buffer, bases)
    if source.dtype != given.dtype:
        lack = f"{program.isa.name} has no exact multiply-add for {given.dtype}"
        program.notes.append(f"The source is converted to {source.dtype} first: {lack}.")
    if source == inputs.source:
        program.notes.append("The source is copied first: its last step reaches past its end.")
    elif not has_adjacent_channels(given.layout) or (
        route.packed != "task"
        and (source.dtype, source.layout.dims) == (given.dtype, given.layout.dims)
    ):
        program.note_reorder(name, given.layout, source.layout)
    by_group = dim_offsets(source.layout, 1).reshape(geometry.shape.groups, -1)
    columns = by_group[:, : geometry.inputs].ravel()
    # Channels that only fill a step meet zero weights, which would not make a NaN harmless.
    is_padded = len(columns) < by_group.size
    if route.packed == "task":
        tiling, firsts = plan.tiling, plan.tasks["first_pixel"]
        places = np.arange(len(bases)) - tiling.blocks["first_pixel"][tiling.block_of_pixel]
        pixels = geometry.pixel_bases(given.layout.strides)[tiling.order]
        read = Matrix(pixels, dim_offsets(given.layout, 1), given.dtype)
        written = Matrix(places * source.layout.strides[-1], columns, source.dtype)
        counts, transposes = plan.tasks["pixels"], is_nchw(given.layout)
        copy = plan_by_task(read, written, firsts, counts, program.isa.lanes, transposes)
        size = tiling.largest_block * source.byte_strides[-1] + inputs.kernel.a_bytes
        own = program.per_thread(_NAME, size, is_padded)
        call = reorder_call(program, copy, given.buffer, own, route.shift)
        return Feed(own, places * source.byte_strides[-1], (call,))

    read = Matrix.of(given.layout, given.dtype)
    written = Matrix(Matrix.of(source.layout, source.dtype).rows, columns, source.dtype)
    if source.layout.blocks:
        # Only the type changes, so the tensor is copied in long lines.
        width = source.layout.strides[-1] * source.layout.dims[-1]
        lines = (np.arange(0, source.layout.size, width), np.arange(width))
        read, written = Matrix(*lines, given.dtype), Matrix(*lines, source.dtype)
    # The last step of a dense row may reach past the last pixel.
    size = source.bytes + inputs.kernel.a_bytes
    if route.packed == "thread":
        own = program.per_thread(_NAME, size, is_padded)
        firsts = np.zeros(program.target.threads, int)
        copy = plan_copy(read, written, (firsts, firsts + len(read.rows)))
        program.step_in_each_thread([reorder_call(program, copy, given.buffer, own, route.shift)])
        return Feed(own, bases)
    shared = {"base": program.scratch(_NAME, size, is_padded)}
    copy = plan_reorder(read, written, program.target)
    add_reorder_step(program, copy, given.buffer, shared, route.shift)
    return Feed(shared, bases)
