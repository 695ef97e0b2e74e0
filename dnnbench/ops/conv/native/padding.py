"""Pads the source in memory where a filter is so large that tap classes would not fit there.

The tables of a plan have an entry for each class and tap, and a padded filter has about as many
classes as taps. Without padding it has one, at the price of multiplying the zeros.
"""

import math
from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.dtypes import INTEGER_RANGES, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.loops.reorder import Matrix, plan_reorder
from dnnbench.native.microkernels import WORD_BYTES
from dnnbench.native.program import Place, Program
from dnnbench.native.reorders import reorder_call
from dnnbench.ops.conv.native.geometry import class_table_size
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.window import Axis, ConvShape
from dnnbench.toolchain.tensors import Tensor

# Each of a few channels has entries of its own. More share theirs, this many at a time.
_CHANNELS_PER_ENTRY = 8


def needs_padding(problem: ConvProblem, program: Program) -> bool:
    data, reads_input = problem.tensors[problem.factors[0]], problem.direction != "BWD_D"
    channels = data.dims[1] // problem.shape.groups
    copies = channels if channels < cpus.FEWEST_BAND_ROWS else channels // _CHANNELS_PER_ENTRY
    if class_table_size(problem.shape, reads_input) * copies <= cpus.MOST_CLASS_ENTRIES:
        return False
    has_border = padded_shape(problem.shape, reads_input) != problem.shape
    return has_border and _holds_zero_point(problem, program.inputs)


def _holds_zero_point(problem: ConvProblem, inputs: Tensors) -> bool:
    zero = inputs.get("src_zero_point", np.zeros(1))
    low, high = INTEGER_RANGES.get(problem.tensors[problem.factors[0]].dtype, (0, 0))
    return bool(((low <= zero) & (zero <= high)).all())


def why_not_padded(problem: ConvProblem, inputs: Tensors) -> str | None:
    """For the kernels that multiply padding by choice."""
    if problem.is_float and not np.isfinite(inputs["wei"]).all():
        return "the padding would turn a weight that is not finite into NaN"
    return None if _holds_zero_point(problem, inputs) else "the source cannot hold its zero point"


def _padded(axis: Axis, forward: bool) -> tuple[Axis, int]:
    """Also returns how many pixels come before the source's own."""
    if forward:
        size = axis.padding + axis.input + max(axis.right_padding, 0)
        return replace(axis, input=size, padding=0), axis.padding
    before = ceil_div(max(axis.span - 1 - axis.padding, 0), axis.stride)
    size = before + max(axis.output, (axis.input - 1 + axis.padding) // axis.stride + 1)
    return replace(axis, output=size, padding=axis.padding + before * axis.stride), before


def padded_shape(shape: ConvShape, forward: bool) -> ConvShape:
    return replace(shape, axes=tuple(_padded(axis, forward)[0] for axis in shape.axes))


def _has_dense_lines(layout: Layout) -> bool:
    return not layout.blocks and (layout.strides[1], layout.strides[-1]) == (1, layout.dims[1])


def _as_lines(place: Place) -> Place:
    """With each line of the image for one long pixel."""
    mb, channels, *others, width = place.layout.dims
    return replace(place, layout=Layout((mb, channels * width, *others), place.layout.strides[:-1]))


def with_padded_source(problem: ConvProblem, program: Program, stride: int = 0) -> ConvProblem:
    """Adds the step that copies the source into the one of the problem that it returns. There its
    pixels are dense, or `stride` elements apart. A word may be read past the last."""
    spec, reads_input = problem.tensors[problem.factors[0]], problem.direction != "BWD_D"
    starts = [_padded(axis, reads_input)[1] for axis in problem.shape.axes]
    padded = replace(problem, shape=padded_shape(problem.shape, reads_input))
    whole = replace(padded.tensors[spec.name], tag="axb", strides=())
    mb, channels, *image = whole.dims
    spaced = Layout.from_tag((mb, stride or channels, *image), "axb")
    layout, size = replace(spaced, dims=whole.dims), spaced.size * item_bytes(spec.dtype)

    buffer = program.memory.allocate(
        "the padded source", round_up(size + WORD_BYTES, cpus.CACHE_LINE)
    )
    tensor = Tensor(whole, layout, buffer)
    if (zero := program.inputs.get("src_zero_point", np.zeros(1))).any():
        tensor.write(np.broadcast_to(zero.reshape(-1, *[1] * len(image)), whole.dims))
    offset = sum(map(math.prod, zip(starts, layout.strides[2:], strict=True)))
    corner = tensor.address + offset * item_bytes(spec.dtype)
    inside = Place(corner, replace(layout, dims=spec.dims), spec.dtype)
    given = program.place(spec, "axb")
    places = given, inside
    if all(_has_dense_lines(each.layout) for each in places):
        places = _as_lines(given), _as_lines(inside)
    read, written = (Matrix.of(each.layout, each.dtype) for each in places)
    plan = plan_reorder(read, written, program.target)
    program.step([reorder_call(program, plan, given.buffer, inside.buffer)], plan.tasks)
    program.notes.append(f"The time includes a copy of {spec.name} that holds its padding.")
    program.stand_ins[spec.name] = Place(tensor.address, layout, spec.dtype)
    if reads_input:
        return replace(padded, tags=("axb", *problem.tags[1:]), strides=((), *problem.strides[1:]))
    return replace(padded, tags=(*problem.tags[:2], "axb"), strides=(*problem.strides[:2], ()))
