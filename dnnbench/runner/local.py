"""Runs problems on this machine, and makes their result records."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dnnbench import __version__
from dnnbench.backends import BackendSpec
from dnnbench.backends.origin import Origin
from dnnbench.core.digests import mark_of
from dnnbench.core.errors import InputError, SetupError, Unsupported, warn
from dnnbench.core.host import Choices, available_memory, default_threads, uneven_cpus, usable_cores
from dnnbench.core.result import Result
from dnnbench.core.settings import Settings
from dnnbench.core.tuned import Key
from dnnbench.definitions.problem import OpProblem
from dnnbench.models.problem import ModelProblem
from dnnbench.runner.conditions import OF_THE_BATCH, as_words, conditions_of
from dnnbench.runner.dump_folder import remove_old_dump
from dnnbench.runner.footprint import memory_needed, model_bytes
from dnnbench.runner.jobs import Job, Outcome, WorkerConfig
from dnnbench.runner.pool import Pool
from dnnbench.runner.process import probe_machine
from dnnbench.runner.request import Finished, Item, Request, Sweep
from dnnbench.sets.entry import Entry
from dnnbench.spec.problem import Problem


def _verdict_without_running(job: Job, memory: int, runtimes: int) -> Outcome | None:
    problem = job.entry.problem
    if job.index < job.settings.start:
        return Outcome("SKIPPED", "Skip-start option hit")
    if job.settings.mode == "L":
        return Outcome("LISTED")
    if isinstance(problem, OpProblem) and problem.shape.failure:
        return Outcome(*problem.shape.failure)
    try:
        problem.validate()
    except InputError as error:
        return Outcome("INVALID_ARGUMENTS", str(error))
    except Unsupported as reason:
        return Outcome("SKIPPED", str(reason))
    if isinstance(problem, ModelProblem):
        job.bytes = model_bytes(problem, runtimes)
    elif isinstance(problem, OpProblem):
        job.bytes = problem.shape.bytes_needed
    else:
        job.bytes = memory_needed(problem, job.settings, len(job.backends))
    if job.bytes > memory:
        figures = f"needs {job.bytes >> 20:,} MiB, and {memory >> 20:,} MiB are available"
        return Outcome("SKIPPED", f"Not enough RAM: {figures}")
    return None


def _without_timing(settings: Settings) -> Settings:
    return replace(settings, mode="C" if settings.checks else "R") if settings.times else settings


def _of_its_model(entry: Entry) -> dict[str, Any]:
    if isinstance(entry.problem, ModelProblem):
        return {"model_problem": str(entry.problem), "inputs": entry.problem.shown_inputs()}
    if layer := entry.in_model:
        return {"model": layer.file, "model_problem": layer.whole and str(layer.whole)}
    return {}


def _repro(entry: Entry, options: str, outcome: Outcome) -> str:
    """A time that was taken on the model's own nodes needs the model."""
    problem, whole = entry.problem, entry.in_model and entry.in_model.whole
    if whole and outcome.in_model_ms is not None and outcome.samples:
        pattern = re.sub(r"[.*\[\\^$]", r"\\\g<0>", f"--{problem.driver} {problem}")
        return f"dnnbench run {options} {shlex.quote(f'--match=^{pattern}_*n')} {whole}"
    return f"dnnbench {problem.driver} {options} {problem}"


