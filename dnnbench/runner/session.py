"""Runs a batch for each ISA and thread count, and makes the result records."""

import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from dnnbench import __version__
from dnnbench.backends import BackendSpec
from dnnbench.core.errors import InputError, Unsupported, warn
from dnnbench.core.host import Target, available_memory
from dnnbench.core.result import Result
from dnnbench.core.settings import Settings, is_timed
from dnnbench.primitives.base import Problem
from dnnbench.runner.messages import Configure, Job, Outcome, Probe
from dnnbench.runner.pool import Pool, Ticket
from dnnbench.runner.process import WorkerProcess
from dnnbench.sets.entry import Entry
from dnnbench.sets.overrides import Source, Survey
from dnnbench.toolchain.machine import Machine

Deliver = Callable[[Entry, Sequence[Result]], None]
# Logical inputs, the reference with its bounds, and the float64 copies on the way there.
_WORKING_BYTES_PER_ELEMENT = 24


@dataclass(frozen=True)
class Request:
    """No `isas` means the best one."""

    settings: Settings
    backends: tuple[BackendSpec, ...]
    isas: tuple[str, ...]
    threads: tuple[int, ...]
    jobs: int


def _memory_needed(problem: Problem, backends: int) -> int:
    specs = problem.tensors.values()
    stored = sum(
        max(spec.bytes, spec.bytes // max(1, spec.elements) * spec.layout().size) for spec in specs
    )
    return sum(spec.elements for spec in specs) * _WORKING_BYTES_PER_ELEMENT + stored * backends


def _without_timing(settings: Settings) -> Settings:
    return replace(settings, mode="C" if settings.checks else "R") if settings.times else settings


class Session:
    def __init__(self, request: Request, source: Source, survey: Survey) -> None:
        self._request, self._source = request, source
        self._started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self._spare: WorkerProcess | None = WorkerProcess()
        try:
            self._spare.send(Probe())
            self.machine: Machine = self._spare.answer()
            self.targets = self.machine.targets(request.isas, request.threads)
        except BaseException:
            self.close()
            raise
        self._modes = {request.settings.mode, *survey.modes}
        self.is_timed = any(map(is_timed, self._modes))
        if self.is_timed and self.machine.emulated:
            warn("the CPU is emulated, so nothing is timed")
            self.is_timed = False
        self._jobs = 1 if self.is_timed else request.jobs

    def run(self, deliver: Deliver, when_ready: Callable[[], None]) -> None:
        """`when_ready` is called once the backends are open, before the first result."""
        for target in self.targets:
            memory = available_memory()
            configure = Configure(self._request.backends, target, self.is_timed)
            spare, self._spare = self._spare, None
            with closing(Pool(configure, self._jobs, memory, spare)) as pool:
                if self._modes != {"L"}:
                    pool.start()
                if target is self.targets[0]:
                    when_ready()
                try:
                    for ticket in pool.run(self._tickets(target, memory)):
                        deliver(ticket.job.entry, self._results(ticket, target))
                except KeyboardInterrupt:
                    for ticket in pool.finished_out_of_turn():
                        deliver(ticket.job.entry, self._results(ticket, target))
                    raise

    def _entries(self) -> Iterable[Entry]:
        return (entry for family in self._source.families() for entry in family.entries())

    def _tickets(self, target: Target, memory: int) -> Iterator[Ticket]:
        backends = self._request.backends
        positions = tuple(range(len(backends)))
        folders = [
            f"{p}-{spec.kind}-{target.isa.name}-{target.threads}" for p, spec in enumerate(backends)
        ]
        if target is self.targets[0]:
            folders[0] = ""
        for index, entry in enumerate(self._entries()):
            settings = replace(self._request.settings, **dict(entry.settings))
            settings = settings if self.is_timed else _without_timing(settings)
            dump_folders = tuple(f"{index}/{folder}" for folder in folders)
            ticket = Ticket(Job(index, entry, settings, positions, dump_folders))
            if verdict := self._verdict_without_running(ticket, memory):
                ticket.outcomes = dict.fromkeys(positions, verdict)
            yield ticket

    @staticmethod
    def _verdict_without_running(ticket: Ticket, memory: int) -> Outcome | None:
        problem = ticket.job.entry.problem
        if ticket.job.settings.mode == "L":
            return Outcome("LISTED")
        try:
            problem.validate()
        except InputError as error:
            return Outcome("INVALID_ARGUMENTS", str(error))
        except Unsupported as reason:
            return Outcome("SKIPPED", str(reason))
        ticket.bytes = _memory_needed(problem, len(ticket.job.backends))
        if ticket.bytes > memory:
            figures = f"needs {ticket.bytes >> 20:,} MiB, and {memory >> 20:,} MiB are available"
            return Outcome("SKIPPED", f"Not enough RAM: {figures}")
        return None

    def _results(self, ticket: Ticket, target: Target) -> list[Result]:
        job, machine = ticket.job, self.machine
        entry, problem, text = job.entry, job.entry.problem, str(job.entry.problem)
        results = []
        for position, spec in enumerate(self._request.backends):
            measured = dict(vars(ticket.outcomes[position]))
            fills = measured.pop("fill") or ",".join(job.settings.fills)
            words = [
                f"--backend={spec.typed}", f"--isa={target.isa.name}",
                f"--threads={target.threads}", f"--mode={job.settings.mode}", f"--fill={fills}",
                f"--seed={job.settings.seed}",
            ]  # fmt: skip
            result = Result(
                index=job.index, driver=problem.driver, name=entry.name, count=entry.count,
                problem=text, backend=spec.typed, isa=target.isa.name, threads=target.threads,
                ops=problem.ops, bytes=problem.bytes, unit=problem.unit,
                cpu=machine.cpu, host=machine.host, compiler=machine.compiler,
                version=__version__, seed=job.settings.seed, started=self._started,
                repro=f"dnnbench {problem.driver} {shlex.join(words)} {text}",
                **measured,
            )  # fmt: skip
            results.append(result)
        return results

    def close(self) -> None:
        if self._spare:
            self._spare.close()
