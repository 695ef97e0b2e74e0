"""Inside a worker: takes one problem through its backends."""

import math
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import numpy as np

from dnnbench.backends.base import FILTERED_OUT, Backend, Loaded, Models, Run
from dnnbench.backends.cold import mode_for_model
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import BadDefinition, KernelError, Unsupported
from dnnbench.core.result import AGREEMENT, FAILURES, USERS_OP, WHOLE_MODEL, Status, is_like_inside
from dnnbench.core.settings import LOADED, OUT_OF_L2
from dnnbench.models.layers import InModel
from dnnbench.runner.check import compare
from dnnbench.runner.dump import dump
from dnnbench.runner.jobs import Job, Outcome, WorkerConfig
from dnnbench.runner.later_calls import LaterCalls
from dnnbench.runner.measure import measure
from dnnbench.runner.references import Case, Cases
from dnnbench.runner.remembering import Challenger
from dnnbench.runner.roofline import Roof, Roofline
from dnnbench.runner.status import WorkerStatus
from dnnbench.runner.timing import Timing
from dnnbench.runner.trial import Trial
from dnnbench.sets.entry import ANY_IMPL

_OUT_OF_MEMORY = "Not enough RAM: an allocation failed"
# The last fill's run is the one that is timed, so it is the one most like real data.
_FILL_ORDER = ("hard", "exact", "real", LOADED)
_MOST_ATTEMPTS, _NOTABLE_SHARE, _NOTABLY_SLOWER = 4, 0.02, 1.35
_TIMED_FILLS = ("real", LOADED)
_SEED_BITS = 48
_COLDNESS = {
    OUT_OF_L2: "Its weights come from the last cache, as in the model.",
    "wei": "Its weights come from memory, as in the model.",
}


@dataclass
class ProblemRunner:
    """What a worker keeps from one job to the next."""

    config: WorkerConfig
    backends: Sequence[Backend]
    roofline: Roofline
    worker_status: WorkerStatus
    cases: Cases = field(default_factory=Cases)

    def run(self, job: Job) -> dict[int, Outcome]:
        if job.entry.problem.driver == WHOLE_MODEL:
            from dnnbench.runner.model_trial import ModelTrial

            trial: Trial = ModelTrial(job, self.worker_status, self.backends, self.config)
        else:
            trial = _Trial(self, job)
        started = time.monotonic()
        try:
            # Infinities and NaN are ordinary data here.
            with np.errstate(all="ignore"):
                trial.run()
        except MemoryError:
            skipped = Outcome("SKIPPED", _OUT_OF_MEMORY, spoils_worker=True)
            return dict.fromkeys(job.remaining, skipped)
        except BadDefinition as error:
            return dict.fromkeys(job.remaining, Outcome("INVALID_ARGUMENTS", str(error)))
        for outcome in trial.outcomes.values():
            outcome.elapsed_ms = (time.monotonic() - started) * 1e3
        return trial.outcomes


