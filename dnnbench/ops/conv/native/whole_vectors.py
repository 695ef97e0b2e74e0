"""Takes the padding of a blocked layout for more groups, where several fit one vector.

Their inputs and weights are zeros, so their results are the zeros that the padding must hold.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native import cpus
from dnnbench.native.epilogue import keeps_zero
from dnnbench.native.program import Place, Prepared, Program
from dnnbench.ops.conv.spec import ConvProblem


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


def with_padded_channels(
    problem: ConvProblem, program: Program, prepare: Callable[[ConvProblem, Program], Prepared]
) -> Prepared:
    shape, tag = problem.shape, f"aBx{program.isa.lanes}b"
    if not _is_suitable(problem, program, tag):
        return prepare(problem, program)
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
    inputs = {
        name: np.zeros(whole.tensors[name].dims, values.dtype)
        for name, values in program.inputs.items()
        if name in ("wei", "bias")
    }
    for name, values in inputs.items():
        values[: len(program.inputs[name])] = program.inputs[name]
    with program.view(stand_ins, inputs) as inner:
        return prepare(whole, inner)
