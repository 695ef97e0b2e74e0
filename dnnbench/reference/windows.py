"""Weighted sums over windows, for the references of average pooling and resampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.interval import ROUNDOFF, Interval
from dnnbench.core.layout import Dims
from dnnbench.reference.bounds import sum_radius

# Of a weight, and of its product with a value, along each axis.
_ROUNDINGS = 3


class Terms(NamedTuple):
    """Along one axis, results[i] gets weights[i] times sources[i]."""

    results: Array
    sources: Array
    weights: Array

    def transposed(self) -> "Terms":
        return Terms(self.sources, self.results, self.weights)

    def plus(self, other: "Terms") -> "Terms":
        pairs = np.hstack([self[:2], other[:2]])
        (results, sources), own = np.unique(pairs, axis=1, return_inverse=True)
        return Terms(results, sources, np.bincount(own.ravel(), np.hstack([self[2], other[2]])))


def _along(x: Array, dim: int, terms: Terms, size: int) -> tuple[Array, int]:
    """Also returns the most terms of one result."""
    order = np.argsort(terms.results, kind="stable")
    results, sources, weights = (each[order] for each in terms)
    places = np.arange(len(results)) - np.searchsorted(results, results)
    shape, before = (*x.shape[:dim], size, *x.shape[dim + 1 :]), (slice(None),) * dim
    sums, most = np.zeros(shape), int(places.max(initial=-1)) + 1
    for place in range(most):
        own = places == place
        products = x.take(sources[own], dim)
        products *= weights[own].reshape(-1, *[1] * (x.ndim - 1 - dim))
        sums[(*before, slice(None) if own.sum() == size else results[own])] += products
    return sums, most


def _sums(x: Array, axes: Sequence[Terms], sizes: Dims, is_forward: bool) -> tuple[Array, int]:
    count = 1
    for dim, (terms, size) in enumerate(zip(axes, sizes, strict=True), start=x.ndim - len(axes)):
        x, most = _along(x, dim, terms if is_forward else terms.transposed(), size)
        count *= most
    return x, count


def window_sums(
    x: Array,
    axes: Sequence[Terms],
    sizes: Dims,
    is_forward: bool,
    is_weighted: bool = True,
    doubts: Sequence[Terms] = (),
) -> Interval:
    """`axes` are those of the forward pass, and `sizes` the result's. `doubts` has how far a
    kernel's own weights may be from them."""
    (value, magnitude), count = _sums(np.stack([x, np.abs(x)]), axes, sizes, is_forward)
    if count == 1 and not is_weighted:
        return Interval.point(value)
    roundings = _ROUNDINGS * len(axes)
    radius = sum_radius(value, magnitude, count + roundings) + roundings * ROUNDOFF * magnitude
    if doubts:
        largest, _ = _sums(np.abs(x), list(map(Terms.plus, axes, doubts)), sizes, is_forward)
        radius += np.where(np.isfinite(largest), largest - magnitude, 0)
    return Interval.point(value).widened(radius)