class _Trial(Trial):
    def __init__(self, runner: ProblemRunner, job: Job) -> None:
        super().__init__(job, runner.worker_status)
        self._runner, self._problem = runner, job.entry.problem
        self._runs: dict[int, Run] = {}
        # Those that were slower on new inputs, but not on nudged ones.
        self._suspects: set[int] = set()
        settings = self._settings
        seed = secrets.randbits(_SEED_BITS) if settings.times else settings.seed
        self._fresh_seed = seed if settings.fresh_seed is None else settings.fresh_seed

    def run(self) -> None:
        settings = self._settings
        fills = (LOADED,) if settings.load else settings.fills if settings.checks else ("real",)
        *others, last = sorted(fills, key=_FILL_ORDER.index)
        for fill in others:
            self._first_calls(fill)
        case = self._first_calls(last)
        started = list(self._runs)
        timings, roof = self._time(case, last) if settings.times else ({}, None)
        if case and settings.checks:
            self._later_calls(case, last)
        for outcome in (self.outcomes[position] for position in started):
            if outcome.status in FAILURES and self._fresh_seed != settings.seed:
                outcome.fresh_seed = self._fresh_seed
        self._record({p: timing for p, timing in timings.items() if p in self._going}, roof)

    def _stop(self, position: int, status: Status, reason: str, fill: str | None = None) -> None:
        super()._stop(position, status, reason, fill)
        self._runs.pop(position, None)

    def _prepare(self, position: int, inputs: Tensors) -> Run:
        started = time.monotonic()
        backend = self._runner.backends[position]
        backend = backend.tuned(self._job.choices[position]) if self._job.choices else backend
        run = backend.prepare(self._problem, inputs, self._job.entry.impl_filter or ANY_IMPL)
        facts, outcome = run.facts, self.outcomes[position]
        is_cold = self._settings.times and self._settings.cold_cache in ("wei", "all")
        if is_cold and not facts.can_be_cold:
            raise Unsupported("--cold-cache cannot reach this backend's memory")
        outcome.setup_ms = (time.monotonic() - started) * 1e3
        outcome.effective = run.problem.ops_are_effective
        self._take_facts(position, facts)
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
                    self._dump(position, case, run.read)
                if settings.checks:
                    self._check(position, fill, case, run.read)
                if settings.mode == "B":
                    again = partial(self._prepare, position, case.inputs)
                    self._later(position, fill, case).compare_bits(again)
        has_failed = any(each.status == "FAILED" for each in self.outcomes.values())
        if has_failed and settings.checks and self._problem.driver == USERS_OP:
            case.expected(self._problem)  # It raises if the definition is what is at fault.
        return case if self._going else None

    def _dump(self, position: int, case: Case, read: Callable[[str], Array]) -> None:
        if folder := self._settings.dump:
            run = self._runs[position]
            case = case.with_inputs(run.facts.rounded_inputs)
            expected = case.expected(run.problem)
            dump(
                folder / self._job.dump_folders[position], run.problem, case.inputs, read, expected
            )

    def _check(self, position: int, fill: str, case: Case, read: Callable[[str], Array]) -> None:
        run, outcome = self._runs[position], self.outcomes[position]
        with self._worker_status.running(None, fill):
            expected = case.with_inputs(run.facts.rounded_inputs).expected(run.problem)
            if fill in _TIMED_FILLS and not case.is_fresh:
                outcome.weakness = case.weakness(run.problem)
        verdicts = [
            compare(name, read(name), each, run.problem.dim_names(name))
            for name, each in expected.items()
        ]
        complaint = next(filter(None, (each.complaint for each in verdicts)), None)
        # A result that passes has the same figures in every run.
        if complaint or not case.is_fresh:
            outcome.max_error = max(outcome.max_error or 0, *(each.max_error for each in verdicts))
            outcome.errors = sum(each.errors for each in verdicts)
            outcome.values_checked = sum(each.checked for each in verdicts)
            outcome.details = "\n".join(filter(None, (each.details for each in verdicts))) or None
        if fault := run.fault():
            raise KernelError(fault)
        if complaint:
            self._dump(position, case, read)
            cause = self._runner.backends[position].explain_failure(self._problem, fill)
            pairs = zip(verdicts, expected.values(), strict=True)
            mends = (run.problem.mend_for(v.max_error, each) for v, each in pairs if v.complaint)
            advice = f"Likely cause: {cause}" if cause else next(mends)
            raise KernelError(f"{complaint}. {advice}" if advice else complaint)

    def _later(self, position: int, fill: str, first: Case) -> LaterCalls:
        return LaterCalls(self._runs[position], first, partial(self._check, position, fill))

    def _later_calls(self, first: Case, fill: str) -> None:
        case = first.later(self._problem, self._fresh_seed)
        for position in list(self._runs):
            calls = self._later(position, fill, first)
            random = np.random.default_rng(self._fresh_seed)
            with self._attempt(position, fill):
                calls.check(case, random, has_run_often=self._settings.times)
                if position in self._suspects and fill in _TIMED_FILLS:
                    calls.check_nudged(random)

    @property
    def _weight_bytes(self) -> int:
        """Of those that stay the same from call to call, or of attention's cache."""
        specs = self._problem.tensors.values()
        return sum(s.bytes for s in specs if s.is_cache or (s.name, s.role) == ("wei", "constant"))

    def _cold_cache(self) -> str:
        """What `auto` comes to. Without a model, it is taken to be a large one."""
        if (asked := self._settings.cold_cache) != "auto" or not self._weight_bytes:
            return asked.replace("auto", "none")
        layer = self._job.entry.in_model
        mode = mode_for_model(
            layer.touched_bytes if layer else math.inf, self._runner.roofline.target
        )
        facts = {position: run.facts for position, run in self._runs.items()}
        if mode == OUT_OF_L2 and any(e.can_be_cold and not e.can_leave_l2 for e in facts.values()):
            mode = "wei"  # Another checkout may not know it, and all sides must be treated alike.
        for position, each in facts.items() if mode in _COLDNESS else ():
            self._note(position, _COLDNESS[mode] if each.can_be_cold else "Its weights stay warm.")
        return mode

    def _take_own_nodes(self, position: int, models: Models, layer: InModel, cold: str) -> None:
        """They are timed in place of the problem, which was checked as it is stated."""
        outcome, folder = self.outcomes[position], self._folder(position)
        placement = models.place(layer, folder)
        outcome.in_model_ms, outcome.in_model_share = placement.milliseconds, placement.share
        outcome.fused, outcome.fused_into = placement.fused or None, placement.host
        outcome.coverage = placement.coverage
        is_unstated = outcome.status == "SKIPPED" and outcome.reason != FILTERED_OUT
        if not placement.steps or not (position in self._going or is_unstated):
            return
        most_bytes = layer.touched_bytes if self._settings.cold_cache == "auto" else math.inf
        facts = models.load_layer(layer, folder, cold, most_bytes)
        facts.has_roof = facts.precision == self._problem.factor_type
        if is_unstated:
            self._going.append(position)
            outcome.status, outcome.reason = "EXECUTED", f"not checked: {outcome.reason}"
        checked = f" The check ran {outcome.impl}." * (outcome.status == "PASSED")
        self._note(position, f"The model's own nodes are timed.{checked}")
        self._take_facts(position, facts)
        self._timed[position], outcome.layouts = Loaded(models, facts), None

    def _timed_activations(self, case: Case, fill: str) -> Tensors:
        """Zeros, small integers and NaN could flatter a kernel."""
        if fill in _TIMED_FILLS:
            return case.activations(self._problem)
        real = case.with_inputs(self._problem.fill("real", self._settings.seed))
        activations = real.activations(self._problem)
        for position, run in list(self._runs.items()):
            with self._attempt(position, fill):
                run.reset(activations, poisons=False)
        return activations

    def _challengers(
        self, case: Case, fill: str, activations: Tensors, cold_cache: str
    ) -> dict[int, Challenger]:
        settings, found = self._settings, {}
        if not settings.challenges or settings.mode in ("F", "S") or self._problem.is_empty:
            return {}
        for position, run in self._runs.items():
            if run.facts.may_remember and self._timed[position] is run:
                confirm = partial(
                    self._later(position, fill, case).confirm_timed,
                    timed=activations, has_subnormals=fill in ("hard", LOADED),
                )  # fmt: skip
                found[position] = Challenger(
                    run,
                    activations,
                    cold_cache,
                    self._fresh_seed,
                    confirm if settings.checks else None,
                )
        return found

    def _time(self, case: Case | None, fill: str) -> tuple[dict[int, Timing], Roof | None]:
        runner, problem, layer = self._runner, self._problem, self._job.entry.in_model
        activations = self._timed_activations(case, fill) if case else {}
        settings = replace(self._settings, cold_cache=self._cold_cache())
        self._timed |= self._runs
        for position, outcome in self.outcomes.items():
            models = runner.backends[position].models
            reads_it = (
                layer
                and layer.whole
                and layer.whole.format == runner.config.backends[position].model_format
            )
            if models and layer and layer.layers and reads_it and not outcome.spoils_worker:
                # A runtime that does not take the model may still take the problem.
                with self._attempt(position, ""), suppress(Unsupported):
                    self._take_own_nodes(position, models, layer, settings.cold_cache)
        roof = None
        if settings.finds_roof and self._timed:
            is_mostly_weights = 2 * self._weight_bytes > problem.bytes
            is_cold = settings.cold_cache in ("all", "wei" * is_mostly_weights)
            with self._worker_status.clock_paused():
                roof = runner.roofline.roof(problem, is_cold)
        watch = partial(self._attempt, fill=fill)
        challengers = (
            self._challengers(case, fill, activations, settings.cold_cache) if case else {}
        )
        interludes = {position: each.interlude for position, each in challengers.items()}
        probe, attempts = roof.probe if roof else None, list[dict[int, Timing]]()
        while not attempts or (len(attempts) < _MOST_ATTEMPTS and self._is_slowed(attempts[-1])):
            attempts.append(measure(self._timed, settings, watch, probe, interludes=interludes))
        timings = min(attempts, key=lambda each: sum(each[n].median for n in self._timed))
        for position in challengers.keys() & self._timed.keys():
            with watch(position):
                if challengers[position].judge(timings[position]):
                    self._suspects.add(position)
        return timings, roof

    def _is_slowed(self, timings: dict[int, Timing]) -> bool:
        """Whether a layer that matters took much longer than the same nodes did inside the model,
        as it does while a neighbour takes the cores."""
        outcomes = (
            (self.outcomes[position], each.median * 1e3) for position, each in timings.items()
        )
        return any(
            (outcome.in_model_share or 0) > _NOTABLE_SHARE
            and alone > _NOTABLY_SLOWER * (outcome.in_model_ms or 0)
            for outcome, alone in outcomes
        )

    def _record(self, timings: dict[int, Timing], roof: Roof | None) -> None:
        self._record_times(timings, baseline=len(self._runner.backends) - 1)
        for position in timings:
            outcome = self.outcomes[position]
            best = (outcome.time_min_ms or 0) / 1e3
            outcome.gflops = self._problem.ops / best / 1e9
            outcome.gbps = self._problem.bytes / best / 1e9
            if is_like_inside(outcome) is False:
                self._note(
                    position, f"It is over {AGREEMENT:g} times off its time inside the model."
                )
            if roof and self._timed[position].facts.has_roof:
                with self._worker_status.clock_paused():
                    roof.record(outcome, best, self._runner.backends[position].own_peak())
