"""The reference for block weights, and for activations that a kernel rounds to 8 bits.

Under q8 the reference rounds src too, and keeps the bound of a sum, in which a block's minimum is a
term. Under any, with a step t for each block, a result may also be off by 6.5 deviations of
sqrt(sum((w t)^2) / 12), and by what scales in f16 add.
"""

from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.dtypes import TYPES
from dnnbench.core.interval import Interval
from dnnbench.ops.matmul.spec import SMALLEST_BLOCK, MatmulProblem
from dnnbench.reference import bounds

LARGEST_CODE = 127
# A value this near to halfway between two codes may round to either.
TIE_DISTANCE = 2.0**-15
# A scale, its products with two others, a conversion, the offset and the bias may each round.
_FURTHER_ROUNDINGS = 6
# Gaussian errors pass this many deviations once in 10^10 results.
_DEVIATIONS = 6.5
_F16_ROUNDOFF = TYPES["f16"].roundoff
_MANTISSA_BITS = 53


def quantum(values: Array) -> float:
    """The largest power of two that divides them all."""
    fractions, exponents = np.frexp(values[(values != 0) & np.isfinite(values)].astype(float))
    whole = np.ldexp(fractions, _MANTISSA_BITS).astype(np.int64)
    return float(np.ldexp(whole & -whole, exponents - _MANTISSA_BITS).min(initial=np.inf))


def has_f16_fields(problem: MatmulProblem) -> bool:
    """Q8_0 and Q8_1 do. Q8_K and ONNX Runtime keep their scales in f32."""
    return problem.has_blocks and problem.activation_block == SMALLEST_BLOCK


def in_steps(problem: MatmulProblem, src: Array) -> tuple[Array, Array]:
    """Each block's step, as f32 has it, and the block's values in units of the exact step."""
    blocks = src.astype(np.float32).reshape(*src.shape[:-1], -1, problem.activation_block)
    largest = np.abs(blocks).max(-1, keepdims=True)
    gain = LARGEST_CODE / np.where(largest > 0, largest, 1).astype(float)
    return largest / np.float32(LARGEST_CODE), blocks * gain


@dataclass
class Weights:
    """A piece of wei in float64, as K by N. `offsets` has a row for each 32 of k."""

    values: Array
    sizes: Array
    quantum: float
    offsets: Array | None = None


class Activations:
    """A piece of src as a kernel multiplies it. `sums` are of each 32 values, `steps` are each
    value's, and `ties` has the step where a value may round either way."""

    def __init__(self, problem: MatmulProblem, src: Array) -> None:
        step, exact = in_steps(problem, src)
        codes, narrow = np.rint(exact), np.float16 if has_f16_fields(problem) else np.float32
        self.steps = np.broadcast_to(step, exact.shape).reshape(src.shape)
        self.is_finite = np.isfinite(step.astype(narrow)).all((-2, -1))[..., None]
        if problem.quantizer != "q8":
            self.values, self.ties = src.astype(float), None
            self.sums = self._by_block(self.values)
            self.is_lossless = bool((codes * step == src.reshape(exact.shape)).all())
            self.quantum = quantum(self.values)
            return
        self.values = (codes * step.astype(narrow).astype(float)).reshape(src.shape)
        sums = self._by_block((codes * step.astype(float)).reshape(src.shape))
        self.sums = sums.astype(np.float32).astype(narrow).astype(float)
        is_tie = (np.abs(exact - codes) > 0.5 - TIE_DISTANCE).reshape(src.shape)
        self.ties = self.steps * is_tie if is_tie.any() else None
        self.quantum = min(quantum(step.astype(narrow)), quantum(self.sums))

    @staticmethod
    def _by_block(values: Array) -> Array:
        return np.asarray(values.reshape(*values.shape[:-1], -1, SMALLEST_BLOCK).sum(-1))


def _of_any_quantizer(src: Activations, wei: Weights, parts: list[Array]) -> Array:
    """Each value errs evenly within half a step, and a scale in f16 by its rounding."""
    whole = wei.values + (0 if wei.offsets is None else wei.offsets.repeat(SMALLEST_BLOCK, -2))
    variance = (src.steps**2.0 / 12 + (_F16_ROUNDOFF * src.values) ** 2) @ whole**2
    return np.asarray(_DEVIATIONS * np.sqrt(variance) + 2 * _F16_ROUNDOFF * sum(map(np.abs, parts)))


def product(problem: MatmulProblem, src: Activations, wei: Weights, bias: Array) -> Interval:
    parts = [src.values @ wei.values, *([] if wei.offsets is None else [src.sums @ wei.offsets])]
    value, magnitude = sum(parts, bias), np.abs(src.values) @ wei.sizes + np.abs(bias)
    radius = bounds.sum_radius(value, magnitude, problem.terms + _FURTHER_ROUNDINGS)
    # A kernel's terms differ a little from these, such as by the rounding of a block's sum.
    unit = min(src.quantum * wei.quantum, quantum(bias))
    radius[2 * magnitude < bounds.LARGEST_EXACT_SUM * unit] = 0
    if src.ties is not None:
        radius += (1 + _F16_ROUNDOFF) * src.ties @ wei.sizes
        if wei.offsets is not None and has_f16_fields(problem):
            has_tie = src.ties.reshape(*src.sums.shape, -1).any(-1)
            radius += 2 * _F16_ROUNDOFF * (np.abs(src.sums) * has_tie) @ np.abs(wei.offsets)
    if problem.quantizer == "any" and not src.is_lossless:
        radius += _of_any_quantizer(src, wei, parts)
    is_undefined = np.broadcast_to(~src.is_finite & problem.rounds_activations, value.shape)
    return Interval.point(value).widened(radius).freed(is_undefined)
