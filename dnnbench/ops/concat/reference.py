"""Inputs for a concatenation, and what it must give."""

import numpy as np

from dnnbench.core.arrays import Tensors, starts_of
from dnnbench.core.dtypes import BYTES, FLOATS
from dnnbench.core.expected import Expected
from dnnbench.core.interval import Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.concat.spec import ConcatProblem
from dnnbench.reference.memory_bound import Filling, expected_result, through_f32


def reference(problem: ConcatProblem, inputs: Tensors) -> dict[str, Expected]:
    axis, sources = problem.axis, [inputs[spec.name] for spec in problem.sources]
    sizes = np.array([each.shape[axis] for each in sources])
    factors = np.repeat(problem.factors, sizes).reshape(-1, *[1] * (sources[0].ndim - 1 - axis))

    def compute(piece: Piece) -> Interval:
        first, end = piece[axis].start, piece[axis].stop
        spans = (slice(max(0, first - at), max(0, end - at)) for at in starts_of(sizes))
        own = ((*piece[:axis], span, *piece[axis + 1 :]) for span in spans)
        parts = [each[at].astype(float) for each, at in zip(sources, own, strict=True)]
        joined = np.concatenate(parts, axis)
        if problem.attributes.scales:
            return through_f32(joined).affine(factors[piece[axis]])
        is_copy = problem.src_type == problem.result_type
        return Interval.point(joined) if is_copy else through_f32(joined)

    return expected_result(problem, inputs, compute)


def fill(problem: ConcatProblem, filling: Filling) -> None:
    for spec in problem.sources:
        if problem.src_type in FLOATS and problem.result_type in BYTES and not filling.is_exact:
            # Some of these saturate.
            filling.values[spec.name] = filling.sources[spec.name].gaussian(100)
        filling.add_specials(spec.name, spec.elements // 10)
