"""conv_nchw and dwconv_nchw: from abx to abx with no reorder; see kernels_c/conv/nchw_api.h."""

import math
from collections.abc import Set

import numpy as np

from dnnbench.core.arrays import Array, Tensors, even_cuts, numpy_type, outer_sum, table
from dnnbench.core.dtypes import c_type, item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.epilogue import folded_floats, per_channel
from dnnbench.native.gemm import Tile, packed_layout
from dnnbench.native.implementation import Implementation, Knobs
from dnnbench.native.loops.streaming import task_count
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Fields, Program
from dnnbench.native.reorders import lies_as
from dnnbench.ops.conv.native.geometry import geometry_of
from dnnbench.ops.conv.native.operands import exact_factors, weights_by_output, widening_unit
from dnnbench.ops.conv.native.packing import is_nchw
from dnnbench.ops.conv.native.padding import why_not_padded
from dnnbench.ops.conv.native.plan import Source
from dnnbench.ops.conv.spec import ConvProblem

# As in nchw_api.h.
_MOST_STREAMED_OUTPUTS, _MOST_SPREAD_INPUTS = 2, 3
_WIDENED_TYPES = frozenset({"f32", "bf16"})


def has_planes(*specs: TensorSpec) -> bool:
    """Whether all lie as abx, and for one at least that differs from axb."""
    layouts = [spec.layout("axb") for spec in specs]
    return all(lies_as(each, "abx") for each in layouts) and any(map(is_nchw, layouts))


def _end_types(problem: ConvProblem) -> tuple[str, str]:
    return problem.tensors[problem.factors[0]].dtype, problem.tensors[problem.result].dtype


def float_ending(problem: ConvProblem, types: Set[str] = frozenset({"f32"})) -> Fields | None:
    """The short epilogue, if the problem has one, and only these types."""
    if not set(problem.types) <= types or problem.attributes.scales:
        return None
    return folded_floats(problem.attributes.post_ops, _end_types(problem)[1], can_give_bf16=True)


def _sizes(problem: ConvProblem) -> tuple[int, int, int]:
    """The length of the reduction, a group's outputs, and the pixels of one of their planes."""
    _, outputs, *spatial = problem.tensors[problem.result].dims
    channels = problem.tensors[problem.factors[0]].dims[1]
    groups = problem.shape.groups
    return channels // groups * problem.shape.taps, outputs // groups, math.prod(spatial)


def _streams(problem: ConvProblem, target: Target) -> bool:
    inputs, outputs, plane = _sizes(problem)
    is_long = plane >= cpus.NCHW_FEWEST_STREAMED_PIXELS
    would_pack = _end_types(problem)[0] != "f32"
    is_profitable = would_pack or (is_long and inputs * plane * WORD_BYTES > target.caches.l1)
    return problem.shape.is_pointwise and outputs <= _MOST_STREAMED_OUTPUTS and is_profitable


def _spreads(problem: ConvProblem, target: Target) -> bool:
    inputs, outputs, plane = _sizes(problem)
    is_possible = plane >= target.isa.lanes and not problem.tensors[problem.result].is_read
    return (
        is_possible and problem.shape.is_pointwise and inputs <= min(_MOST_SPREAD_INPUTS, outputs)
    )


def _gathering(problem: ConvProblem) -> dict[str, Array]:
    shape, geometry = problem.shape, geometry_of(problem.shape, True)
    source = problem.tensors[problem.factors[0]]
    strides = Source(source.layout("axb"), source.dtype).byte_strides
    inputs = outer_sum([np.arange(shape.ic) * strides[1], geometry.tap_offsets(strides)])
    return {"pixel_offsets": geometry.pixel_bases(strides), "input_offsets": inputs}


def _splits_outputs(problem: ConvProblem, tile: Tile, panels: int, target: Target) -> bool:
    """Whether each thread writes whole planes, and so packs all pixels. Threads that divide a
    plane fetch each other's lines of it."""
    images, (inputs, outputs, plane) = problem.shape.mb * problem.shape.groups, _sizes(problem)
    enough = cpus.NCHW_PANELS_THAT_BALANCE * target.threads
    if images * panels < enough and images * panels % target.threads:
        return True
    packing = images * inputs * plane / tile.lanes * cpus.PACK_COST
    sharing = outputs * cpus.SHARED_ROW_COST[target.family] * (images % target.threads > 0)
    return problem.shape.is_pointwise and outputs >= enough * tile.rows and sharing > packing


