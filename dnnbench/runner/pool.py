"""Hands jobs to workers, and carries on when one of them crashes or hangs."""

from collections.abc import Iterable, Iterator
from select import select

from dnnbench.backends.origin import Origin
from dnnbench.core.errors import Crashed, KernelError, Unsupported
from dnnbench.core.result import USERS_OP, Status
from dnnbench.runner.jobs import Job, Outcome, WorkerConfig
from dnnbench.runner.process import WorkerProcess, start_worker
from dnnbench.runner.status import during

# How far the other workers may get ahead of a slow problem, whose result must come first.
_MOST_WAITING = 4096
_SHORTEST_WAIT = 0.05


class Pool:
    def __init__(self, config: WorkerConfig, size: int, memory: int) -> None:
        self._config, self._size, self._memory = config, size, memory
        self._idle: list[WorkerProcess] = []
        self._busy: dict[WorkerProcess, Job] = {}
        self._waiting: list[Job] = []

    def start(self) -> list[Origin]:
        """Opens the backends, so that one that is missing is found before anything runs."""
        self._idle.append(worker := start_worker(self._config))
        return list(worker.ask("origins"))

    def _assign(self, job: Job) -> None:
        worker = self._idle.pop() if self._idle else start_worker(self._config)
        self._busy[worker] = job
        worker.send("run", job)

    def _lose(self, worker: WorkerProcess, status: Status, death: Crashed) -> None:
        """Blames the backend that was running, and gives the others a fresh worker."""
        worker.close()
        job = self._busy.pop(worker)
        culprit, fill = worker.status.activity
        outside = (
            "in the definition" if job.entry.problem.driver == USERS_OP else "outside the kernel"
        )
        for position in job.remaining if culprit is None else (culprit,):
            where = outside if culprit is None else during(fill)
            reason = "the worker " * (status == "CRASHED") + death.reason(where)
            job.outcomes[position] = Outcome(status, reason, details=death.stack, fill=fill)
        if job.remaining:
            self._assign(job)

    def _collect(self, worker: WorkerProcess, job: Job) -> None:
        try:
            job.outcomes |= worker.receive()
        except Crashed as death:
            self._lose(worker, "CRASHED", death)
        except (Unsupported, KernelError, MemoryError) as error:  # No backend is to blame for it.
            self._lose(worker, "CRASHED", Crashed(f"raised {error!r}"))
        else:
            del self._busy[worker]
            if any(each.spoils_worker for each in job.outcomes.values()):
                worker.close()
            else:
                self._idle.append(worker)

    def _await_any(self) -> None:
        def seconds_left(worker: WorkerProcess) -> float:
            return self._busy[worker].settings.timeout - worker.status.seconds_spent

        timeout = min(max(min(map(seconds_left, self._busy)), _SHORTEST_WAIT), 3600)
        ready, _, _ = select([worker.channel for worker in self._busy], [], [], timeout)
        for worker, job in list(self._busy.items()):
            if worker.channel in ready:
                self._collect(worker, job)
            elif seconds_left(worker) <= 0:
                hang = Crashed(f"still running after {job.settings.timeout:g} s (--timeout)")
                self._lose(worker, "TIMEOUT", hang)

    def _has_room(self, job: Job) -> bool:
        needed = job.bytes + sum(each.bytes for each in self._busy.values())
        has_worker = len(self._busy) < self._size and len(self._waiting) < _MOST_WAITING
        return not self._busy or (has_worker and needed <= self._memory)

    def _leading(self) -> Iterator[Job]:
        while self._waiting and not self._waiting[0].remaining:
            yield self._waiting.pop(0)

    def run(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """Yields the jobs in their order. With one worker, nothing overlaps its jobs."""
        for job in jobs:
            while not self._has_room(job):
                self._await_any()
                yield from self._leading()
            self._waiting.append(job)
            if job.remaining:
                self._assign(job)
            while self._size == 1 and self._busy:
                self._await_any()
            yield from self._leading()
        while self._busy:
            self._await_any()
            yield from self._leading()

    def finished_out_of_turn(self) -> list[Job]:
        """After an interruption: what was done, but waited for an earlier problem."""
        return [job for job in self._waiting if not job.remaining]

    def close(self) -> None:
        for worker in (*self._idle, *self._busy):
            worker.close()
