"""The mean and variance of a normalization, with the bounds of their rounding errors.

The mean has the bound of a sum. The variance may be off by four times that of a sum, plus the
square of the mean's bound. So two passes of plain sums are right, and E[x^2] - E[x]^2 is not.
"""

from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.interval import ROUNDOFF, Interval, Operand
from dnnbench.reference.bounds import sum_radius
from dnnbench.reference.data import Source

_FOLDABLE_MEAN = 4
# Sums around a pivot near the mean cancel a little.
_PIVOT_ALLOWANCE = 4
# For a square root, a reciprocal and the products around them.
ROUNDINGS = 8
# As large as leaves the type some digits for a deviation of 1.
LARGE_MEAN = {"f64": 1e4, "f32": 1e4, "bf16": 30.0, "f16": 200.0}
_REAL_MEAN, _OUTLIER, _SMALL_DEVIATION = 400.0, 300.0, 0.003
# Beyond this a plain sum in f32 no longer sees a deviation of 1, and its errors do not cancel.
_LARGEST_SUM = 2**22


def real_lines(source: Source, lines: Array, finds_statistics: bool) -> None:
    """Gives each line of standard normal values a mean and a deviation. Where a kernel must find
    them, there is also what models have: a large mean, an outlier, a variance below epsilon."""
    deviations = source.random.uniform(0.5, 2, len(lines))
    means = source.random.uniform(-1, 1, len(lines))
    if finds_statistics:
        # In 16 bits a large mean leaves few distinct values, whose errors would not cancel either.
        if source.spec.dtype == "f32":
            large = min(_REAL_MEAN, _LARGEST_SUM * len(lines) / max(1, lines.size))
            means[0::8], means[4::8] = large, -large
        means[1::8], deviations[1::8] = 0, _SMALL_DEVIATION
    per_line = (-1, *[1] * (lines.ndim - 1))
    lines *= deviations.reshape(per_line)
    lines += means.reshape(per_line)
    if finds_statistics and lines.size:
        with_outlier = lines[2::8]
        places = (source.random.integers(0, n, len(with_outlier)) for n in lines.shape[1:])
        with_outlier[(np.arange(len(with_outlier)), *places)] = _OUTLIER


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
        mean_radius = sum_radius(mean, size, count + ROUNDINGS)
        variance_radius = _PIVOT_ALLOWANCE * sum_radius(variance, variance, count + ROUNDINGS)
        return Statistics(mean, variance, mean_radius, variance_radius + mean_radius**2)

    def normalized(
        self, x: Array, epsilon: float, scale: Operand, shift: Operand, may_fold: bool
    ) -> Interval:
        """Any kernel may fold a mean of a few deviations into the shift. An integer one `may_fold`
        any mean."""
        gain = scale / np.sqrt(self.variance + epsilon)
        centred = Interval.point(x).affine(1.0, -self.mean)
        doubt = self.variance_radius / (self.variance + epsilon) / 2
        radius = np.abs(gain) * (self.mean_radius + np.abs(centred.value) * doubt)
        foldable = np.inf if may_fold else _FOLDABLE_MEAN * np.sqrt(self.variance + epsilon)
        folded = np.minimum(np.abs(self.mean), foldable)
        radius = radius + ROUNDINGS * ROUNDOFF * np.abs(gain) * folded
        return centred.affine(gain, shift).widened(radius)
