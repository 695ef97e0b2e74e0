"""Finds the few layers to leave in float, by running the model with them left so.

A layer's own error does not tell what it does to the outputs. It only picks the layers to try.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from dnnbench.models.differences.findings import NEGLIGIBLE, Difference
from dnnbench.models.differences.mixing import Mixer

Layers = frozenset[int]
# Rounding alone moves the error of a quantized model by a few percent.
WORTHWHILE = 0.95
_MOST_STEPS = 5


class Search:
    """`error_with` gives the outputs' error with these layers as the reference has them."""

    def __init__(
        self,
        mixer: Mixer,
        differences: Mapping[int, Difference],
        error_with: Callable[[Layers], float],
    ) -> None:
        self._mixer, self._differences, self._error_with = mixer, differences, cache(error_with)

    @property
    def tried(self) -> int:
        return self._error_with.cache_info().currsize

    def _choices(self, most: int, error: float) -> list[Layers]:
        """The most helpful first, for each layer that it costs."""

        def rank(choice: Layers) -> tuple[float, int]:
            left = self._error_with(choice)
            return (left - error) / len(choice) if math.isfinite(error) else left, len(choice)

        def is_undone(choice: Layers) -> bool:
            """A runtime may quantize a float layer again, while its neighbours are quantized."""
            wider = (each for each in choices if choice < each and each != overflowing)
            return any(self._error_with(each) < self._error_with(choice) / 2 for each in wider)

        ranked = sorted(self._differences, key=lambda number: -self._differences[number].own_rank)
        suspects = [n for n in ranked[:most] if self._differences[n].own_rank > NEGLIGIBLE]
        choices = dict.fromkeys(each for n in suspects for each in self._mixer.choices_for(n))
        # Several layers may overflow, and then leaving out one of them shows no gain.
        overflowing = frozenset(n for n in suspects if self._differences[n].own_nonfinite)
        choices |= {overflowing: None} if overflowing else {}
        return sorted((each for each in choices if not is_undone(each)), key=rank)

    def steps(self, error: float, enough: float, most: int) -> Iterator[tuple[Layers, float]]:
        """All layers so far, and the error with them."""
        chosen, steps, enough = Layers(), 0, max(enough, NEGLIGIBLE)
        for choice in self._choices(most, error) if error > enough else ():
            tried = math.inf if choice <= chosen else self._error_with(chosen | choice)
            if tried < WORTHWHILE * error:
                chosen, error, steps = chosen | choice, tried, steps + 1
                yield chosen, error
            if error <= enough or steps == _MOST_STEPS:
                return
