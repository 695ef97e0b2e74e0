"""conv_padded: a matrix unit, on a copy of the source that holds its padding.

A matrix unit loads 16 evenly spaced pixels at once, which the tap classes of a border lack. In the
copy all pixels use all taps. And where a pixel is less than whole steps, the taps of one row of the
filter become further channels, of pixels that overlap.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.values import ceil_div, round_up
from dnnbench.native import cpus
from dnnbench.native.implementation import Implementation
from dnnbench.native.microkernels import WORD_BYTES, Microkernel
from dnnbench.native.program import Prepared, Program
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.ops.conv.native.direct import Stage
from dnnbench.ops.conv.native.geometry import Geometry, geometry_of
from dnnbench.ops.conv.native.padding import padded_shape, why_not_padded, with_padded_source
from dnnbench.ops.conv.native.transposing import bands_for
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.spec.window import Axis


def _slab_taps(geometry: Geometry, kernel: Microkernel) -> float:
    """The taps of all slabs. Each class ends with one that is not full, and starts with a call."""
    counts = np.bincount(geometry.classes, minlength=len(geometry.uses)) * geometry.shape.mb
    return float((counts / kernel.slab_rows + cpus.SLABS_LOST_PER_CLASS) @ geometry.uses.sum(1))


class ConvPadded(Implementation[ConvProblem]):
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

    def _folded(self, program: Program) -> Prepared:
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
        stage = Stage(folded, layout, bands_for(folded, self.target))
        with program.view({source: replace(copy, layout=layout)}, inputs) as inner:
            return ConvBrgemm(folded, self.target, stage).prepare(inner)

    def prepare(self, program: Program) -> Prepared:
        if self._can_fold:
            prepared = self._folded(program)
        else:
            padded = with_padded_source(self.problem, program)
            prepared = ConvBrgemm(padded, self.target).prepare(program)
        return prepared._replace(problem=self.problem)