def _tasks(problem: ConvProblem, tile: Tile, target: Target) -> Array:
    """A task's packed pixels stay in the second-level cache, and all outputs pass over them.
    Groups count as images."""
    groups, (inputs, outputs, plane) = problem.shape.groups, _sizes(problem)
    images = problem.shape.mb * groups
    fitting = min(target.caches.l2 // 4 // (inputs * WORD_BYTES), cpus.NCHW_MOST_PIXELS)
    streams = _streams(problem, target)
    fitting = target.caches.l1 // 2 // (outputs * WORD_BYTES) if streams else fitting
    # The last block also takes what is left over.
    panels = max(1, round(plane / tile.width))
    threads = target.threads
    work = images * plane * (inputs * outputs + (inputs + outputs) * cpus.PACK_COST) // tile.lanes
    each = min(cpus.NCHW_TASKS_PER_THREAD, ceil_div(work, threads * cpus.LEAST_WORK_PER_CLAIM))
    tasks = threads * target.chosen("tasks", each)
    wanted = ceil_div(tasks, images) if threads > 1 and not streams else 1
    blocks = ceil_div(plane, max(target.chosen("pixels", fitting), tile.width))
    blocks = max(blocks, wanted)
    blocks = min(panels, blocks if streams and not images % threads else round_up(blocks, threads))
    # Each range of outputs packs the pixels again.
    ranges = min(ceil_div(outputs, 8 * tile.rows), ceil_div(threads, images * blocks))
    if splits_outputs := _splits_outputs(problem, tile, panels, target):
        blocks = min(panels, ceil_div(plane, max(fitting, tile.width)))
        ranges = min(ceil_div(outputs, tile.rows), threads)
    if _spreads(problem, target):
        blocks = min(panels, ceil_div(inputs * plane * WORD_BYTES, target.caches.l1 // 2))
        parts = task_count(images * outputs * plane, target)
        ranges = min(ceil_div(outputs, tile.rows), ceil_div(parts, images))
        splits_outputs = images % threads > 0
    pixels = np.append(even_cuts(panels, blocks)[:-1] * tile.width, plane)[:, None]
    channels = np.minimum(even_cuts(ceil_div(outputs, tile.rows), ranges) * tile.rows, outputs)
    image = np.arange(images)[:, None, None] * plane
    first = np.arange(images)[:, None, None] % groups * outputs
    from_item, to_item = map(item_bytes, _end_types(problem))
    src, dst = (image * count + pixels[:-1] for count in (inputs, outputs))
    rows = table(
        src=src * from_item if problem.shape.is_pointwise else image + pixels[:-1],
        dst=(dst - first * plane) * to_item, pixels=np.diff(pixels, axis=0),
        first_output=first + channels[:-1], end_output=first + channels[1:],
    )  # fmt: skip
    # The blocks are then uneven, so each thread's share is one range of outputs in all of them.
    return rows.reshape(-1, ranges).T.ravel() if splits_outputs else rows


class ConvNchw(Implementation[ConvProblem]):
    """For floats into abx: 1x1, or unpadded with few inputs. Vectors run along the pixels."""

    name = "conv_nchw"

    def why_not(self) -> str | None:
        problem, shape, lanes = self.problem, self.problem.shape, self.target.isa.lanes
        source, result = problem.tensors[problem.factors[0]], problem.tensors[problem.result]
        if not has_planes(result) and not (shape.is_pointwise and has_planes(source, result)):
            return f"{result.name} is not abx"
        if float_ending(problem, _WIDENED_TYPES) is None:
            return "it takes only f32 and bf16, with no post-ops but sum and a clamp"
        inputs, outputs, plane = _sizes(problem)
        transposing = (inputs + outputs) * cpus.NCHW_TRANSPOSE_COST / (inputs * outputs)
        is_filled = plane * (1 + transposing) >= cpus.NCHW_LEAST_FILLED * round_up(plane, lanes)
        is_cheap = plane < cpus.NCHW_FEWEST_DEEP_PIXELS or outputs > cpus.NCHW_MOST_DEEP_OUTPUTS
        is_deep = is_cheap and inputs > cpus.NCHW_MOST_INPUTS_PER_LANE * lanes
        is_wide = outputs > cpus.NCHW_FEW_OUTPUT_VECTORS * lanes
        if (is_deep and is_wide) or (not is_filled and outputs > lanes / 2):
            return "with this many inputs or this few pixels, transposing is faster"
        if shape.is_pointwise:
            return None if has_planes(source, result) else f"{source.name} is not abx"
        if shape.groups > 1:
            return "it takes groups only with 1x1 filters"
        is_plain = problem.is_forward and not source.layout("axb").blocks
        if not is_plain or not geometry_of(shape, True).uses.all():
            return "a filter or a stride must go forward, from a plain layout without padding"
        is_profitable = outputs >= cpus.NCHW_OUTPUTS_PER_GATHERED * inputs
        return None if is_profitable else "gathering the inputs would cost more than transposing"

    def knobs(self) -> Knobs:
        return {} if self.why_not() else {"in_place": (0, 1)}

    def prepare(self, program: Program) -> str:
        problem, (inputs, outputs, plane) = self.problem, _sizes(self.problem)
        source, result = _end_types(problem)
        streams = _streams(problem, self.target)
        way = "spreading" if _spreads(problem, self.target) else "streaming" if streams else ""
        factors = "f32" if way else exact_factors(problem)
        kernel = microkernels.find(program.isa, factors, in_vectors=True)
        tile = Tile(kernel.heights[0], kernel.full_vectors, kernel.lanes)
        tasks, gathers = _tasks(problem, tile, self.target), not problem.shape.is_pointwise
        weights = weights_by_output(problem, program.inputs).reshape(-1, inputs)
        whole_steps = round_up(inputs, kernel.kr)
        row = packed_layout((outputs, inputs), whole_steps, kernel.b_type).strides[0]
        spaced = np.pad(weights, [(0, 0), (0, row - inputs)]).astype(numpy_type(kernel.b_type))
        pixels = int(tasks["pixels"].max())
        packed_bytes = round_up(pixels, tile.width) * (outputs if streams else inputs) * WORD_BYTES
        fills_lines = program.isa.vector_bytes == cpus.CACHE_LINE
        most_in_place = cpus.NCHW_MOST_OUTPUTS_IN_PLACE[self.target.family][fills_lines]
        in_place = self.target.chosen("in_place", outputs <= most_in_place)
        in_place &= not gathers and source == "f32"
        overread = max(0, inputs - ceil_div(-plane % tile.lanes, plane)) * in_place
        fields = {
            "src": program.place(problem.tensors[problem.factors[0]], "axb").address,
            "dst": program.place(problem.tensors[problem.result]).address,
            "weights": program.constant("wei", spaced, is_weights=True),
            "bias": per_channel(
                program, "bias", program.inputs.get("bias", np.zeros(len(weights)))
            ),
            "packed": program.per_thread(
                "the packed source", packed_bytes, gathers and source != "f32"
            ),
            "inputs": inputs,
            "plane": plane,
            "weight_stride": spaced[0].nbytes,
            "reads_in_place": in_place,
            "overread_inputs": overread,
            "fetches_planes": problem.tensors[problem.factors[0]].bytes > self.target.dependable_l3,
            "tasks": tasks,
            "folded": float_ending(problem, _WIDENED_TYPES),
            **(_gathering(problem) if gathers else {}),
        }
        entry = f"{self.name}_{way}" if way else self.name
        unit = kernel.library(
            "conv/nchw.c", program.isa, source=c_type(source), result=c_type(result)
        )
        program.launch(unit, entry, "nchw_args", fields, len(tasks))
        program.choice.plans.append(way or f"tiles of {tile.rows} channels by {tile.width} pixels")
        return f"{source}:{tile}"


class DwconvNchw(Implementation[ConvProblem]):
    """For depthwise f32 in abx, with stride 1 on long lines. Each plane is copied among zeros."""

    name = "dwconv_nchw"

    def why_not(self) -> str | None:
        problem, shape, lanes = self.problem, self.problem.shape, self.target.isa.lanes
        source, result = problem.tensors[problem.factors[0]], problem.tensors[problem.result]
        if not shape.is_depthwise:
            return "it is not depthwise"
        if not has_planes(source, result):
            return "the tensors are not abx"
        if float_ending(problem) is None:
            return "it takes only f32, with no post-ops but sum and a clamp"
        strided = shape.axes[-1:] if problem.is_forward else shape.axes
        if any(axis.stride > 1 for axis in strided):
            return "a vector's inputs are not adjacent"
        # Against the same products in whole vectors of channels, with transposes and their waits.
        filled = result.dims[-1] / round_up(result.dims[-1], lanes)
        straddling = max(1, 2 * self.target.isa.vector_bytes // cpus.CACHE_LINE)
        own = (shape.taps * cpus.UNALIGNED_COST * straddling + cpus.RESULT_COST) / filled
        other = (shape.taps + 3 * cpus.NCHW_TRANSPOSE_COST) * round_up(shape.ic, lanes) / shape.ic
        return (
            None
            if own < other
            else "with lines this short or this many taps, transposing is faster"
        )

    def why_not_with(self, inputs: Tensors) -> str | None:
        return why_not_padded(self.problem, inputs)

    def prepare(self, program: Program) -> str:
        problem, shape, lanes = self.problem, self.problem.shape, program.isa.lanes
        geometry = geometry_of(shape, problem.is_forward)
        inputs, outputs = geometry.input_dims[2:], geometry.output_dims[2:]
        reach = list(zip(geometry.bases, geometry.deltas, inputs, strict=True))
        before = [max(0, -int(bases.min() + deltas.min())) for bases, deltas, _ in reach]
        ends = [max(size, int(bases.max() + deltas.max()) + 1) for bases, deltas, size in reach]
        # A row's last vector, which is written and read whole, stays within its row.
        *sizes, width = map(sum, zip(before, ends, strict=True))
        padded = Layout.from_tag((1, 1, *sizes, width + lanes - 1), "abx")
        strides = tuple(stride * WORD_BYTES for stride in padded.strides)
        origin = sum(map(math.prod, zip(before, strides[2:], strict=True)))
        lines = zip(geometry.bases[:-1], strides[2:], strict=False)
        line_starts = outer_sum([bases * stride for bases, stride in lines])[:, None]
        columns = np.arange(0, outputs[-1], lanes)
        vectors = table(
            src=origin + line_starts + geometry.bases[-1][columns] * WORD_BYTES,
            dst=(np.arange(len(line_starts))[:, None] * outputs[-1] + columns) * WORD_BYTES,
            lanes=np.minimum(outputs[-1] - columns, lanes),
        )
        rows = outer_sum([np.arange(n) * s for n, s in zip(inputs[:-1], strides[2:], strict=False)])
        height = microkernels.of_floats(program.isa).heights[0]
        fields = {
            "src": program.place(problem.tensors[problem.factors[0]]).address,
            "dst": program.place(problem.tensors[problem.result]).address,
            "weights": program.constant("wei", program.inputs["wei"], is_weights=True),
            "bias": per_channel(program, "bias", program.inputs.get("bias", np.zeros(shape.ic))),
            "padded": program.per_thread("a padded plane", padded.size * WORD_BYTES, zeroed=True),
            "channels": shape.ic,
            "taps": shape.taps,
            "row_length": inputs[-1],
            "row_count": len(rows),
            "vector_count": len(vectors),
            "dst_plane_bytes": math.prod(outputs) * WORD_BYTES,
            "rows": origin + rows,
            "tap_offsets": geometry.tap_offsets(strides),
            "vectors": np.resize(vectors, round_up(len(vectors), height)),
            "folded": float_ending(problem),
        }
        unit, planes = widening_unit(self.name, program.isa), shape.mb * shape.ic
        grain = cpus.claim_grain(planes, planes * len(vectors) * shape.taps * cpus.UNALIGNED_COST)
        program.launch(unit, self.name, "dwconv_nchw_args", fields, planes, grain)
        return f"f32:{height}x{lanes}"
