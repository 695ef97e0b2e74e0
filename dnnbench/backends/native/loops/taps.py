"""The taps of a window along an axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, ranges


@dataclass(frozen=True)
class Taps:
    """Along an axis, results[i] takes sources[i], with that weight, as its tap numbers[i]. They are
    in the order of their results. `span` is the number of different numbers."""

    results: Array
    sources: Array
    weights: Array
    numbers: Array
    result_count: int
    source_count: int
    span: int = 1

    def transposed(self) -> "Taps":
        order = np.argsort(self.sources, kind="stable")
        return Taps(
            self.sources[order], self.results[order], self.weights[order], self.numbers[order],
            self.source_count, self.result_count, self.span,
        )  # fmt: skip

    @property
    def counts(self) -> Array:
        return np.bincount(self.results, minlength=self.result_count)

    @cached_property
    def runs(self) -> Array:
        """How many results, from each one on, have the taps of the one before, but one further."""
        counts, each = self.counts, np.arange(self.result_count)
        taps = np.full((len(each), int(counts.max(initial=0)), 3), np.inf)
        own = np.stack([self.sources - self.results, self.weights, self.numbers], 1)
        taps[self.results, ranges(np.zeros_like(counts), counts)] = own
        ends = np.append(np.flatnonzero((taps[1:] != taps[:-1]).any((1, 2))) + 1, len(each))
        return np.asarray(ends[np.searchsorted(ends, each, side="right")] - each)

    def crossed(self, inner: "Taps") -> "Taps":
        """Of both axes as one."""
        i, j = np.indices((len(self.results), len(inner.results))).reshape(2, -1)
        order = np.argsort(
            results := self.results[i] * inner.result_count + inner.results[j], kind="stable"
        )
        i, j = i[order], j[order]
        return Taps(
            results[order], self.sources[i] * inner.source_count + inner.sources[j],
            self.weights[i] * inner.weights[j], self.numbers[i] * inner.span + inner.numbers[j],
            self.result_count * inner.result_count, self.source_count * inner.source_count,
            self.span * inner.span,
        )  # fmt: skip


def identity(count: int) -> Taps:
    each = np.arange(count)
    return Taps(each, each, np.ones(count), 0 * each, count, count)
