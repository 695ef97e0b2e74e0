"""How far a sum in f32 may be from the exact one.

With n terms, their sum s and the sum S of their magnitudes, (n + 1) u S is the worst case. For
long sums that would hide inputs cut to bf16. But each addition errs by about 0.4 u times the
partial sum, and these errors add like a random walk. Terms of mixed sign keep the partial sums
near S / sqrt(n), for a deviation of 0.4 to 1.3 u S: 12 is nine deviations of the worst. Terms of
one sign make them grow to s, for a deviation of 0.25 u sqrt(n) |s|.
"""

import math

import numpy as np

from dnnbench.core.arrays import Array, Tensors, slices, widened
from dnnbench.core.expected import Expected
from dnnbench.core.interval import ROUNDOFF, SMALLEST_F32, SMALLEST_NORMAL_F32, Interval
from dnnbench.core.pieces import pieces
from dnnbench.spec.problem import Problem

LARGEST_EXACT_SUM = 2**24
# What --attr-fpmath lets a backend round both factors to.
FPMATH_ROUNDOFF = {"strict": 0, "tf32": 2.0**-10, "f16": 2.0**-11, "bf16": 2.0**-8, "any": 2.0**-8}
_WANDERING_ERROR = 12
_DRIFTING_ERROR = 2
_ELEMENTS_AT_ONCE = 1 << 19


def sum_radius(value: Array, magnitude: Array, terms: int) -> Array:
    """`magnitude` is the sum of the terms' absolute values. Any order of addition fits."""
    likely = _WANDERING_ERROR * magnitude + _DRIFTING_ERROR * math.sqrt(terms) * np.abs(value)
    worst = (terms + 1) * magnitude
    return np.asarray(ROUNDOFF * np.minimum(likely, worst) + terms * SMALLEST_F32)


def product_radius(
    problem: Problem, value: Array, magnitude: Array, terms: int, factor: float
) -> Array:
    """For a sum of products, with what the problem's types and modes allow besides. `factor` is the
    largest value that a subnormal is multiplied by."""
    radius, attributes = sum_radius(value, magnitude, terms), problem.attributes
    specs = problem.tensors.values()
    types = {spec.dtype for spec in specs if spec.is_data or spec.name.endswith("wei")}
    narrowing = FPMATH_ROUNDOFF[attributes.fpmath]
    if attributes.accumulation in ("relaxed", "any"):
        # Partial sums may then be kept in the type of a tensor.
        narrowing += max(FPMATH_ROUNDOFF.get(dtype, 0) for dtype in types)
    if narrowing:
        radius += 3 * narrowing * magnitude
    if narrowing or "bf16" in types:
        # The bf16 instructions take subnormal inputs and results for zero.
        radius += terms * SMALLEST_NORMAL_F32 * (1 + factor)
    return radius


def largest(values: Array) -> float:
    return max(abs(float(values.max(initial=0))), abs(float(values.min(initial=0))))


def are_powers_of_two(values: Array | float) -> bool:
    return bool(np.all(np.frexp(values)[0] == 0.5))


def are_small_integers(*tensors: Array) -> bool:
    """Whether all values are whole and fit 8 bits, so that even bf16 holds them."""
    for tensor in tensors:
        flat = tensor.reshape(-1)
        for part in slices(len(flat), _ELEMENTS_AT_ONCE):
            values = widened(flat[part])
            if not np.array_equal(values, values.astype(np.int8)):
                return False
    return True


def bias_gradient(problem: Problem, inputs: Tensors) -> dict[str, Expected]:
    """The sum of each channel of diff_dst, if the problem asks for it."""
    if "diff_bias" not in problem.tensors:
        return {}
    spec, diff_dst = problem.tensors["diff_bias"], inputs["diff_dst"]
    sums, magnitudes, pixels = np.zeros(spec.dims), np.zeros(spec.dims), range(2, diff_dst.ndim)
    for piece in pieces(diff_dst.shape):
        values = diff_dst[piece].astype(float)
        sums += values.sum((0, *pixels))
        magnitudes += np.abs(values).sum((0, *pixels))
    x, terms = Interval.point(sums), diff_dst.size // spec.elements + 1
    if not are_small_integers(diff_dst) or largest(magnitudes) >= LARGEST_EXACT_SUM:
        x = x.widened(product_radius(problem, sums, magnitudes, terms, 1))
    return {spec.name: x.stored_as(spec.dtype)}
