"""dwconv_nchw: depthwise from abx to abx with no reorder; see kernels_c/conv/nchw_api.h."""

import math

import numpy as np

from dnnbench.core.arrays import Tensors, outer_sum, table
from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.epilogue import per_channel
from dnnbench.native.implementation import Implementation
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Prepared, Program
from dnnbench.ops.conv.native.geometry import geometry_of
from dnnbench.ops.conv.native.nchw import float_ending, has_planes
from dnnbench.ops.conv.native.operands import widening_unit
from dnnbench.ops.conv.native.padding import why_not_padded
from dnnbench.ops.conv.spec import ConvProblem


class DwconvNchw(Implementation[ConvProblem]):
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
        own = (shape.taps * cpus.UNALIGNED_COST + cpus.RESULT_COST) / filled
        other = (shape.taps + 3 * cpus.NCHW_TRANSPOSE_COST) * round_up(shape.ic, lanes) / shape.ic
        return (
            None if own < other else "with such short lines or so many taps, transposing is faster"
        )

    def why_not_with(self, inputs: Tensors) -> str | None:
        return why_not_padded(self.problem, inputs)

    def prepare(self, program: Program) -> Prepared:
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
        program.step([program.call(unit, self.name, "dwconv_nchw_args", fields)], planes, grain)
        return Prepared(problem, f"f32:{height}x{lanes}")
