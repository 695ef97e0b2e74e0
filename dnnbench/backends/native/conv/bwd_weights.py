"""The gradients of the weights and the bias."""

from dnnbench.backends.native import microkernels, reorders, units
from dnnbench.backends.native.conv import lines
from dnnbench.backends.native.conv.bwd_weights_plan import BAND_ROWS, plan_bwd_weights
from dnnbench.backends.native.conv.direct import PARTS
from dnnbench.backends.native.conv.gradient_sums import gradient_sums
from dnnbench.backends.native.conv.layouts import layout_knobs, preferred_tags
from dnnbench.backends.native.conv.packing import groups_are_alike
from dnnbench.backends.native.conv.tasks import PlanInput, Source
from dnnbench.backends.native.implementation import Implementation, Knobs
from dnnbench.backends.native.loops.window import geometry_of
from dnnbench.backends.native.microkernels import WORD_BYTES
from dnnbench.backends.native.program import Call, Fields, Prepared, Program
from dnnbench.core.layout import Layout
from dnnbench.primitives.conv.problem import ConvProblem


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

    def call(self, program: Program, pixels: int, fields: Fields) -> Call:
        """`pixels` are those of the largest block."""
        panels = int((fields["tasks"]["end_panel"] - fields["tasks"]["first_panel"]).max())
        rows = {"packed_src": BAND_ROWS, "packed_diff_dst": panels * fields["panel_width"]}
        own = {name: program.per_thread(name, n * pixels * WORD_BYTES) for name, n in rows.items()}
        unit = units.bwd_weights(program.isa)
        return program.call(unit, "bwd_weights_gemm", "bwd_weights_args", {**fields, **own})

    def prepare(self, program: Program) -> Prepared:
        problem, shape, specs = self.problem, self.problem.shape, self.problem.tensors

        def suits_source(layout: Layout) -> bool:
            return reorders.has_adjacent_channels(layout) and groups_are_alike(layout, shape.groups)

        src_tag, dst_tag = preferred_tags(problem, program.target)
        src = reorders.readable(program, specs[problem.factors[0]], src_tag, suits_source)
        diff_dst = reorders.readable(program, specs[problem.factors[1]], dst_tag)
        sources = Source(src.layout, src.dtype), Source(diff_dst.layout, diff_dst.dtype)
        kernel = microkernels.find(program.isa, "f32", in_vectors=True)
        given = PlanInput(geometry_of(shape, True), sources[0], kernel, self.target)
        plan = plan_bwd_weights(given, sources[1], self.follows_lines)
        panels = len(plan.fields["panels"])
        with gradient_sums(program, problem, plan.tile.width, panels, plan.slices) as sums:
            fields: Fields = {
                "src": src.address,
                "diff_dst": diff_dst.address,
                "src_type": units.c_type(src.dtype),
                "diff_dst_type": units.c_type(diff_dst.dtype),
                "column_bytes": sources[0].byte_strides[-1],
                "diff_dst_column_bytes": sources[1].byte_strides[-1],
                **sums,
                **plan.fields,
            }
            program.step([self.call(program, plan.largest_block, fields)], len(fields["tasks"]))
        program.plans.append(
            f"blocks of up to {plan.largest_block} pixels, panels: {panels}, "
            f"copies of the sums: {plan.slices}"
        )
        name = "depthwise" if shape.is_depthwise else "conv1x1" if shape.taps == 1 else "conv"
        return Prepared(problem, f"{name}_bwd_w", f"{src.dtype}:{plan.tile}")


class BwdWeightsDwconv(BwdWeights):
    name = "bwd_weights_dwconv"

    def why_not(self) -> str | None:
        return None if self.problem.shape.is_depthwise else "it is not depthwise"

    def call(self, program: Program, pixels: int, fields: Fields) -> Call:
        unit = units.tiled(self.name, program.isa)
        return program.call(unit, self.name, "bwd_weights_args", fields)


class BwdWeightsDwconv3x3(BwdWeightsDwconv):
    name, follows_lines = "bwd_weights_dwconv_3x3", True

    def why_not(self) -> str | None:
        problem, shape, lanes = self.problem, self.problem.shape, self.target.isa.lanes
        if reason := super().why_not() or lines.why_not(geometry_of(shape, True), self.name):
            return reason
        for name, tag in zip(problem.factors, preferred_tags(problem, self.target), strict=True):
            layout = problem.tensors[name].layout(tag)
            # One without adjacent channels is reordered into the preferred layout.
            is_cut = reorders.has_adjacent_channels(layout) and layout.channel_block % lanes
            if problem.tensors[name].dtype != "f32" or shape.ic % lanes or is_cut:
                return f"{name} does not lie in whole vectors of f32"
        return None


BWD_WEIGHTS = (BwdWeightsDwconv3x3, BwdWeightsDwconv, BwdWeights)
