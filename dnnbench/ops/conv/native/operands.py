"""Weights and starting sums in the form that the tiles read. This is outside the timed region."""

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import FLOATS, c_type
from dnnbench.core.isa import Isa
from dnnbench.native import microkernels
from dnnbench.native.gemm import in_steps
from dnnbench.native.microkernels import Microkernel
from dnnbench.ops.conv.native.geometry import Geometry
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.toolchain.tree import Unit


def exact_factors(problem: ConvProblem) -> str:
    """The narrowest kind that holds the source and the weights as they are."""
    types = {problem.tensors[name].dtype for name in problem.factors}
    if problem.is_float:
        return "bf16" if types == {"bf16"} else "f32"
    if "wei_zero_point" in problem.tensors:
        return "int16"
    is_reduced = problem.factor_type == "int8" and problem.attributes.reduces_range
    return "int7" if is_reduced else problem.factor_type


def weights_by_output(problem: ConvProblem, inputs: Tensors) -> Array:
    """(group, output channel, input channel, tap), in the direction that the data flow."""
    shape = problem.shape
    weights = inputs["wei"].reshape(shape.groups, shape.group_oc, shape.group_ic, shape.taps)
    if "wei_zero_point" in inputs:
        weights = weights - inputs["wei_zero_point"].astype(np.int64)
    return weights if problem.is_forward else weights.swapaxes(1, 2)


def weight_steps(problem: ConvProblem, inputs: Tensors, kernel: Microkernel) -> Array:
    """(output channel, tap, step, group of bytes)."""
    weights = weights_by_output(problem, inputs)
    return in_steps(weights.reshape(-1, *weights.shape[2:]).swapaxes(1, 2), kernel)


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


def widening_unit(name: str, isa: Isa, dtype: str = "f32", **macros: int | None) -> Unit:
    """A kernel of conv/ that widens a source of this type as it loads it."""
    row = microkernels.find(isa, "f32" if dtype in FLOATS else "int16", in_vectors=True)
    return row.library(f"conv/{name}.c", isa, source=c_type(dtype), **macros)
