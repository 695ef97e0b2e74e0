"""The gradients of the weights and the bias."""

import numpy as np

from dnnbench.backends.native import units
from dnnbench.backends.native.conv import lines
from dnnbench.backends.native.conv.bwd_weights_plan import (
    BAND_ROWS,
    BwdWeightsPlan,
    plan_bwd_weights,
    result_tag,
)
from dnnbench.backends.native.conv.direct import PARTS
from dnnbench.backends.native.conv.layouts import layout_knobs, preferred_tags
from dnnbench.backends.native.conv.packing import groups_are_alike
from dnnbench.backends.native.conv.reduction import WORD_BYTES
from dnnbench.backends.native.conv.tasks import Source
from dnnbench.backends.native.implementation import Implementation, Knobs
from dnnbench.backends.native.loops.reorder import Matrix, plan_copy
from dnnbench.backends.native.loops.window import geometry_of
from dnnbench.backends.native.program import Call, Fields, Prepared, Program
from dnnbench.backends.native.reorders import (
    has_adjacent_channels,
    readable,
    reorder_call,
    writable,
)
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div
from dnnbench.primitives.conv.problem import ConvProblem


def _copies(program: Program, name: str, first: int, floats: int, slices: int) -> Fields:
    others = program.scratch(f"the partial {name}", (slices - 1) * floats * WORD_BYTES)
    return {"first": first, "others": others, "floats": floats, "slices": slices}


def _merge(program: Program, weights: Fields, bias: Fields) -> None:
    """In one step: the bias is the shorter, and its later tasks find nothing to do."""
    if weights["slices"] > 1:
        kernel = units.bwd_weights(program.isa), "bwd_weights_merge", "bwd_weights_copies"
        calls = [program.call(*kernel, copies) for copies in (weights, bias) if copies]
        at_once = program.tree.ffi.integer_const("BWD_WEIGHTS_MERGE_FLOATS")
        program.step(calls, ceil_div(weights["floats"], at_once))


def _store_bias(program: Program, problem: ConvProblem, plan: BwdWeightsPlan, sums: int) -> None:
    """From whole panels in f32 to the tensor."""
    shape, result = problem.shape, program.place(problem.tensors["diff_bias"])
    groups = 1 if shape.is_depthwise else shape.groups
    lanes = np.arange(plan.panel_count * plan.tile.width).reshape(groups, -1)[
        :, : shape.oc // groups
    ]
    row = np.zeros(1, int)
    copy = plan_copy(
        Matrix(row, lanes.ravel(), "f32"), Matrix(row, np.arange(shape.oc), result.dtype)
    )
    program.step([reorder_call(program, copy, {"base": sums}, result.buffer)], copy.tasks)


