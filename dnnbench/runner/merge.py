"""Joins the result files of a batch's shards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from dnnbench.core.errors import InputError
from dnnbench.core.result import Result
from dnnbench.runner.stored import read_groups

_MOST_NAMED = 10


def _listed(indices: Sequence[int]) -> str:
    return ", ".join(map(str, indices[:_MOST_NAMED])) + ", ..." * (len(indices) > _MOST_NAMED)


class Merge:
    """Holds only where each group lies, so the files may be of any size."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.is_timed = False
        self._places: dict[tuple[int, int], tuple[Path, int]] = {}
        self._doubled: set[int] = set()
        self._size = self._sweeps = 0
        problems: dict[int, int] = {}
        for path in paths:
            for group in read_groups(path):
                first = group.results[0]
                if not problems:
                    self._size, self._sweeps = first.batch_size, first.sweeps
                identity = hash((first.driver, first.problem))
                is_alike = (first.batch_size, first.sweeps) == (self._size, self._sweeps)
                if problems.setdefault(first.index, identity) != identity or not is_alike:
                    raise InputError(f"{path} is from another batch than the results before it")
                if first.place in self._places:
                    self._doubled.add(first.index)
                elif len(group.results) == first.sides:
                    self._places[first.place] = path, group.start
                self.is_timed |= any(each.time_min_ms is not None for each in group.results)

    def groups(self) -> Iterator[Sequence[Result]]:
        """In the order of one run. Of a doubled problem, the first file's results count."""
        for _, (path, start) in sorted(self._places.items()):
            with closing(read_groups(path, start)) as groups:
                yield next(groups).results

    def complaints(self) -> Iterator[str]:
        found = Counter(index for _, index in self._places)
        missing = [index for index in range(self._size) if found[index] < self._sweeps]
        for word, indices in (("missing", missing), ("doubled", sorted(self._doubled))):
            if indices:
                yield f"{len(indices)} of {self._size} problems are {word}: {_listed(indices)}"