class LocalExecutor:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._pool: Pool | None = None
        self._scratch: TemporaryDirectory[str] | None = None
        self._machine = probe_machine()
        self.is_timed = request.is_timed and not self._machine.emulated
        if request.is_timed and not self.is_timed:
            warn("the CPU is emulated, so nothing is timed")
        for unevenness in uneven_cpus() if self.is_timed else ():
            warn(f"times may vary, since {unevenness}")

    def isa_names(self, names: Iterable[str]) -> list[str]:
        """With `all` spelled out. An ISA that cannot run here is an error."""
        return [target.isa.name for target in self._machine.targets(list(names), [1])]

    def begin(self, sweep: Sweep) -> None:
        """Opens the backends, so that one that is missing is found before anything runs."""
        request, isas = self._request, [sweep.isa] if sweep.isa else []
        threads = [sweep.threads or default_threads()]
        (self.target,) = self._machine.targets(isas, threads, request.isa_cap)
        self._sweep, self._memory = sweep, available_memory()
        if self._pool:
            self._pool.close()
        jobs = 1 if self.is_timed else request.jobs or usable_cores()
        cap = self.target.isa.peer_cap if sweep.isa else request.isa_cap
        config = WorkerConfig(request.backends, self.target, self.is_timed, cap)
        self._pool = Pool(config, jobs, self._memory)
        only_lists = request.modes == {"L"}
        self._origins = [Origin()] * len(request.backends) if only_lists else self._pool.start()
        # Tuned plans are part of our kernels.
        plans = request.tuned.plans
        self.code_ids = [
            mark_of(each.code_id, plans) if plans and spec.kind == "native" else each.code_id
            for spec, each in zip(request.backends, self._origins, strict=True)
        ]
        errors = [origin.error for origin in self._origins if origin.error]
        if errors and (len(errors) == len(self._origins) or not request.skips_broken_plugins):
            raise SetupError(errors[0])
        for error in errors:
            warn(f"{error}\nThe other backends run without it.")

    def run(self, items: Iterable[Item]) -> Iterator[Finished]:
        assert self._pool is not None
        return map(self._finished, self._pool.run(self._job(*item) for item in items))

    def finished_out_of_turn(self) -> list[Finished]:
        return list(map(self._finished, self._pool.finished_out_of_turn())) if self._pool else []

    def _dump_folder(self, index: int, position: int) -> str:
        if position == 0 and self._sweep.number == 0:
            return str(index)
        kind, target = self._request.backends[position].kind, self.target
        return f"{index}/{position}-{kind}-{target.isa.name}-{target.threads}"

    def key_of(self, problem: Problem) -> Key:
        target = self.target
        return Key(self._machine.cpu, target.isa.name, target.threads, problem.driver, str(problem))

    def _choices(self, entry: Entry) -> tuple[Choices, ...]:
        stored, choices = self._request.tuned.by_key, entry.choices
        if stored and not choices:
            key, shared = self.key_of(entry.problem), self.target.isa.vector_isa
            if key not in stored and shared and entry.problem.factor_type not in ("int8", "bf16"):
                key = key._replace(isa=shared)  # It has the very same kernels.
            choices = stored.get(key, ())
        return tuple(choices if spec.takes_tuning else () for spec in self._request.backends)

    def _scratch_for(self, index: int, entry: Entry) -> Path | None:
        """Timed jobs come one at a time, and a model's layers go on from the files of its own."""
        if not (entry.in_model or isinstance(entry.problem, ModelProblem)):
            return None
        self._scratch = self._scratch or TemporaryDirectory(prefix="dnnbench-")
        return Path(self._scratch.name, "timed" if self.is_timed else str(index))

    def _job(self, index: int, entry: Entry) -> Job:
        positions = tuple(range(len(self._request.backends)))
        settings = entry.applied_to(self._request.settings)
        settings = settings if self.is_timed else _without_timing(settings)
        folders = tuple(self._dump_folder(index, position) for position in positions)
        if settings.dump and self._sweep.number == 0 and settings.mode != "L":
            read = (settings.load, getattr(entry.problem, "inputs_path", None))
            remove_old_dump(settings.dump / str(index), {each.resolve() for each in read if each})
        scratch = self._scratch_for(index, entry)
        job = Job(index, entry, settings, positions, folders, self._choices(entry), scratch)
        runtimes = sum(spec.runs_models for spec in self._request.backends)
        if verdict := _verdict_without_running(job, self._memory, runtimes):
            job.outcomes = dict.fromkeys(positions, verdict)
        return job

    def _repro_options(
        self, spec: BackendSpec, conditions: dict[str, str], outcome: Outcome
    ) -> str:
        own = {
            "backend": spec.typed,
            "isa": self.target.isa.name,
            "threads": str(self.target.threads),
        }
        if spec.is_peer and not (self._sweep.isa or self._request.isa_cap):
            del own["isa"]  # It would cap a peer that was not capped.
        own |= {name: value for name, value in conditions.items() if name not in OF_THE_BATCH}
        if not spec.flags:
            own.pop("plugin-flags", None)
        if outcome.fill and "fill" in own:
            own["fill"] = outcome.fill
        if outcome.fresh_seed is not None:
            own["fresh-seed"] = str(outcome.fresh_seed)
        return as_words(own)

    def _finished(self, job: Job) -> Finished:
        machine, target, request = self._machine, self.target, self._request
        entry, problem, text = job.entry, job.entry.problem, str(job.entry.problem)
        results, conditions = [], conditions_of(entry, request)
        is_memory_bound = any(each.bound == "memory" for each in job.outcomes.values())
        unit = "GB/s" if is_memory_bound and problem.unit_follows_bound else problem.unit
        dims, types, coverage = problem.named_dims(), problem.shown_types(), entry.coverage
        left_out = "; ".join(coverage.by_reason()) if coverage else None
        shares = [
            coverage and coverage.share,
            *(each.coverage for each in job.outcomes.values()),
        ]
        share = next(filter(None, reversed(shares)), None)
        for position, spec in enumerate(request.backends):
            origin, outcome = self._origins[position], job.outcomes[position]
            measured = dict(vars(outcome))
            del measured["spoils_worker"], measured["fill"], measured["fresh_seed"]
            repeated = self._repro_options(spec, conditions, outcome)
            measured["coverage"] = measured["coverage"] or share
            result = Result(
                index=job.index, driver=problem.driver, name=entry.name, count=entry.count,
                problem=text, backend=spec.typed, isa=target.isa.name, threads=target.threads,
                ops=problem.ops, bytes=problem.bytes, unit=unit,
                cpu=machine.cpu, host=machine.host, compiler=machine.compiler,
                version=__version__, seed=job.settings.seed, started=request.started,
                repro=_repro(entry, repeated, outcome),
                settings=as_words(conditions), batch_id=request.batch_id,
                batch_size=request.batch_size, side=position, sides=len(request.backends),
                sweep=self._sweep.number, sweeps=self._sweep.count,
                dims=dims, dt=types or None, dir=problem.direction, swept=entry.swept,
                backend_version=origin.version, commit=origin.commit, label=request.label,
                logged_ms=entry.logged_ms, left_out=left_out or None,
                code_id=self.code_ids[position], model_id=entry.model_id,
                **_of_its_model(entry), **measured,
            )  # fmt: skip
            results.append(result)
        return entry, results

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        if self._scratch:
            self._scratch.cleanup()
