"""Restates a convolution with narrow groups, so that its channels fill whole vectors.

Integer groups are joined with zeros between them. Float groups are not, since zero times
infinity is NaN. The padding of a blocked layout counts as more groups, whose inputs and weights
are zeros. Under a 1x1 filter, the next pixels can count as more groups too.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native import cpus, microkernels
from dnnbench.native.epilogue import keeps_zero
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import lies_as
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.window import Axis, ConvShape

_BY_CHANNEL = ("bias", "src_scale", "wei_scale", "dst_scale", "src_zero_point", "dst_zero_point")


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


def _can_be_restated(problem: ConvProblem, program: Program, extras: Sequence[str]) -> bool:
    """Whether its tensors are its own, and it has none but its factors, its result and these."""
    is_plain = {*problem.tensors} <= {*problem.factors, problem.result, *extras}
    return is_plain and problem.result != "diff_wei" and not program.stand_ins


def _is_suitable(problem: ConvProblem, program: Program, tag: str) -> bool:
    shape, lanes = problem.shape, program.isa.lanes
    is_narrow = shape.groups > 1 and shape.ic == shape.oc and lanes % shape.group_ic == 0
    if not (is_narrow and shape.ic % lanes and problem.is_float):
        return False
    if not (
        _can_be_restated(problem, program, ["bias"]) and keeps_zero(problem.attributes.post_ops)
    ):
        return False
    specs = [problem.tensors[name] for name in (problem.factors[0], problem.result)]
    is_thrifty = shape.ic >= cpus.LEAST_FILLED_BLOCKS * round_up(shape.ic, lanes)
    is_thrifty |= shape.taps * shape.group_ic > cpus.MOST_TERMS_BOUND_BY_MEMORY
    return all(
        is_thrifty if s.is_any else s.layout() == Layout.from_tag(s.dims, tag) for s in specs
    )


def _stand_ins(
    given: ConvProblem, whole: ConvProblem, program: Program, tag: str
) -> dict[str, Place]:
    """The same memory, as the restated problem sees it."""
    return {
        name: replace(program.place(given.tensors[name], tag), layout=whole.tensors[name].layout())
        for name in (given.factors[0], given.result)
    }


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
    inputs = {}
    for name in {"wei", "bias"} & program.inputs.keys():
        values = program.inputs[name]
        inputs[name] = np.zeros(whole.tensors[name].dims, values.dtype)
        inputs[name][: len(values)] = values
    return whole, program.view(_stand_ins(problem, whole, program, tag), inputs)


def _wanted_pixels(problem: ConvProblem, program: Program, pixels: int) -> int:
    shape, lanes, ends = problem.shape, program.isa.lanes, (problem.factors[0], problem.result)
    inputs, outputs = (problem.tensors[name].dims[1] // shape.groups for name in ends)
    most = cpus.MOST_JOINED_INPUTS[outputs > 1]
    is_brief = inputs == outputs if problem.is_float else inputs <= most
    if is_brief and lanes % outputs == 0:  # The groups share whole vectors.
        return lanes // math.gcd(lanes, outputs * shape.groups)
    if problem.is_float or shape.groups > 1:
        return 1
    if is_brief:  # As many as fit one vector share its epilogue.
        return max(n for n in range(1, max(lanes // outputs, 1) + 1) if pixels % n == 0)
    # They fill the turns of conv_dot, which then folds their sums together.
    turns = microkernels.of_floats(program.isa).full_vectors
    return 1 if lanes % outputs else max(1, turns // outputs)


def _pixels_to_join(problem: ConvProblem, program: Program) -> int:
    shape, specs = problem.shape, problem.tensors
    if (
        not shape.is_pointwise
        or problem.fusion
        or not _can_be_restated(problem, program, _BY_CHANNEL)
    ):
        return 1
    pixels = math.prod(shape.src_dims) // shape.ic
    count, ends = _wanted_pixels(problem, program, pixels), (problem.factors[0], problem.result)
    if count == 1 or pixels % count:
        return 1
    return count if all(lies_as(specs[name].layout("axb"), "axb") for name in ends) else 1


def with_joined_pixels(problem: ConvProblem, program: Program) -> tuple[ConvProblem, Program]:
    """Takes a few pixels in a row for one, with that many times the groups."""
    shape, count = problem.shape, _pixels_to_join(problem, program)
    if count == 1:
        return problem, program
    pixels = math.prod(shape.src_dims) // shape.ic // count
    channels = shape.ic * count, shape.oc * count
    wider = ConvShape(1, *channels, (Axis(pixels, pixels, 1),), shape.groups * count, True)
    whole = replace(problem, shape=wider, tags=("axb", "any", "axb"), strides=((), (), ()))
    stand_ins = _stand_ins(problem, whole, program, "axb")
    constants = program.inputs.keys() - stand_ins.keys()
    inputs = {name: np.resize(program.inputs[name], whole.tensors[name].dims) for name in constants}
    return whole, program.view(stand_ins, inputs)
