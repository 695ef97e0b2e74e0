"""Its inputs, and what it must give."""

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.dtypes import FLOATS, INTEGER_RANGES, TYPES
from dnnbench.core.expected import Expected
from dnnbench.core.interval import Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.reorder.spec import ReorderProblem
from dnnbench.reference.memory_bound import (
    Filling,
    expected_result,
    parameter,
    part,
    through_f32,
)


def reference(problem: ReorderProblem, inputs: Tensors) -> dict[str, Expected]:
    if problem.types[0] == problem.types[1] == "s32" and len(inputs) == 1:
        return {"dst": Expected.exactly(inputs["src"])}

    def compute(piece: Piece) -> Interval:
        values = part(inputs, "src", piece)
        x = through_f32(values) if problem.types[0] == "s32" else Interval.point(values)
        if "src_scale" not in inputs and "src_zero_point" not in inputs:
            return x
        scale = parameter(inputs, "src_scale", problem.shape, piece, 1.0)
        return x.affine(
            scale, -scale * parameter(inputs, "src_zero_point", problem.shape, piece, 0.0)
        )

    return expected_result(problem, inputs, compute)


def fill(problem: ReorderProblem, filling: Filling) -> None:
    """Real values span the result's range, and a few pass it. Many hard ones pass it, or lie
    halfway between two."""
    source, result = filling.sources["src"], TYPES[problem.types[1]]
    if source.spec.dtype in FLOATS and not filling.is_exact:
        values = source.gaussian(min(result.highest, 256) / (1 if filling.is_hard else 4))
        if filling.is_hard:
            flat = values.reshape(-1)
            flat[::3] = np.rint(flat[::3].astype(float)) + 0.5
        elif problem.types[1] in INTEGER_RANGES and result.bits <= 8:
            source.with_outliers(values, 2 * result.highest, 16 * result.highest)
        filling.values["src"] = values
    filling.add_subnormals("src")
    filling.add_specials("src", source.spec.elements // 16)
