"""Winograd's forward and backward-data convolution."""

from functools import partial

import numpy as np

from dnnbench.core.arrays import Array, dim_offsets, numpy_type
from dnnbench.core.dtypes import item_bytes
from dnnbench.native import cpus, microkernels
from dnnbench.native.epilogue import Finishing, build_epilogue, per_channel
from dnnbench.native.gemm.operands import in_steps, microkernel_fields
from dnnbench.native.gemm.panels import pack_weights
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Call, Fields, Place, Prepared, Program
from dnnbench.native.reorders import writable
from dnnbench.ops.conv.native import operands
from dnnbench.ops.conv.native.tasks import Source
from dnnbench.ops.conv.native.winograd.choice import WinogradChoice
from dnnbench.ops.conv.native.winograd.patches import Patches, with_whole_vectors
from dnnbench.ops.conv.native.winograd.plan import WinogradPlan

# The filter transforms of kernels_c/conv/winograd_integer.c, by their points.
_WHOLE_FILTER_TRANSFORMS = {
    1: [[1]],
    4: [[-2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]],
    6: [[15, 0, 0], [-5, -5, -5], [5, -5, 5], [1, 2, 4], [-4, 2, -1], [0, 0, 15]],
}


def _transformed(weights: Array, plan: WinogradPlan) -> Array:
    """From (output, input, tap) to (output, point, slice and input)."""
    down, across = (
        np.array(each.of_filter if plan.per_word == 1 else _WHOLE_FILTER_TRANSFORMS[each.points])
        for each in plan.patches.tile
    )
    both = np.einsum("yi,xj->xyij", down, across).reshape(len(down) * len(across), -1).astype(float)
    outputs, inputs, count = weights.shape
    result = np.empty(
        (outputs, len(both), plan.words * plan.per_word), numpy_type(plan.kernel.b_type)
    )
    # The last row is the zero of the taps that overhang.
    by_tap, taps = np.zeros((count + 1, plan.slice_words * plan.per_word)), plan.patches.taps.T
    for output, own in enumerate(
        weights if plan.patches.geometry.is_forward else weights[..., ::-1]
    ):
        by_tap[:-1, :inputs] = own.T
        result[output] = both @ by_tap[taps].reshape(len(taps), -1)[:, : result.shape[2]]
    return result


class Winograd(WinogradChoice):
    def _plan(self, patches: Patches) -> WinogradPlan:
        kernel = microkernels.find(self.target.isa, "f32" if self.problem.is_float else "int16")
        return WinogradPlan(patches, kernel, self.target)

    def cost(self, patches: Patches) -> float:
        return self._plan(patches).cost

    def _multiplying(self, program: Program, plan: WinogradPlan, dst: Place) -> Fields:
        """The fields for the GEMMs and what follows them."""
        problem, kernel, patches = self.problem, plan.kernel, plan.patches
        plain = operands.weights_by_output(problem, program.inputs)[0]
        steps = in_steps(_transformed(plain, plan), kernel)
        weights = pack_weights(plan.panels, steps.reshape(len(steps), -1))
        finishing = Finishing.of(problem, problem.tensors, program.inputs)
        initial = operands.initial_sums(problem, self.geometry, program.inputs)
        panels = partial(plan.panels.table, weights, np.array(0), dst)
        row, (down, across) = plan.largest_block * plan.tile.width * WORD_BYTES, patches.tile
        products = patches.points * (row + 2 * cpus.CACHE_LINE)
        fields = {
            "microkernel": microkernel_fields(program, kernel, plan.panels, bare=True),
            "steps": steps.shape[2],
            "patch_rows": np.arange(plan.largest_block) * plan.patch_stride,
            "products": program.per_thread("the products", products),
            "sums": program.per_thread("the sums", down.outputs * across.outputs * row),
            "weights": program.constant("wei", weights, is_weights=True),
            "bias": per_channel(program, "the initial sums", initial, initial.dtype),
            "panel_width": plan.tile.width,
            "dst_vectors": dim_offsets(dst.layout, 1)[:: program.isa.lanes] * item_bytes(dst.dtype),
            **build_epilogue(program, finishing, dst, patches.order, panels),
        }
        if len(initial) > 1:
            fields["bias_rows"] = self.geometry.classes_of(patches.order) * initial[0].nbytes
        return fields

    def prepare(self, program: Program) -> Prepared:
        problem, isa, patches = self.problem, program.isa, self.patches
        data, plan = problem.tensors[problem.factors[0]], self._plan(patches)
        dtype, lanes = "f32" if problem.is_float else data.dtype, isa.lanes * plan.per_word
        src = with_whole_vectors(program, data, dtype, lanes)
        # A step may reach past the vectors that the transform writes.
        is_padded = plan.kernel.a_bytes > WORD_BYTES
        room = "the transformed source", patches.points * plan.point_stride, is_padded
        is_shared = plan.is_shared
        source = {
            "data": src.buffer,
            "points": {"base": program.scratch(*room)} if is_shared else program.per_thread(*room),
            "point_stride": plan.point_stride,
            "patch_stride": plan.patch_stride,
            **patches.of_inputs(Source(src.layout, src.dtype), lanes),
        }
        fields = {
            "src": source,
            "slices": patches.slices,
            "slice_bytes": plan.slice_words * WORD_BYTES,
        }
        name = "winograd" if problem.is_float else "winograd_integer"
        unit = self.unit(name, dtype)

        def call(kernel: str, tasks: Array) -> Call:
            return program.call(unit, kernel, "winograd_args", {**fields, "tasks": tasks})

        calls = [call("winograd_transform", plan.transform_tasks)]
        if is_shared:
            program.step([calls.pop()], len(plan.transform_tasks))
        with writable(program, problem.tensors[problem.result], "axb") as dst:
            fields |= self._multiplying(program, plan, dst)
            calls.append(call("winograd_multiply", plan.multiply_tasks))
            program.step(calls, len(plan.multiply_tasks))
        program.plans.append(f"{self.title}, {plan.largest_block} at a time")
        return self.prepared(f"{data.dtype}:{plan.tile}")
