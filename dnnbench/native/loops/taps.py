"""The taps of a window along an axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, ranges


@dataclass(frozen=True)
class Taps:
    """Along an axis, results[i] takes sources[i], with that weight, as its tap numbers[i]. They are
    in the order of their results. `span` is the number of different numbers. Away from the
    ends, a `period` of results may repeat its taps, `advance` sources further on."""

    results: Array
    sources: Array
    weights: Array
    numbers: Array
    result_count: int
    source_count: int
    span: int = 1
    period: int = 1
    advance: int = 1

    def transposed(self) -> "Taps":
        order = np.argsort(self.sources, kind="stable")
        return Taps(
            self.sources[order], self.results[order], self.weights[order], self.numbers[order],
            self.source_count, self.result_count, self.span, self.advance, self.period,
        )  # fmt: skip

    @property
    def counts(self) -> Array:
        return np.bincount(self.results, minlength=self.result_count)

    def _repeats(self, period: int, advance: int) -> Array:
        """For each result, how many in a row have their taps again, `advance` further on, in the
        result a period later."""
        counts, each = self.counts, np.arange(self.result_count)
        taps = np.full((len(each), int(counts.max(initial=0)), 3), np.inf)
        places = self.sources - self.results // period * advance
        own = np.stack([places, self.weights, self.numbers], 1)
        taps[self.results, ranges(np.zeros_like(counts), counts)] = own
        differs = np.ones(len(each), bool)
        differs[:-period] = (taps[period:] != taps[:-period]).any((1, 2))
        ends = np.flatnonzero(differs)
        return np.asarray(ends[np.searchsorted(ends, each)] - each)

    @cached_property
    def runs(self) -> Array:
        """How many results, from each one on, have the taps of the one before, but one further."""
        return self._repeats(1, 1) + 1

    @cached_property
    def _periodic_repeats(self) -> Array:
        return self._repeats(self.period, self.advance)

    def periodic_runs(self, periods: int) -> Array:
        """For each result, the length of `periods` periods if they begin there, and otherwise 1."""
        fits = self._periodic_repeats >= (periods - 1) * self.period
        return np.where(fits, periods * self.period, 1)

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
