"""The operations of a cell: exact, or with random errors about twice as large as a kernel's."""

import math

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.dtypes import INTEGER_RANGES, TYPES
from dnnbench.core.interval import ROUNDOFF
from dnnbench.ops.rnn.spec import QUANTIZATION, RnnProblem
from dnnbench.reference.bounds import FPMATH_ROUNDOFF

# Deviations: of a rounding, in roundoffs; of a logistic or a tanh; and of a state in bytes, in
# steps, since it may have been rounded the other way at a tie.
_ROUNDING, _FUNCTION, _BYTE = 0.8, 3e-7, 0.25
_KINK_DEVIATIONS, _DRAWN = 8, 1 << 18


class Arithmetic:
    """Without a seed it is exact, in f64."""

    def __init__(self, problem: RnnProblem, seed: int | None = None) -> None:
        self.dtype, self._is_exact = (np.float64 if seed is None else np.float32), seed is None
        self._random = np.random.default_rng(seed or 0)
        self._drawn = np.zeros(0, np.float32)
        self._byte = problem.types.src if problem.is_int8 else None
        self._narrowing = FPMATH_ROUNDOFF[problem.attributes.fpmath]
        own = ROUNDOFF if self._byte else TYPES[problem.types.src].roundoff
        self._rounding = _ROUNDING * max(own, self._narrowing)

    def _noise(self, like: Array) -> Array:
        """A stretch of one long draw, since drawing would take longer than the products."""
        if len(self._drawn) < 2 * like.size + 256:
            count = 2 * like.size + min(_DRAWN, 256 * like.size)
            self._drawn = self._random.standard_normal(count, np.float32)
        start = self._random.integers(len(self._drawn) - like.size)
        return self._drawn[start : start + like.size].reshape(like.shape)

    def _off(self, values: Array, deviation: Array | float) -> Array:
        return values if self._is_exact else values + deviation * self._noise(values)

    def given(self, values: Array) -> Array:
        """Weights or src, which --attr-fpmath lets a kernel round."""
        values = values.astype(self.dtype)
        return (
            self._off(values, _ROUNDING * self._narrowing * values) if self._narrowing else values
        )

    def stored(self, values: Array) -> Array:
        return values if self._is_exact else self._off(values, self._rounding * values)

    def product(self, first: Array, second: Array) -> Array:
        result = np.asarray(first @ second)
        if self._is_exact:
            return result
        # The partial sums are about as large as a row's results, or as its terms together.
        terms = np.sqrt(np.square(first).sum(1, keepdims=True) * np.square(second[:, :8]).mean())
        size = np.sqrt(np.square(result).mean(1, keepdims=True)) + np.abs(result) + terms
        return self._off(result, ROUNDOFF * (1 + math.sqrt(len(second))) / 4 * size)

    def tanh(self, values: Array) -> Array:
        return self.stored(self._off(np.tanh(values), _FUNCTION))

    def logistic(self, values: Array) -> Array:
        return self.stored(self._off(0.5 + 0.5 * np.tanh(values / 2), _FUNCTION))

    def at_kink(self, values: Array, slope: float) -> Array:
        """The derivative of a leaky ReLU. Near zero a kernel may take either side."""
        reach = _KINK_DEVIATIONS * (self._rounding + _FUNCTION) * np.sqrt(np.square(values).mean())
        exact = np.where(values > 0, 1, slope).astype(self.dtype)
        return self._off(exact, np.float32(1 - slope) * (np.abs(values) < reach))

    def quantized(self, values: Array) -> Array:
        """As bytes hold them."""
        if not self._byte:
            return values
        scale, shift = QUANTIZATION[self._byte]
        return np.asarray(
            (np.rint(values * scale + shift).clip(*INTEGER_RANGES[self._byte]) - shift) / scale
        )

    def state(self, values: Array) -> Array:
        """As the next product gets it."""
        if not self._byte:
            return self.stored(values)
        return self._off(self.quantized(values), _BYTE / QUANTIZATION[self._byte][0])
