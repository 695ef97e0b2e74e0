"""Winograd convolution, forward and backward data; see kernels_c/conv/winograd_api.h."""

import math
from functools import partial

import numpy as np

from dnnbench.backends.native import cpus, microkernels, units
from dnnbench.backends.native.conv import operands, winograd_plan
from dnnbench.backends.native.conv.tasks import Source
from dnnbench.backends.native.conv.winograd_plan import WinogradPlan, plan_winograd
from dnnbench.backends.native.epilogue import Finishing, build_epilogue, per_channel
from dnnbench.backends.native.gemm.operands import in_steps, microkernel_fields
from dnnbench.backends.native.gemm.panels import pack_weights
from dnnbench.backends.native.implementation import TUNED_OUT, Implementation, Knobs
from dnnbench.backends.native.loops.window import geometry_of
from dnnbench.backends.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.backends.native.program import Call, Fields, Place, Prepared, Program
from dnnbench.backends.native.reorders import readable, writable
from dnnbench.core.arrays import Array, dim_offsets
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.winograd import OUTPUTS, POINTS, TAPS, slice_grid

# kernels_c/conv/winograd_integer.c explains this limit.
_MOST_BYTE_PRODUCTS = 2**29 // (255 * 128)


def _why_impossible(problem: ConvProblem) -> str | None:
    shape = problem.shape
    is_dense = shape.groups == 1 and all((a.stride, a.dilation) == (1, 0) for a in shape.axes)
    if not is_dense or len(shape.axes) < 2 or min(a.kernel for a in shape.axes[-2:]) < TAPS:
        return "Winograd needs a filter of at least 3x3 with stride 1, no dilation and no groups"
    if problem.result == "diff_wei" or problem.fusion:
        return "Winograd is implemented for forward and backward data, without dw"
    if problem.is_float:
        return None
    if not problem.multiplies_bytes:
        return "Winograd is exact only for integers of 8 bits, without a zero point of the weights"
    if shape.taps * (shape.ic if problem.is_forward else shape.oc) > _MOST_BYTE_PRODUCTS:
        return f"Winograd is exact only for sums of at most {_MOST_BYTE_PRODUCTS} products"
    return None


class Winograd(Implementation[ConvProblem]):
    name = "winograd"

    @property
    def _kernel(self) -> Microkernel:
        return microkernels.find(self.target.isa, "f32" if self.problem.is_float else "int16")

    def why_not(self) -> str | None:
        problem = self.problem
        if (reason := _why_impossible(problem)) or problem.algorithm == "wino":
            return reason
        gains = winograd_plan.is_profitable(problem, self._kernel, self.target)
        if problem.algorithm == "auto" and self.target.chosen("winograd", gains):
            return None
        if not gains:
            return "Winograd would not pay for its transforms here"
        is_allowed = problem.algorithm == "auto"
        return TUNED_OUT if is_allowed else "Winograd should be faster here; --alg auto allows it"

    def knobs(self) -> Knobs:
        if self.problem.algorithm == "direct" or _why_impossible(self.problem):
            return {}
        choice: Knobs = {"winograd": (0, 1)} if self.problem.algorithm == "auto" else {}
        return choice | {"patches": (12, 24, 48, 96, 192)}

    def _multiplying(self, program: Program, plan: WinogradPlan, dst: Place) -> Fields:
        """The fields for the 36 GEMMs and what follows them."""
        problem, kernel, lanes = self.problem, self._kernel, program.isa.lanes
        geometry = geometry_of(problem.shape, problem.is_forward)
        plain = operands.weights_by_output(problem, program.inputs)[0]
        filters = winograd_plan.transform_filters(plain, problem, plan, lanes)
        steps = in_steps(filters, kernel)
        weights = pack_weights(plan.panels, steps.reshape(len(steps), -1))
        finishing = Finishing.of(problem, problem.tensors, program.inputs)
        initial = operands.initial_sums(problem, geometry, program.inputs)
        panels = partial(plan.panels.table, weights, np.array(0), dst)
        row = plan.largest_block * plan.tile.width * WORD_BYTES
        fields = {
            "microkernel": microkernel_fields(program, kernel, plan.panels, bare=True),
            "steps": steps.shape[2],
            "patch_rows": np.arange(plan.largest_block) * plan.patch_stride,
            "products": program.per_thread("the products", POINTS * (row + 2 * cpus.CACHE_LINE)),
            "sums": program.per_thread("the sums", OUTPUTS**2 * row),
            "weights": program.constant("wei", weights, is_weights=True),
            "bias": per_channel(program, "the initial sums", initial, initial.dtype),
            "panel_width": plan.tile.width,
            "dst_vectors": dim_offsets(dst.layout, 1)[::lanes] * item_bytes(dst.dtype),
            **build_epilogue(program, finishing, dst, plan.order, panels),
        }
        if len(initial) > 1:
            fields["bias_rows"] = geometry.classes_of(plan.order) * initial[0].nbytes
        if plan.expands_weights:
            matrix_bytes = steps.shape[2] * plan.tile.vectors * kernel.step_bytes
            fields["expanded"] = program.per_thread("the expanded weights", 4 * matrix_bytes)
        return fields

    def prepare(self, program: Program) -> Prepared:
        problem, isa = self.problem, program.isa
        data = problem.tensors[problem.factors[0]]
        geometry = geometry_of(problem.shape, problem.is_forward)
        dtype, lanes = ("f32", isa.lanes) if problem.is_float else (data.dtype, 2 * isa.lanes)

        def has_whole_vectors(layout: Layout) -> bool:
            block = layout.channel_block
            return block >= geometry.inputs or (block > 0 and block % lanes == 0)

        src = readable(program, data, "axb", has_whole_vectors, dtype)
        source, slices = Source(src.layout, src.dtype), math.prod(slice_grid(problem.shape))
        plan = plan_winograd(geometry, source.byte_strides, self._kernel, self.target)
        # A step may reach past the vectors that the transform writes.
        is_padded = self._kernel.a_bytes > isa.vector_bytes
        room = "the transformed source", POINTS * plan.point_stride, is_padded
        is_shared, patches = plan.transformed_by == "all", len(plan.patches) // slices
        fields = {
            "src": src.buffer,
            "points": {"base": program.scratch(*room)} if is_shared else program.per_thread(*room),
            "channels": geometry.inputs,
            "row_stride": source.byte_strides[-2],
            "column_stride": source.byte_strides[-1],
            "point_stride": plan.point_stride,
            "patch_stride": plan.patch_stride,
            "src_vectors": source.channel_offsets[::lanes],
            "patches": plan.patches,
            "later_slices": slices - 1,
            "patch_count": patches,
        }
        unit = units.tiled("winograd" if problem.is_float else "winograd_integer", isa, dtype)

        def call(kernel: str, tasks: Array) -> Call:
            return program.call(unit, kernel, "winograd_args", {**fields, "tasks": tasks})

        calls = [call("winograd_transform", plan.transform_tasks)]
        if plan.transformed_by == "thread":
            program.step_in_each_thread([calls.pop()])
        elif is_shared:
            program.step([calls.pop()], len(plan.transform_tasks))
        with writable(program, problem.tensors[problem.result], "axb") as dst:
            fields |= self._multiplying(program, plan, dst)
            calls.append(call("winograd_multiply", plan.multiply_tasks))
            program.step(calls, len(plan.multiply_tasks))
        program.plans.append(f"F(4x4, 3x3) on {patches} patches, {plan.largest_block} at a time")
        kernel = "wino" if problem.is_forward else "wino_bwd_d"
        return Prepared(problem, kernel, f"{data.dtype}:{plan.tile}")
