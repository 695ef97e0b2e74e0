"""Convolution on a copy of the source that holds its padding, so that all pixels use all taps.

That multiplies the zeros, but pays in two cases. A plan's tables have an entry for each class and
tap, which for a very large filter would not fit in memory. And a matrix unit loads 16 evenly spaced
pixels at once, which the tap classes of a border lack.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import INTEGER_RANGES, item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.implementation import Implementation
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Place, Program
from dnnbench.native.reorder_plans import Matrix, plan_reorder
from dnnbench.native.reorders import add_reorder_step
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.ops.conv.native.direct import Stage, transposing_blocks
from dnnbench.ops.conv.native.geometry import Geometry, class_table_size, geometry_of
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.window import Axis, ConvShape
from dnnbench.toolchain.tensors import Tensor

# Each of a few channels has entries of its own. More share theirs, this many at a time.
_CHANNELS_PER_ENTRY = 8


def needs_padding(problem: ConvProblem, program: Program) -> bool:
    data, reads_input = problem.tensors[problem.factors[0]], problem.direction != "BWD_D"
    channels = data.dims[1] // problem.shape.groups
    copies = channels if channels < cpus.FEWEST_BLOCK_ROWS else channels // _CHANNELS_PER_ENTRY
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
    add_reorder_step(program, plan, given.buffer, inside.buffer)
    program.notes.append(f"The time includes a copy of {spec.name} that holds its padding.")
    program.stand_ins[spec.name] = Place(tensor.address, layout, spec.dtype)
    if reads_input:
        return replace(padded, tags=("axb", *problem.tags[1:]), strides=((), *problem.strides[1:]))
    return replace(padded, tags=(*problem.tags[:2], "axb"), strides=(*problem.strides[:2], ()))


def _slab_taps(geometry: Geometry, kernel: Microkernel) -> float:
    """The taps of all slabs. Each class ends with one that is not full, and starts with a call."""
    counts = np.bincount(geometry.classes, minlength=len(geometry.uses)) * geometry.shape.mb
    return float((counts / kernel.slab_rows + cpus.SLABS_LOST_PER_CLASS) @ geometry.uses.sum(1))


class ConvPadded(Implementation[ConvProblem]):
    """For a matrix unit that tap classes or few channels would leave idle.

    Where a pixel is less than whole steps, the taps of one row of the filter become further
    channels, of pixels that overlap.
    """

    name, switch = "conv_padded", "padded"

    @cached_property
    def _plain(self) -> ConvBrgemm:
        return ConvBrgemm(self.problem, self.target)

    @property
    def _source_type(self) -> str:
        return self.problem.tensors[self.problem.factors[0]].dtype

    @property
    def _can_fold(self) -> bool:
        shape, across = self.problem.shape, self.problem.shape.axes[-1]
        is_ragged = shape.ic * item_bytes(self._source_type) % cpus.CACHE_LINE > 0
        is_adjacent = shape.groups == 1 and across.kernel > 1 and not across.dilation
        return self.problem.is_forward and is_ragged and is_adjacent

    def why_impossible(self) -> str | None:
        shape = self.problem.shape
        if shape.is_depthwise or not self._plain.kernel.is_matrix_unit:
            return "it serves a matrix unit"
        if self._plain.kernel.a_type != self._source_type:
            return "the source must be converted"
        has_border = padded_shape(shape, self.problem.is_forward) != shape
        return None if has_border or self._can_fold else "it has no padding"

    def why_slower(self) -> str | None:
        given, kernel = self._plain.given, self._plain.kernel
        geometry, shape = given.geometry, given.geometry.shape
        if self._can_fold:
            return None
        padded = geometry_of(padded_shape(shape, geometry.is_forward), geometry.is_forward)
        steps = shape.groups * ceil_div(geometry.inputs, kernel.kr)
        per_tap = steps * ceil_div(geometry.outputs, kernel.lanes) * kernel.slab_rows * kernel.slots
        saved = (_slab_taps(geometry, kernel) - _slab_taps(padded, kernel)) * per_tap
        copied = given.source.bytes / self.target.isa.vector_bytes
        gains = saved > cpus.STEP_COST + copied * cpus.PADDING_COST
        return None if gains else "the copy would cost more than the borders do"

    def why_not_with(self, inputs: Tensors) -> str | None:
        return why_not_padded(self.problem, inputs)

    def _folded(self, program: Program) -> str:
        """What fills the last word meets zero weights. For integers that may be the next pixel, but
        a float there could be NaN."""
        shape, per_word = self.problem.shape, WORD_BYTES // item_bytes(self._source_type)
        width = shape.axes[-1].kernel
        is_filled = self.problem.is_float and width * shape.ic % per_word
        stride = round_up(shape.ic, per_word) if is_filled else shape.ic
        channels = round_up(width * stride, per_word)
        padded = with_padded_source(self.problem, program, stride)
        *others, across = padded.shape.axes
        across = Axis(across.input - width + 1, across.output, 1, across.stride)
        folded = replace(
            padded,
            shape=replace(shape, ic=channels, axes=(*others, across)),
            strides=((), *padded.strides[1:]),
        )

        def by_tap(values: Array) -> Array:
            """From (..., tap, channel)."""
            whole = np.zeros((*values.shape[:-2], channels), values.dtype)
            taps, within = np.indices(values.shape[-2:])
            whole[..., taps * stride + within] = values
            return whole

        inputs = dict(program.inputs)
        weights = by_tap(np.moveaxis(inputs["wei"].reshape(shape.oc, shape.ic, -1, width), 1, -1))
        inputs["wei"] = weights.swapaxes(1, 2).reshape(folded.shape.wei_dims)
        if (zeros := inputs.get("src_zero_point", np.zeros(1))).size > 1:
            inputs["src_zero_point"] = by_tap(np.tile(zeros.ravel(), (width, 1)))
        source = padded.factors[0]
        copy = program.place(padded.tensors[source])
        layout = replace(copy.layout, dims=folded.shape.src_dims)
        stage = Stage(folded, layout, transposing_blocks(folded, self.target))
        inner = program.view({source: replace(copy, layout=layout)}, inputs)
        return ConvBrgemm(folded, self.target, stage).prepare(inner)

    def prepare(self, program: Program) -> str:
        if self._can_fold:
            return self._folded(program)
        return ConvBrgemm(with_padded_source(self.problem, program), self.target).prepare(program)
