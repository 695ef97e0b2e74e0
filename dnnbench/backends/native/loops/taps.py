"""The taps of a window along an axis."""

from dataclasses import dataclass

import numpy as np

from dnnbench.core.arrays import Array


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
