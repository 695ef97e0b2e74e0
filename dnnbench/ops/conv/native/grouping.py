"""Joins narrow groups of an integer convolution, so that their outputs fill a vector.

The weights between different groups are zeros. In floats those would turn an infinity into NaN.
"""

from dataclasses import replace

import numpy as np

from dnnbench.native.program import Program
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.window import ConvShape


def with_joined_groups(problem: ConvProblem, lanes: int) -> ConvProblem:
    shape = problem.shape
    if problem.is_float or shape.is_depthwise or "wei_zero_point" in problem.tensors:
        return problem
    most = lanes // (shape.group_oc if problem.is_forward else shape.group_ic)
    joined = max(count for count in range(1, max(most, 1) + 1) if shape.groups % count == 0)
    wider = replace(shape, groups=shape.groups // joined)
    return replace(problem, shape=wider) if joined > 1 else problem


def join_weights(program: Program, shape: ConvShape, wider: ConvShape) -> None:
    joined = shape.groups // wider.groups
    weights = program.inputs["wei"].reshape(
        -1, joined, shape.group_oc, 1, shape.group_ic, shape.taps
    )
    diagonal = np.eye(joined, dtype=weights.dtype)[:, None, :, None, None]
    program.inputs = {**program.inputs, "wei": (weights * diagonal).reshape(wider.wei_dims)}
    program.notes.append(f"Groups are joined {joined} at a time, with zeros between them.")
