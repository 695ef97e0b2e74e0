"""The mean and variance of a normalization, with the bounds of their rounding errors."""

from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.interval import ROUNDOFF, Interval, Operand
from dnnbench.primitives.bounds import sum_radius

# A sum may drift by as much as that of data whose mean is this many deviations, and no more. So a
# large mean does not excuse a kernel from keeping its statistics accurate.
_EXCUSED_MEAN = 4
# Sums around a pivot near the mean cancel a little.
_PIVOT_ALLOWANCE = 4
# For a square root, a reciprocal and the products around them.
ROUNDINGS = 8
# As large as leaves the type some digits for a deviation of 1.
LARGE_MEAN = {"f64": 1e4, "f32": 1e4, "bf16": 30.0, "f16": 200.0}


@dataclass(frozen=True)
class Statistics:
    """Shaped to broadcast over the data, each with how far a kernel's own may be from it."""

    mean: Array
    variance: Array
    mean_radius: Operand = 0.0
    variance_radius: Operand = 0.0

    @staticmethod
    def measured(mean: Array, variance: Array, size: Array, count: int) -> "Statistics":
        """Of `count` values, whose absolute values have the mean `size`."""
        drifting = np.minimum(np.abs(mean), _EXCUSED_MEAN * np.sqrt(variance))
        mean_radius = sum_radius(drifting, size, count + ROUNDINGS)
        variance_radius = _PIVOT_ALLOWANCE * sum_radius(variance, variance, count + ROUNDINGS)
        return Statistics(mean, variance, mean_radius, variance_radius + mean_radius**2)

    def normalized(
        self, x: Array, epsilon: float, scale: Operand, shift: Operand, may_fold: bool
    ) -> Interval:
        """An integer kernel `may_fold` the mean into the shift."""
        gain = scale / np.sqrt(self.variance + epsilon)
        centred = Interval.point(x).affine(1.0, -self.mean)
        doubt = self.variance_radius / (self.variance + epsilon) / 2
        radius = np.abs(gain) * (self.mean_radius + np.abs(centred.value) * doubt)
        if may_fold:
            radius = radius + ROUNDINGS * ROUNDOFF * np.abs(gain * self.mean)
        return centred.affine(gain, shift).widened(radius)
