"""What the programs of layer and group normalization share.

Statistics take one pass, with sums around zero. Only where the mean is large enough for these to
cancel does a second pass go around it.
"""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.native.loops.lines import add_reduction
from dnnbench.native.loops.results import as_f32, in_order, written_as
from dnnbench.native.program import Fields, Place, Program
from dnnbench.spec.normalization import NormProblem


def channel_values(program: Program, problem: NormProblem) -> Fields:
    """The scale and the shift in f32, or what stands for them."""
    channels, fields = problem.tensors["src"].dims[problem.channel_dim], {}
    for name, neutral in (("scale", 1), ("shift", 0)):
        if spec := problem.tensors.get(name):
            fields[name] = as_f32(program, name, program.place(spec)).address
        else:
            fields[name] = program.constant(name, np.full(channels, neutral, np.float32))
    return fields


def statistics(program: Program, problem: NormProblem, outputs: ExitStack) -> dict[str, int]:
    """Those that the problem has, in the order of their lines."""
    fields = {}
    for spec in filter(None, map(problem.tensors.get, ("mean", "variance"))):
        layout = spec.laid_out("abx")
        if not spec.is_written:
            fields[spec.name] = in_order(program, spec, layout).address
        else:
            fields[spec.name] = outputs.enter_context(written_as(program, spec, layout)).address
    return fields


def parameter_sums(program: Program, parts: int, channels: int) -> Place:
    """The partial sums of diff_scale, and then those of diff_shift."""
    return program.temporary(
        "the partial gradients", Layout.from_tag((2, parts, channels), "abc"), "f32"
    )


def add_parameter_gradients(program: Program, problem: NormProblem, sums: Place) -> None:
    """From their `parameter_sums`. Both gradients are summed in one step."""
    _, parts, channels = sums.layout.dims
    layout, first = Layout.from_tag((parts, channels), "ab"), program.step_count
    for index, name in enumerate(("diff_scale", "diff_shift")):
        if spec := problem.tensors.get(name):
            own = Place(sums.address + index * layout.size * item_bytes("f32"), layout, "f32")
            result = replace(program.place(spec), layout=Layout.from_tag((1, channels), "ab"))
            add_reduction(program, "sum", own, [0], (), result)
    if "diff_scale" in problem.tensors and "diff_shift" in problem.tensors:
        program.join_steps(first)
