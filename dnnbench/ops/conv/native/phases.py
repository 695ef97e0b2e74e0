"""conv_phases: strided backward data with few outputs, as a forward convolution.

Where the stride divides the filter, the pixels of one stride's phases read the same inputs. So they
count as channels, which fill the vectors, and a copy then puts them in their places.
"""

import math
from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import Array, Tensors, outer_sum
from dnnbench.core.layout import Layout
from dnnbench.core.tags import ANY
from dnnbench.core.values import round_up
from dnnbench.native.implementation import Implementation
from dnnbench.native.program import Place, Program
from dnnbench.native.reorder_plans import Matrix, plan_reorder
from dnnbench.native.reorders import add_reorder_step, clear_padding
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.ops.conv.native.operands import weights_by_output
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.options import NO_BIAS
from dnnbench.spec.window import Axis, ConvShape


def _forward(axis: Axis) -> Axis:
    first, last = axis.padding // axis.stride, (axis.padding + axis.input - 1) // axis.stride
    taps = axis.kernel // axis.stride
    return Axis(axis.output, last - first + 1, taps, padding=taps - 1 - first)


class ConvPhases(Implementation[ConvProblem]):
    """For float backward data with few outputs, where the stride divides the filter."""

    name = "conv_phases"

    @property
    def _strides(self) -> list[int]:
        return [axis.stride for axis in self.problem.shape.axes]

    def why_not(self) -> str | None:
        problem, shape, lanes = self.problem, self.problem.shape, self.target.isa.lanes
        if problem.direction != "BWD_D" or shape.groups > 1 or set(self._strides) == {1}:
            return "it takes strided backward data, without groups"
        if any(axis.dilation or axis.kernel % axis.stride for axis in shape.axes):
            return "the stride does not divide the filter"
        is_plain = {*problem.tensors} <= {*problem.factors, problem.result, "bias"}
        if not (problem.is_float and is_plain) or problem.tensors[problem.result].is_read:
            return "it takes floats, and no post-op that reads a tensor"
        is_sparse = 2 * shape.ic <= round_up(shape.ic, lanes)
        is_profitable = is_sparse and math.prod(self._strides) * shape.ic >= 2 * lanes
        return None if is_profitable else "the phases would not fill vectors better"

    def _inputs(self, inputs: Tensors) -> Tensors:
        shape, rank = self.problem.shape, len(self._strides)
        split = (size for axis in shape.axes for size in (axis.kernel // axis.stride, axis.stride))
        weights = weights_by_output(self.problem, inputs).reshape(shape.ic, shape.oc, *split)
        taps, phases = range(2, 2 + 2 * rank, 2), range(3, 2 + 2 * rank, 2)
        own = {"wei": np.flip(weights, tuple(taps)).transpose(*phases, 0, 1, *taps)}
        if "bias" in inputs:
            own["bias"] = np.tile(inputs["bias"], math.prod(self._strides))
        return own

    def _places(self, by_phase: Layout) -> Array:
        """Of each pixel's first channel."""
        shape = self.problem.shape
        offsets = [np.arange(shape.mb) * by_phase.strides[0]]
        for dim, axis in enumerate(shape.axes):
            pixel, phase = divmod(np.arange(axis.input) + axis.padding % axis.stride, axis.stride)
            channels = math.prod(self._strides[dim + 1 :]) * shape.ic
            offsets.append(pixel * by_phase.strides[2 + dim] + phase * channels)
        return outer_sum(offsets)

    def prepare(self, program: Program) -> str:
        problem, shape = self.problem, self.problem.shape
        data, result = problem.tensors[problem.factors[0]], problem.tensors[problem.result]
        outputs, axes = math.prod(self._strides) * shape.ic, tuple(map(_forward, shape.axes))
        forward = ConvProblem(
            shape=ConvShape(shape.mb, shape.oc, outputs, axes),
            direction="FWD_I",
            types=(data.dtype, problem.types[1], result.dtype),
            bias_option=problem.tensors["bias"].dtype if "bias" in problem.tensors else NO_BIAS,
            tags=("axb" if data.is_any else data.tag, ANY, "axb"),
            strides=(data.strides, (), ()),
            attributes=problem.attributes,
        )
        layout = Layout.from_tag(forward.shape.dst_dims, "axb")
        by_phase = program.temporary("the phases", layout, result.dtype)
        stand_ins: dict[str, Place] = {"src": program.place(data, "axb"), "dst": by_phase}
        dst = program.place(result, "axb")
        inner = program.view(stand_ins, self._inputs(program.inputs))
        detail = ConvBrgemm(forward, replace(self.target, choices=())).prepare(inner)
        read = Matrix(self._places(layout), np.arange(shape.ic), result.dtype)
        copy = plan_reorder(read, Matrix.of(dst.layout, dst.dtype), self.target)
        add_reorder_step(program, copy, by_phase.buffer, dst.buffer)
        clear_padding(program, dst)
        return detail
