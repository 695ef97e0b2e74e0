"""Inside a worker: takes one problem through its backends."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from dnnbench.backends.base import Backend, Run
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Crashed, KernelError, Spoiled, Unsupported, Unusable, UserError
from dnnbench.core.result import Status
from dnnbench.core.settings import LOADED
from dnnbench.runner.check import compare
from dnnbench.runner.dump import dump
from dnnbench.runner.later_calls import LaterCalls
from dnnbench.runner.measure import Timing, measure, paired_speedup, quantile
from dnnbench.runner.messages import Job, Outcome
from dnnbench.runner.references import Case, Cases
from dnnbench.runner.roofline import Roof, Roofline
from dnnbench.runner.status import WorkerStatus
from dnnbench.sets.entry import ANY_IMPL

_OUT_OF_MEMORY = "Not enough RAM: an allocation failed"
# The last fill's run is the one that is timed, so it is the one most like real data.
_FILL_ORDER = ("hard", "exact", "real", LOADED)


class ProblemRunner:
    def __init__(
        self, backends: Sequence[Backend], roofline: Roofline, worker_status: WorkerStatus
    ) -> None:
        self.backends, self.roofline, self.worker_status = backends, roofline, worker_status
        self.cases = Cases()

    def run(self, job: Job) -> list[Outcome]:
        trial, started = _Trial(self, job), time.monotonic()
        try:
            # Infinities and NaN are ordinary data here.
            with np.errstate(all="ignore"):
                trial.run()
        except MemoryError:
            return [Outcome("SKIPPED", _OUT_OF_MEMORY, spoils_worker=True) for _ in job.backends]
        elapsed_ms = (time.monotonic() - started) * 1e3
        return [replace(outcome, elapsed_ms=elapsed_ms) for outcome in trial.outcomes.values()]


class _Trial:
    def __init__(self, runner: ProblemRunner, job: Job) -> None:
        self._runner, self._job, self._settings = runner, job, job.settings
        self._problem = job.entry.problem
        mode = job.settings.mode
        is_judged = job.settings.checks or mode == "B"
        status: Status = "PASSED" if is_judged else "INITIALIZED" if mode == "I" else "EXECUTED"
        self.outcomes = {position: Outcome(status) for position in job.backends}
        self._going = list(job.backends)
        self._runs: dict[int, Run] = {}

    def run(self) -> None:
        settings = self._settings
        fills = (LOADED,) if settings.load else settings.fills if settings.checks else ("real",)
        *others, last = sorted(fills, key=_FILL_ORDER.index)
        for fill in others:
            self._first_calls(fill)
        if (case := self._first_calls(last)) is None or settings.mode == "I":
            return
        timings, roof = self._time(case, last) if settings.times else ({}, None)
        if settings.checks:
            self._later_calls(case, last)
        self._record({p: timing for p, timing in timings.items() if p in self._going}, roof)

    def _stop(self, position: int, status: Status, reason: str, fill: str | None = None) -> None:
        outcome = self.outcomes[position]
        outcome.status, outcome.reason, outcome.fill = status, reason, fill
        self._going.remove(position)
        self._runs.pop(position, None)

    @contextmanager
    def _attempt(self, position: int, fill: str) -> Iterator[None]:
        """What goes wrong inside ends this backend's part, and no other's."""
        try:
            with self._runner.worker_status.running(position, fill):
                yield
        except Unsupported as reason:
            self._stop(position, "SKIPPED", str(reason))
            self.outcomes[position].spoils_worker = isinstance(reason, Spoiled)
        except Unusable as error:
            self._stop(position, "FAILED", str(error))
        except KernelError as error:
            self._stop(position, "FAILED", f"{fill} fill: {error}", fill)
        except Crashed as death:
            how = death.reason(f"on the {fill} fill")
            self._stop(position, "CRASHED", f"the worker {how}", fill)
            self.outcomes[position].details = death.stack
            self.outcomes[position].spoils_worker = True
        except (UserError, MemoryError):
            raise
        except Exception as error:
            traceback.print_exc()
            self._stop(position, "CRASHED", f"a fault in dnnbench: {error!r}", fill)

    def _prepare(self, position: int, inputs: Tensors) -> Run:
        started = time.monotonic()
        backend = self._runner.backends[position]
        backend = backend.tuned(self._job.choices[position]) if self._job.choices else backend
        run = backend.prepare(self._problem, inputs, self._job.entry.impl_filter or ANY_IMPL)
        facts, outcome = run.facts, self.outcomes[position]
        if self._settings.times and self._settings.cold_cache != "none" and not facts.can_be_cold:
            raise Unsupported("--cold-cache cannot reach this backend's memory")
        outcome.setup_ms = (time.monotonic() - started) * 1e3
        outcome.impl, outcome.effective = facts.impl, run.problem.ops_are_effective
        for name in ("device", "plan", "backend_isa", "threads_used", "cores_used", "overhead_ms"):
            setattr(outcome, name, getattr(facts, name))
        outcome.notes = " ".join(dict.fromkeys(facts.notes)) or None
        alike = groupby(facts.passed_over, facts.passed_over.get)
        outcome.passed_over = " ".join(f"{', '.join(n)}: {why}." for why, n in alike) or None
        outcome.layouts = " ".join(f"{name}:{tag}" for name, tag in facts.layouts.items())
        return run

    def _first_calls(self, fill: str) -> Case | None:
        """None if no backend is left."""
        self._runs.clear()
        if not self._going:
            return None
        settings, is_tuned = self._settings, bool(self._job.entry.choices)
        case = self._runner.cases.get(self._problem, fill, settings, keep=is_tuned)
        for position in list(self._going):
            with self._attempt(position, fill):
                run = self._runs[position] = self._prepare(position, case.inputs)
                if settings.mode == "I":
                    continue
                run.execute()
                if settings.dump:
                    self._dump(position, case)
                if settings.checks:
                    self._check(position, case, fill)
                if settings.mode == "B":
                    again = partial(self._prepare, position, case.inputs)
                    LaterCalls(run, case.inputs).compare_bits(again)
        return case if self._going else None

    def _dump(self, position: int, case: Case) -> None:
        if folder := self._settings.dump:
            run = self._runs[position]
            case = case.with_inputs(run.facts.rounded_inputs)
            expected = case.expected(run.problem)
            dump(folder / self._job.dump_folders[position], run, case.inputs, expected)

    def _check(self, position: int, case: Case, fill: str) -> None:
        run, outcome = self._runs[position], self.outcomes[position]
        with self._runner.worker_status.running(None, fill):
            expected = case.with_inputs(run.facts.rounded_inputs).expected(run.problem)
        verdicts = [
            compare(name, run.read(name), each, run.problem.nouns(name))
            for name, each in expected.items()
        ]
        outcome.max_error = max(outcome.max_error or 0, *(each.max_error for each in verdicts))
        outcome.errors = sum(each.errors for each in verdicts)
        outcome.values_checked = sum(each.checked for each in verdicts)
        outcome.details = "\n".join(filter(None, (each.details for each in verdicts))) or None
        if fault := run.fault():
            raise KernelError(fault)
        if complaint := next(filter(None, (each.complaint for each in verdicts)), None):
            self._dump(position, case)
            cause = self._runner.backends[position].explain_failure(self._problem, fill)
            raise KernelError(f"{complaint}. Likely cause: {cause}" if cause else complaint)

    def _later_calls(self, first: Case, fill: str) -> None:
        case = first.later(self._problem)
        for position, run in list(self._runs.items()):
            with self._attempt(position, fill):
                check = partial(self._check, position, case, fill)
                LaterCalls(run, case.inputs).check(check, has_run_often=self._settings.times)

    def _time(self, case: Case, fill: str) -> tuple[dict[int, Timing], Roof | None]:
        runner, settings, problem = self._runner, self._settings, self._problem
        if fill not in ("real", LOADED):
            # Zeros, small integers and NaN could flatter a kernel.
            real = problem.fill("real", settings.seed)
            for position, run in list(self._runs.items()):
                with self._attempt(position, fill):
                    run.reset({name: real[name] for name in problem.activations}, poisons=False)
        with runner.worker_status.clock_paused():
            roof = None
            if settings.finds_roof:
                roof = runner.roofline.roof(problem, settings.cold_cache == "all")
        watch = partial(self._attempt, fill=fill)
        return measure(self._runs, settings, watch, roof.probe if roof else None), roof

    def _record(self, timings: dict[int, Timing], roof: Roof | None) -> None:
        baseline = len(self._runner.backends) - 1
        for position, timing in timings.items():
            outcome, samples = self.outcomes[position], timing.samples
            best, median = max(float(samples[0]), 1e-9), max(quantile(samples, 0.5), 1e-9)
            outcome.time_min_ms, outcome.time_median_ms = best * 1e3, median * 1e3
            outcome.time_mean_ms = float(samples.mean()) * 1e3
            outcome.time_spread = (quantile(samples, 0.75) - quantile(samples, 0.25)) / median
            outcome.time_max_ms = float(samples[-1]) * 1e3
            outcome.samples = len(samples)
            outcome.gflops = self._problem.ops / best / 1e9
            outcome.gbps = self._problem.bytes / best / 1e9
            if position != baseline and baseline in timings:
                speedup = paired_speedup(timing, timings[baseline])
                outcome.speedup, outcome.speedup_low, outcome.speedup_high = speedup
            if roof and self._runs[position].facts.has_roof:
                with self._runner.worker_status.clock_paused():
                    roof.record(outcome, best, self._runner.backends[position].own_peak())
