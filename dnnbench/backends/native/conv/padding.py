"""Pads the source in memory where a filter is so large that tap classes would not fit there.

The tables of a plan have an entry for each class and tap, and a padded filter has about as many
classes as taps. Without padding it has one, at the price of multiplying the zeros.
"""

import math
from dataclasses import replace

import numpy as np

from dnnbench.backends.native import cpus
from dnnbench.backends.native.loops.window import class_table_size
from dnnbench.backends.native.program import Place, Program
from dnnbench.backends.native.reorders import reorder
from dnnbench.core.dtypes import INTEGER_RANGES, item_bytes
from dnnbench.core.values import ceil_div
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.shape import Axis
from dnnbench.toolchain.tensors import Tensor

# Each of a few channels has entries of its own. More share theirs, this many at a time.
_CHANNELS_PER_ENTRY = 8


def needs_padding(problem: ConvProblem, program: Program) -> bool:
    data, reads_input = problem.tensors[problem.factors[0]], problem.direction != "BWD_D"
    channels = data.dims[1] // problem.shape.groups
    copies = channels if channels < cpus.FEWEST_BAND_ROWS else channels // _CHANNELS_PER_ENTRY
    if class_table_size(problem.shape, reads_input) * copies <= cpus.MOST_CLASS_ENTRIES:
        return False
    zero = program.inputs.get("src_zero_point", np.zeros(1))
    low, high = INTEGER_RANGES.get(data.dtype, (0, 0))
    has_border = any(_padded(axis, reads_input)[0] != axis for axis in problem.shape.axes)
    return has_border and bool(((low <= zero) & (zero <= high)).all())


def _padded(axis: Axis, forward: bool) -> tuple[Axis, int]:
    """Also returns how many pixels come before the source's own."""
    if forward:
        size = axis.padding + axis.input + max(axis.right_padding, 0)
        return replace(axis, input=size, padding=0), axis.padding
    before = ceil_div(max(axis.span - 1 - axis.padding, 0), axis.stride)
    size = before + max(axis.output, (axis.input - 1 + axis.padding) // axis.stride + 1)
    return replace(axis, output=size, padding=axis.padding + before * axis.stride), before


def with_padded_source(problem: ConvProblem, program: Program) -> ConvProblem:
    """Adds the step that copies the source into the one of the problem that it returns."""
    spec, reads_input = problem.tensors[problem.factors[0]], problem.direction != "BWD_D"
    axes, starts = zip(*(_padded(a, reads_input) for a in problem.shape.axes), strict=True)
    padded = replace(problem, shape=replace(problem.shape, axes=axes))
    whole = replace(padded.tensors[spec.name], tag="axb", strides=())

    tensor = Tensor(whole, layout := whole.layout())
    zero = program.inputs.get("src_zero_point", np.zeros(1)).reshape(-1, *[1] * len(axes))
    tensor.write(np.broadcast_to(zero, whole.dims))
    program.memory.buffers.append(tensor.buffer)
    offset = sum(map(math.prod, zip(starts, layout.strides[2:], strict=True)))
    corner = tensor.address + offset * item_bytes(spec.dtype)
    inside = Place(corner, replace(layout, dims=spec.dims), spec.dtype)
    reorder(program, spec.name, program.place(spec, "axb"), inside)
    program.stand_ins[spec.name] = Place(tensor.address, layout, spec.dtype)
    program.notes.append("The filter is so large that the source is padded in memory.")
    if reads_input:
        return replace(padded, tags=("axb", *problem.tags[1:]), strides=((), *problem.strides[1:]))
    return replace(padded, tags=(*problem.tags[:2], "axb"), strides=(*problem.strides[:2], ()))
