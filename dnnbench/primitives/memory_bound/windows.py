"""Weighted sums over windows, for the references of average pooling and resampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.interval import ROUNDOFF, Interval
from dnnbench.core.layout import Dims
from dnnbench.primitives.bounds import sum_radius

# Of a weight, and of its product with a value, along each axis.
_ROUNDINGS = 3


class Terms(NamedTuple):
    """Along one axis, results[i] gets weights[i] times sources[i]."""

    results: Array
    sources: Array
    weights: Array

    def transposed(self) -> "Terms":
        return Terms(self.sources, self.results, self.weights)


def _along(x: Array, dim: int, terms: Terms, size: int) -> tuple[Array, int]:
    """Also returns the most terms of one result."""
    order = np.argsort(terms.results, kind="stable")
    results, sources, weights = (each[order] for each in terms)
    places = np.arange(len(results)) - np.searchsorted(results, results)
    x = np.moveaxis(x, dim, -1)
    sums, most = np.zeros((*x.shape[:-1], size)), int(places.max(initial=-1)) + 1
    for place in range(most):
        own = places == place
        sums[..., results[own]] += x[..., sources[own]] * weights[own]
    return np.moveaxis(sums, -1, dim), most


def window_sums(
    x: Array, axes: Sequence[Terms], sizes: Dims, is_forward: bool, is_weighted: bool = True
) -> Interval:
    """`axes` are those of the forward pass, and `sizes` the result's."""
    both, count = np.stack([x, np.abs(x)]), 1
    for dim, (terms, size) in enumerate(zip(axes, sizes, strict=True), start=3):
        both, most = _along(both, dim, terms if is_forward else terms.transposed(), size)
        count *= most
    value, magnitude = both
    if count == 1 and not is_weighted:
        return Interval.point(value)
    roundings = _ROUNDINGS * len(axes)
    radius = sum_radius(value, magnitude, count + roundings) + roundings * ROUNDOFF * magnitude
    return Interval.point(value).widened(radius)
