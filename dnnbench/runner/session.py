"""Takes a batch through its sweeps, on this machine or on a cluster."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Protocol

from dnnbench.core.result import Result
from dnnbench.runner.conditions import backend_essence, conditions_of, essence
from dnnbench.runner.progress import Progress
from dnnbench.runner.request import Finished, Item, Request, Sweep
from dnnbench.sets.entry import Entry
from dnnbench.sets.overrides import Source, Survey

_MARK_LENGTH = 16


class Executor(Protocol):
    """Where problems run: a LocalExecutor or a Cluster. `begin` sets each backend's code ID."""

    is_timed: bool
    code_ids: list[str | None]

    def isa_names(self, names: Iterable[str]) -> list[str]: ...
    def begin(self, sweep: Sweep) -> None: ...
    def run(self, items: Iterable[Item]) -> Iterator[Finished]: ...
    def finished_out_of_turn(self) -> list[Finished]: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Batch:
    """Shard `shard` of `shards`, counted from 0, takes the problems in turns with the others."""

    source: Source
    shard: int = 0
    shards: int = 1
    progress: Progress | None = None

    def _all(self) -> Iterator[Item]:
        return enumerate(entry for family in self.source.families() for entry in family.entries())

    def sized(self, request: Request, survey: Survey, targets: object = None) -> Request:
        """With the number of problems in all shards, and the mark that its shards share. `targets`
        are the ISAs and threads that were asked for. Also holds them against what is resumed."""
        if not survey.is_filtered and not self.progress and self.shards == 1:
            return replace(request, batch_size=survey.size)
        backends = [backend_essence(spec.typed) for spec in request.backends]
        size, digest = 0, hashlib.sha256(repr((backends, targets)).encode())
        for index, entry in self._all():
            size, driver, text = index + 1, entry.problem.driver, str(entry.problem)
            conditions = conditions_of(entry, request)
            digest.update(ascii((driver, text, sorted(essence(conditions).items()))).encode())
            if self.progress:
                self.progress.verify(index, driver, text, conditions, entry.model_id)
        if self.progress:
            self.progress.verify_size(size)
        mark = digest.hexdigest()[:_MARK_LENGTH] if self.shards > 1 else None
        return replace(request, batch_size=size, batch_id=mark)

    def wants(self, index: int, sweep: Sweep) -> bool:
        is_done = self.progress and self.progress.holds(index, sweep.isa, sweep.threads)
        return index % self.shards == self.shard and not is_done

    def items(self, sweep: Sweep) -> Iterator[Item]:
        return (item for item in self._all() if self.wants(item[0], sweep))


def plan_sweeps(executor: Executor, isas: Sequence[str], threads: Sequence[int]) -> list[Sweep]:
    names: Sequence[str | None] = executor.isa_names(isas) if isas else [None]
    counts: Sequence[int | None] = threads or [None]
    pairs = list(product(names, counts))
    return [Sweep(*pair, number, len(pairs)) for number, pair in enumerate(pairs)]


def run_sweeps(
    executor: Executor,
    batch: Batch,
    sweeps: Sequence[Sweep],
    deliver: Callable[[Entry, Sequence[Result]], None],
    when_ready: Callable[[], None],
) -> None:
    """`when_ready` is called once the backends are open, before the first result."""
    for sweep in sweeps:
        executor.begin(sweep)
        if sweep.number == 0:
            when_ready()
        try:
            for finished in executor.run(batch.items(sweep)):
                deliver(*finished)
        except KeyboardInterrupt:
            for finished in executor.finished_out_of_turn():
                deliver(*finished)
            raise
