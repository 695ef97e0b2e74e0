"""The range of values that a correct f32 kernel may produce, carried through its operations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dnnbench.core.arrays import Array, rounded, widened
from dnnbench.core.dtypes import INTEGER_RANGES, MINIFLOATS, TYPES
from dnnbench.core.expected import Expected

ROUNDOFF = TYPES["f32"].roundoff
SMALLEST_F32 = 2.0**-149
SMALLEST_NORMAL_F32 = 2.0**-126
_LARGEST_F32 = TYPES["f32"].highest
# The largest f32 below 2^31. A kernel that saturates in f32 stops there.
_LARGEST_S32_IN_F32 = 2147483520
# A scale, its product with another, a conversion, a multiplication and an addition may each round.
_ROUNDINGS_PER_STEP = 5
# Eight times the ratio of the roundoffs, since the reference itself has no more digits than f64.
_F64_ALLOWANCE = 8 * TYPES["f64"].roundoff / ROUNDOFF

Operand = Array | float


def _fits_f32(values: Operand) -> Array:
    return np.asarray(np.asarray(values, np.float32) == values)


@dataclass(frozen=True)
class Interval:
    """`value` is the exact result. With `strict`, a step whose result fits f32 must be exact.

    `free` marks points that may be NaN or not, depending on rounding.
    """

    value: Array
    low: Array
    high: Array
    strict: bool = True
    free: Array | None = None

    @staticmethod
    def point(value: Array, strict: bool = True) -> "Interval":
        return Interval(value, value, value, strict)

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def magnitude(self) -> Array:
        if self.is_point:
            return np.abs(self.value)
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))

    def moved(self, move: Callable[[Array], Array]) -> "Interval":
        """In another shape."""
        value, free = move(self.value), None if self.free is None else move(self.free)
        low, high = (value, value) if self.is_point else (move(self.low), move(self.high))
        return Interval(value, low, high, self.strict, free)

    def freed(self, where: Array) -> "Interval":
        if not where.any():
            return self
        return replace(self, free=where if self.free is None else self.free | where)

    def widened(self, radius: Array) -> "Interval":
        finite = np.isfinite(radius)
        # One infinite end makes the radius infinite, which tells nothing of the other end's.
        unbounded = ~finite & (np.isfinite(self.low) | np.isfinite(self.high))
        radius = np.where(finite, radius, 0)
        if not radius.any():
            return self.freed(unbounded)
        return replace(self, low=self.low - radius, high=self.high + radius).freed(unbounded)

    def mapped(self, function: Callable[[Array], Array], *turns: Operand) -> "Interval":
        """Through an exact function that is monotonic except at the given arguments."""

        def in_f32_range(argument: Array) -> Array:
            result = function(argument)
            overflows = np.abs(result) > _LARGEST_F32
            return np.where(overflows, result * np.inf, result) if overflows.any() else result

        value = in_f32_range(self.value)
        if self.is_point:
            return replace(self, value=value, low=value, high=value)
        arguments = [self.low, self.high, *(np.clip(turn, self.low, self.high) for turn in turns)]
        results = [in_f32_range(argument) for argument in arguments]
        low, high = reduce(np.minimum, results), reduce(np.maximum, results)
        mapped = replace(self, value=value, low=low, high=high)
        undefined = np.isnan(low)
        if not undefined.any():
            return mapped
        return mapped.freed(undefined & ~np.isnan(reduce(np.fmin, results)))

    def rounded(self, *terms: Operand) -> "Interval":
        """Allows for the rounding of a step that gave this result by adding up the terms."""
        size = reduce(np.add, map(np.abs, terms)) if terms else self.magnitude
        radius = _ROUNDINGS_PER_STEP * ROUNDOFF * size + SMALLEST_F32 * (size > 0)
        if self.strict:
            fitting = map(_fits_f32, (self.value, *terms))
            radius = np.where(reduce(np.logical_and, fitting, self.low == self.high), 0, radius)
        return self.widened(np.broadcast_to(radius, self.value.shape))

    def affine(self, scale: Operand, shift: Operand = 0.0) -> "Interval":
        result = self.mapped(lambda x: x * scale + shift)
        return result.rounded(self.magnitude * scale, shift)

    def stored_as(self, dtype: str) -> Expected:
        """Rounding and saturation are monotonic, so the ends bound every stored value."""
        if dtype == "f64":
            return self._stored_as_f64()
        value = widened(rounded(self.value, dtype))
        if dtype in MINIFLOATS:
            return self._stored_as_minifloat(value, dtype)
        if self.is_point:
            low = high = value
        else:
            low, high = widened(rounded(self.low, dtype)), widened(rounded(self.high, dtype))
        if dtype not in INTEGER_RANGES:
            return Expected(value, low, high, self.free)
        if dtype == "s32":
            low = np.minimum(low, _LARGEST_S32_IN_F32)
        return Expected(value, low, high, self.freed(np.isnan(self.value)).free)

    def _stored_as_f64(self) -> Expected:
        """The allowances shrink with the roundoff. Of an overflow in f32, only that is known."""
        value = self.value
        beyond = np.clip(value, -_LARGEST_F32, _LARGEST_F32)
        ends = (
            np.where(np.isnan(value), end, value + (end - value) * _F64_ALLOWANCE)
            for end in (self.low, self.high)
        )
        low, high = (
            np.where(np.isinf(value), outermost(value, beyond), end)
            for outermost, end in zip((np.minimum, np.maximum), ends, strict=True)
        )
        return Expected(value, low, high, self.free)

    def _stored_as_minifloat(self, value: Array, dtype: str) -> Expected:
        """A kernel may round once, or twice by way of f16. Where an overflow gives NaN for only
        some of these, or the type has no NaN to give, anything passes."""
        ends = (self.low, self.high, rounded(self.low, "f16"), rounded(self.high, "f16"))
        stored = [widened(rounded(end, dtype)) for end in ends]
        low, high = reduce(np.minimum, stored), reduce(np.maximum, stored)
        is_nan = np.isnan(value)
        doubtful = np.isnan(low) & ~(is_nan & np.isnan(reduce(np.fmin, stored)))
        return Expected(
            value, low, high, self.freed(doubtful | np.isnan(self.value) & ~is_nan).free
        )
