"""Restates a convolution with narrow groups, so that its channels fill whole vectors.

Integer groups are joined with zeros between them. Float groups are not, since zero times
infinity is NaN. The padding of a blocked layout counts as more groups, whose inputs and weights
are zeros.
"""

from dataclasses import replace

import numpy as np

from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native import cpus
from dnnbench.native.epilogue import keeps_zero
from dnnbench.native.program import Place, Program
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.window import ConvShape


def with_joined_groups(problem: ConvProblem, lanes: int) -> ConvProblem:
    """For integers. The zero weights between the groups would turn a float infinity into NaN."""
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


def _is_suitable(problem: ConvProblem, program: Program, tag: str) -> bool:
    shape, lanes = problem.shape, program.isa.lanes
    is_narrow = shape.groups > 1 and shape.ic == shape.oc and lanes % shape.group_ic == 0
    if not (is_narrow and shape.ic % lanes and problem.is_float) or program.stand_ins:
        return False
    is_plain = {*problem.tensors} <= {*problem.factors, problem.result, "bias"}
    if problem.result == "diff_wei" or not is_plain or not keeps_zero(problem.attributes.post_ops):
        return False
    specs = [problem.tensors[name] for name in (problem.factors[0], problem.result)]
    is_thrifty = shape.ic >= cpus.LEAST_FILLED_BLOCKS * round_up(shape.ic, lanes)
    is_thrifty |= shape.taps * shape.group_ic > cpus.MOST_TERMS_BOUND_BY_MEMORY
    return all(
        is_thrifty if s.is_any else s.layout() == Layout.from_tag(s.dims, tag) for s in specs
    )


def with_padded_channels(problem: ConvProblem, program: Program) -> tuple[ConvProblem, Program]:
    """Takes the padding of a blocked layout for more groups. Their inputs and weights are zeros,
    so their results are the zeros that the padding must hold."""
    shape, tag = problem.shape, f"aBx{program.isa.lanes}b"
    if not _is_suitable(problem, program, tag):
        return problem, program
    channels = round_up(shape.ic, program.isa.lanes)
    whole = replace(
        problem,
        shape=replace(shape, groups=channels // shape.group_ic, ic=channels, oc=channels),
        tags=(tag, problem.tags[1], tag),
        strides=((), (), ()),
    )
    stand_ins: dict[str, Place] = {}
    for name in (problem.factors[0], problem.result):
        given = program.place(problem.tensors[name], tag)
        stand_ins[name] = replace(given, layout=whole.tensors[name].layout())
    inputs = {}
    for name in {"wei", "bias"} & program.inputs.keys():
        values = program.inputs[name]
        inputs[name] = np.zeros(whole.tensors[name].dims, values.dtype)
        inputs[name][: len(values)] = values
    return whole, program.view(stand_ins, inputs)
