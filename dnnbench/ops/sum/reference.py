"""Inputs for a sum, and what it must give."""

from typing import Any

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.dtypes import BYTES, FLOATS
from dnnbench.core.expected import Expected
from dnnbench.core.interval import Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.sum.spec import SumProblem
from dnnbench.reference.bounds import (
    LARGEST_EXACT_SUM,
    are_powers_of_two,
    are_small_integers,
    sum_radius,
)
from dnnbench.reference.memory_bound import Filling, expected_result, part


def reference(problem: SumProblem, inputs: Tensors) -> dict[str, Expected]:
    sources, factors = problem.sources, problem.factors
    # The products are then whole multiples of the least factor, and may add up without rounding.
    is_exact = are_powers_of_two(np.abs(factors)) and are_small_integers(*inputs.values())
    largest_exact = LARGEST_EXACT_SUM * min(map(abs, factors)) * is_exact

    def compute(piece: Piece) -> Interval:
        total: Any = 0.0
        magnitude: Any = 0.0
        for spec, factor in zip(sources, factors, strict=True):
            term = factor * part(inputs, spec.name, piece)
            total, magnitude = total + term, magnitude + np.abs(term)
        radius = sum_radius(total, magnitude, len(sources) + 1)
        return Interval.point(total).widened(np.where(magnitude < largest_exact, 0, radius))

    return expected_result(problem, inputs, compute)


def fill(problem: SumProblem, filling: Filling) -> None:
    for spec in problem.sources:
        if spec.dtype in FLOATS and problem.result_type in BYTES and not filling.is_exact:
            # Partial sums leave the range of dst, and some come back into it.
            filling.values[spec.name] = filling.sources[spec.name].gaussian(100)
        filling.add_specials(spec.name, spec.elements // (10 * len(problem.src_types)))
