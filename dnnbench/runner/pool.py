"""Hands jobs to workers, and carries on when one of them crashes or hangs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from select import select

from dnnbench.backends.origin import Origin
from dnnbench.core.errors import Crashed
from dnnbench.core.result import Status
from dnnbench.runner.messages import Configure, FindOrigins, Job, Outcome
from dnnbench.runner.process import WorkerProcess
from dnnbench.runner.status import during

# How far the other workers may get ahead of a slow problem, whose result must come first.
_MOST_WAITING = 4096
_SHORTEST_WAIT = 0.05


@dataclass
class Ticket:
    """A job, and the outcomes so far by backend. `bytes` is the memory that it may need."""

    job: Job
    bytes: int = 0
    outcomes: dict[int, Outcome] = field(default_factory=dict)

    @property
    def remaining(self) -> tuple[int, ...]:
        return tuple(position for position in self.job.backends if position not in self.outcomes)


class Pool:
    """`spare` is a worker that has been started but not configured."""

    def __init__(
        self, configure: Configure, size: int, memory: int, spare: WorkerProcess | None
    ) -> None:
        self._configure, self._size, self._memory, self._spare = configure, size, memory, spare
        self._idle: list[WorkerProcess] = []
        self._busy: dict[WorkerProcess, Ticket] = {}
        self._all: list[WorkerProcess] = [spare] if spare else []
        self._waiting: list[Ticket] = []

    def start(self) -> list[Origin]:
        """Opens the backends, so that one that is missing is found before anything runs."""
        self._idle.append(worker := self._new_worker())
        worker.send(FindOrigins())
        return list(worker.answer())

    def _new_worker(self) -> WorkerProcess:
        worker, self._spare = self._spare, None
        if worker is None:
            worker = WorkerProcess()
            self._all.append(worker)
        worker.send(self._configure)
        worker.answer()
        return worker

    def _assign(self, ticket: Ticket) -> None:
        worker = self._idle.pop() if self._idle else self._new_worker()
        self._busy[worker] = ticket
        worker.send(replace(ticket.job, backends=ticket.remaining))

    def _retire(self, worker: WorkerProcess) -> None:
        worker.close()
        self._all.remove(worker)

    def _lose(self, worker: WorkerProcess, status: Status, death: Crashed) -> None:
        """Blames the backend that was running, and gives the others a fresh worker."""
        ticket = self._busy.pop(worker)
        self._retire(worker)
        culprit, fill = worker.worker_status.activity
        for position in ticket.remaining if culprit is None else (culprit,):
            where = "outside the kernel" if culprit is None else during(fill)
            reason = "the worker " * (status == "CRASHED") + death.reason(where)
            ticket.outcomes[position] = Outcome(status, reason, details=death.stack, fill=fill)
        if ticket.remaining:
            self._assign(ticket)

    def _await_any(self) -> None:
        def seconds_left(worker: WorkerProcess) -> float:
            return self._busy[worker].job.settings.timeout - worker.worker_status.seconds_spent

        patience = min(max(min(map(seconds_left, self._busy)), _SHORTEST_WAIT), 3600)
        ready, _, _ = select([worker.channel for worker in self._busy], [], [], patience)
        for worker, ticket in list(self._busy.items()):
            if worker.channel in ready:
                try:
                    ticket.outcomes.update(zip(ticket.remaining, worker.receive(), strict=True))
                except Crashed as death:
                    self._lose(worker, "CRASHED", death)
                else:
                    del self._busy[worker]
                    is_spoiled = any(each.spoils_worker for each in ticket.outcomes.values())
                    (self._retire if is_spoiled else self._idle.append)(worker)
            elif seconds_left(worker) <= 0:
                limit = ticket.job.settings.timeout
                self._lose(
                    worker, "TIMEOUT", Crashed(f"still running after {limit:g} s (--timeout)")
                )

    def _has_room(self, ticket: Ticket) -> bool:
        needed = ticket.bytes + sum(each.bytes for each in self._busy.values())
        has_worker = len(self._busy) < self._size and len(self._waiting) < _MOST_WAITING
        return not self._busy or (has_worker and needed <= self._memory)

    def _leading(self) -> Iterator[Ticket]:
        while self._waiting and not self._waiting[0].remaining:
            yield self._waiting.pop(0)

    def run(self, tickets: Iterable[Ticket]) -> Iterator[Ticket]:
        """Yields the tickets in their order. With one worker, nothing overlaps its jobs."""
        for ticket in tickets:
            while not self._has_room(ticket):
                self._await_any()
                yield from self._leading()
            self._waiting.append(ticket)
            if ticket.remaining:
                self._assign(ticket)
            while self._size == 1 and self._busy:
                self._await_any()
            yield from self._leading()
        while self._busy:
            self._await_any()
            yield from self._leading()

    def finished_out_of_turn(self) -> list[Ticket]:
        """After an interruption: what was done, but waited for an earlier problem."""
        return [ticket for ticket in self._waiting if not ticket.remaining]

    def close(self) -> None:
        for worker in self._all:
            worker.close()