class BwdWeights(Implementation[ConvProblem]):
    """A GEMM whose reduction runs over the pixels."""

    name, follows_lines = "bwd_weights", False

    def why_not(self) -> str | None:
        return "it is depthwise" if self.problem.shape.is_depthwise else None

    def knobs(self) -> Knobs:
        return {
            **layout_knobs(self.problem, self.target),
            "pixels": (64, 128, 512, 1024),
            **dict.fromkeys(("in_place", "gradient_in_place"), (0, 1)),
            **dict.fromkeys(("slices", "ranges", "bands"), PARTS),
        }

    def call(self, program: Program, plan: BwdWeightsPlan, fields: Fields) -> Call:
        band_bytes = plan.largest_block * BAND_ROWS * WORD_BYTES
        own = {
            "packed_src": program.per_thread("the packed src", band_bytes),
            "packed_diff_dst": program.per_thread(
                "the packed diff_dst", plan.packed_diff_dst_bytes
            ),
        }
        unit = units.bwd_weights(program.isa)
        return program.call(unit, "bwd_weights_gemm", "bwd_weights_args", {**fields, **own})

    def prepare(self, program: Program) -> Prepared:
        problem, shape, specs = self.problem, self.problem.shape, self.problem.tensors

        def suits_source(layout: Layout) -> bool:
            return has_adjacent_channels(layout) and groups_are_alike(layout, shape.groups)

        src_tag, dst_tag = preferred_tags(problem, program.target)
        src = readable(program, specs["src"], src_tag, suits_source)
        diff_dst = readable(program, specs["diff_dst"], dst_tag)
        sources = Source(src.layout, src.dtype), Source(diff_dst.layout, diff_dst.dtype)
        plan = plan_bwd_weights(geometry_of(shape, True), *sources, self.target, self.follows_lines)
        tag, width = result_tag(shape, plan.tile), plan.tile.width
        own_layout = Layout.from_tag(shape.wei_dims, tag)
        blocked_dim = own_layout.blocks[0][0]
        bias: Fields = {}
        if "diff_bias" in specs:
            floats = plan.panel_count * width
            is_in_place = floats == shape.oc and specs["diff_bias"].dtype == "f32"
            if is_in_place:
                sums = program.place(specs["diff_bias"]).address
            else:
                sums = program.scratch("the sums of diff_bias", floats * WORD_BYTES)
            bias = _copies(program, "diff_bias", sums, floats, plan.slices)
        output = specs["diff_wei"], tag, own_layout.coincides_with, "f32", blocked_dim
        with writable(program, *output, clears_padding=True) as result:
            weights = _copies(program, "diff_wei", result.address, own_layout.size, plan.slices)
            fields = {
                "src": src.address,
                "diff_dst": diff_dst.address,
                "src_type": units.c_type(src.dtype),
                "diff_dst_type": units.c_type(diff_dst.dtype),
                "weights": weights,
                "bias": bias,
                "rows": plan.rows,
                "panel_width": width,
                "selections": plan.selections,
                "column_bytes": sources[0].byte_strides[-1],
                "diff_dst_column_bytes": sources[1].byte_strides[-1],
                "fetches": f"BWD_WEIGHTS_FETCHES_{plan.fetches.upper()}",
                "tile_rows": plan.tile.rows,
                "bands_are_disjoint": plan.bands_are_disjoint,
                **plan.tables,
            }
            program.step([self.call(program, plan, fields)], len(plan.tables["tasks"]))
            _merge(program, weights, bias)
        if bias and not is_in_place:
            _store_bias(program, problem, plan, bias["first"])
        program.plans.append(
            f"blocks of up to {plan.largest_block} pixels, panels: {plan.panel_count}, "
            f"copies of the sums: {plan.slices}"
        )
        name = "depthwise" if shape.is_depthwise else "conv1x1" if shape.taps == 1 else "conv"
        return Prepared(problem, f"{name}_bwd_w", f"{src.dtype}:{plan.tile}")


class BwdWeightsDwconv(BwdWeights):
    name = "bwd_weights_dwconv"

    def why_not(self) -> str | None:
        return None if self.problem.shape.is_depthwise else "it is not depthwise"

    def call(self, program: Program, plan: BwdWeightsPlan, fields: Fields) -> Call:
        return program.call(
            units.tiled(self.name, program.isa), self.name, "bwd_weights_args", fields
        )


class BwdWeightsDwconv3x3(BwdWeightsDwconv):
    name, follows_lines = "bwd_weights_dwconv_3x3", True

    def why_not(self) -> str | None:
        problem, shape, lanes = self.problem, self.problem.shape, self.target.isa.lanes
        if reason := super().why_not() or (None if lines.is_3x3(shape) else lines.NOT_3X3):
            return reason
        for name, tag in zip(
            ("src", "diff_dst"), preferred_tags(problem, self.target), strict=True
        ):
            layout = problem.tensors[name].layout(tag)
            # One without adjacent channels is reordered into the preferred layout.
            is_cut = has_adjacent_channels(layout) and layout.channel_block % lanes
            if problem.tensors[name].dtype != "f32" or shape.ic % lanes or is_cut:
                return f"{name} does not lie in whole vectors of f32"
        return lines.why_not(geometry_of(shape, True))
