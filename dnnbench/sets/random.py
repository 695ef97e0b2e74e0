"""Random problems of one driver."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.primitives.base import Driver
from dnnbench.primitives.sampler import Sampler
from dnnbench.sets.batch import BatchSource
from dnnbench.sets.entry import Family, check_total
from dnnbench.sets.overrides import Overrides, Survey

_MOST_DRAWS = 200


def _is_valid(family: Family) -> bool:
    try:
        for entry in replace(family, match=None).entries():
            entry.problem.validate()
    except (InputError, Unsupported):
        return False
    return True


@dataclass(frozen=True)
class RandomSource:
    driver: Driver
    count: int
    seed: int
    is_model_sized: bool
    overrides: Overrides
    paths: tuple[Path, ...] = ()

    def _family(self, number: int) -> Family:
        """It depends on the seed and its number alone. One that the command line's options make
        invalid is drawn again."""
        sampler = Sampler(f"{self.seed} {number}")
        draw = self.driver.model_sized if self.is_model_sized else self.driver.random
        for _ in range(_MOST_DRAWS):
            words = draw(sampler).split()
            (family,) = BatchSource(self.driver, words, self.overrides).families()
            if not self.overrides.texts or _is_valid(family):
                break
        return family

    def survey(self) -> Survey:
        first = Survey.of(self._family(0))
        return replace(first, size=check_total(first.size * self.count))

    def families(self) -> Iterator[Family]:
        return map(self._family, range(self.count))
