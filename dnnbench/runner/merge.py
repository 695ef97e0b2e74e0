"""Joins the result files of a batch's shards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from dnnbench.core.errors import InputError, warn
from dnnbench.core.result import Result
from dnnbench.runner.conditions import backend_essence, differences_between
from dnnbench.runner.result_files import read_groups

_MOST_NAMED = 10


def _listed(indices: Sequence[int]) -> str:
    return ", ".join(map(str, indices[:_MOST_NAMED])) + ", ..." * (len(indices) > _MOST_NAMED)


def _backends(results: Sequence[Result]) -> str:
    return ",".join(backend_essence(each.backend) for each in results)


def _mismatch(earlier: Sequence[Result], later: Sequence[Result]) -> str | None:
    """How two groups show that they are of different batches, if they do."""
    one, other = earlier[0], later[0]
    found = []
    is_whole = len(earlier) == one.sides and len(later) == other.sides
    if is_whole and _backends(earlier) != _backends(later):
        found.append(f"--backend={_backends(later)}, not {_backends(earlier)}")
    if one.batch_size != other.batch_size:
        found.append(f"{other.batch_size} problems, not {one.batch_size}")
    if one.sweeps != other.sweeps:
        found.append(f"{other.sweeps} combinations of --isa and --threads, not {one.sweeps}")
    # A batch file may switch modes midway, which only a shared batch_id can tell from a mistake.
    if not one.batch_id or one.batch_id != other.batch_id:
        found += differences_between(other, one)
    if one.batch_id and other.batch_id and one.batch_id != other.batch_id and not found:
        found.append("other problems, ISAs or threads")
    return "; ".join(found) or None


class Merge:
    """Holds only where each group lies, so the files may be of any size."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.is_timed = False
        self._places: dict[tuple[int, int], tuple[Path, int]] = {}
        self._doubled: set[int] = set()
        self._size = self._sweeps = 0
        problems: dict[int, int] = {}
        leaders: list[Sequence[Result]] = []
        for path in paths:
            group = None
            for number, group in enumerate(read_groups(path)):
                first, mismatch = group.results[0], None
                self._size, self._sweeps = self._size or first.batch_size, first.sweeps
                if number == 0:
                    leaders.append(group.results)
                    mismatch = _mismatch(leaders[0], group.results)
                identity = hash((first.driver, first.problem))
                if problems.setdefault(first.index, identity) != identity:
                    mismatch = mismatch or f"another problem {first.index}"
                if first.batch_size != self._size:
                    mismatch = mismatch or f"{first.batch_size} problems, not {self._size}"
                if mismatch:
                    raise InputError(
                        f"{path} is from another batch than the results before it: it has "
                        f"{mismatch}"
                    )
                if first.place in self._places:
                    self._doubled.add(first.index)
                elif len(group.results) == first.sides:
                    self._places[first.place] = path, group.start
                self.is_timed |= any(each.time_min_ms is not None for each in group.results)
            if not group:
                warn(f"{path} holds no result")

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
