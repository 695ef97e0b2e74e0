"""Weights and starting sums in the form that the tiles read. This is outside the timed region."""

import numpy as np

from dnnbench.backends.native import units
from dnnbench.backends.native.conv.panels import Panels, pack_weights
from dnnbench.backends.native.conv.tasks import DirectPlan
from dnnbench.backends.native.loops.window import Geometry
from dnnbench.backends.native.microkernels import Microkernel
from dnnbench.backends.native.program import Fields, Program
from dnnbench.core.arrays import Array, Tensors, numpy_type
from dnnbench.core.values import round_up
from dnnbench.primitives.conv.problem import ConvProblem


def exact_factors(problem: ConvProblem) -> str:
    """The narrowest kind that holds the source and the weights as they are."""
    types = {problem.tensors[name].dtype for name in problem.factors}
    if problem.is_float:
        return "bf16" if types == {"bf16"} else "f32"
    return "int16" if "wei_zero_point" in problem.tensors else problem.factor_type


def microkernel_fields(
    program: Program, kernel: Microkernel, panels: Panels, bare: bool, gives_f32: bool = False
) -> Fields:
    """A brgemm_microkernel, with only the widths that these panels have."""
    sizes = set(panels.vectors.tolist())
    libraries = {v: units.brgemm(program.isa, kernel, v, bare, gives_f32) for v in sizes}
    widths = range(1, max(libraries) + 1)
    return {
        "by_vectors": [v in libraries and program.function(libraries[v], "brgemm") for v in widths],
        "setup": kernel.has_setup and program.function(libraries[widths[-1]], "brgemm_setup"),
        "mr": kernel.heights[widths[-1] - 1],
        "step_bytes": kernel.step_bytes,
    }


def weights_by_output(problem: ConvProblem, inputs: Tensors) -> Array:
    """(group, output channel, input channel, tap), in the direction that the data flow."""
    shape = problem.shape
    weights = inputs["wei"].reshape(shape.groups, shape.group_oc, shape.group_ic, shape.taps)
    if "wei_zero_point" in inputs:
        weights = weights - inputs["wei_zero_point"].astype(np.int64)
    return weights if problem.is_forward else weights.swapaxes(1, 2)


def in_steps(values: Array, kernel: Microkernel) -> Array:
    """The last axis, in B's type and filled up with zeros, as (step, group of bytes)."""
    *outer, count = values.shape
    padded = np.zeros((*outer, round_up(count, kernel.kr)), numpy_type(kernel.b_type))
    padded[..., :count] = values
    groups = padded.view(f"u{kernel.b_group_bytes}")
    return groups.reshape(*outer, -1, kernel.b_bytes // kernel.b_group_bytes)


def weight_steps(problem: ConvProblem, inputs: Tensors, kernel: Microkernel) -> Array:
    """(output channel, tap, step, group of bytes)."""
    weights = weights_by_output(problem, inputs)
    return in_steps(weights.reshape(-1, *weights.shape[2:]).swapaxes(1, 2), kernel)


def packed_weights(
    problem: ConvProblem, inputs: Tensors, kernel: Microkernel, plan: DirectPlan
) -> Array:
    reduction = plan.reduction
    if reduction.values is None:
        by_tap = weight_steps(problem, inputs, kernel)
        order = reduction.taps * by_tap.shape[2] + reduction.words
        steps = by_tap.reshape(len(by_tap), -1, by_tap.shape[3]).take(order, axis=1)
    else:
        weights = weights_by_output(problem, inputs)[0]
        by_tap = np.pad(weights.swapaxes(1, 2).reshape(len(weights), -1), [(0, 0), (0, 1)])
        steps = in_steps(by_tap.take(reduction.values, axis=1), kernel)
    return pack_weights(plan.panels, steps.reshape(len(steps), -1))


def initial_sums(
    problem: ConvProblem, geometry: Geometry, inputs: Tensors, shift: int = 0
) -> Array:
    """One row for all tap classes, or one for each.

    Float sums start from the bias, unless they are scaled first. Integer sums start from what
    undoes the source's zero point and shift, which depends on the taps in use, since padding
    counts as a real zero.
    """
    weights = weights_by_output(problem, inputs)
    groups, outputs, channels, _ = weights.shape
    if problem.is_float:
        starts_from_bias = "bias" in inputs and not problem.attributes.scales
        bias = inputs["bias"] if starts_from_bias else np.zeros(groups * outputs)
        return bias.astype(np.float32)[None]
    offsets = inputs.get("src_zero_point", np.zeros(1)).astype(np.int64) + shift
    if not offsets.any():
        return np.zeros((1, groups * outputs), np.int32)
    by_group = np.broadcast_to(offsets, groups * channels).reshape(groups, channels)
    by_tap = np.einsum("goit,gi->tgo", weights, by_group).reshape(-1, groups * outputs)
    return np.asarray(-(geometry.uses.astype(np.int64) @ by_tap)).astype(np.int32)
