"""Inside a worker: runs a model whole on each runtime, and holds its outputs against a reference's.

The reference is a runtime that rewrites nothing and rounds to nothing narrower than the file says.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from dnnbench.backends import RUNTIMES, installed_runtimes
from dnnbench.backends.base import Backend, Loaded, Models
from dnnbench.core.arrays import Tensors, widened
from dnnbench.core.errors import Crashed, KernelError, SetupError, Unsupported
from dnnbench.core.result import FAR_OUTPUT_ERROR, ONLY_ON_RUNTIMES
from dnnbench.core.settings import Settings
from dnnbench.models import profile
from dnnbench.models.distance import are_identical, distance
from dnnbench.models.problem import ModelProblem
from dnnbench.runner.dump_folder import dump_file
from dnnbench.runner.guest.remote import remote_models
from dnnbench.runner.jobs import Job, WorkerConfig
from dnnbench.runner.measure import Turns, measure
from dnnbench.runner.status import WorkerStatus
from dnnbench.runner.trial import Trial

# A model takes a few calls to fill the caches, so its turns are longer than a layer's. With the
# fewest, the interval of a speed-up still leaves out one round at each end.
_ROUNDS, _FEWEST_ROUNDS = 12, 9
_FAR_IN_F32 = 0.05


def turns_of(settings: Settings) -> Turns:
    return Turns(settings.max_ms / 1000 / _ROUNDS, _FEWEST_ROUNDS)


class _Reference(NamedTuple):
    """`source` is the runtime that gave the outputs, or else why there are none."""

    outputs: Tensors | None
    source: str


class ModelTrial(Trial):
    def __init__(
        self,
        job: Job,
        worker_status: WorkerStatus,
        backends: Sequence[Backend],
        config: WorkerConfig,
    ) -> None:
        super().__init__(job, worker_status)
        assert isinstance(job.entry.problem, ModelProblem)
        self._problem, self._config = job.entry.problem, config
        fitting = (
            n for n in job.remaining if config.backends[n].model_format == self._problem.format
        )
        self._runtimes = {n: models for n in fitting if (models := backends[n].models)}

    def _each(self) -> Iterator[tuple[int, Models]]:
        return ((position, self._runtimes[position]) for position in list(self._going))

    def run(self) -> None:
        for position in set(self._going) - self._runtimes.keys():
            self._stop(position, "SKIPPED", ONLY_ON_RUNTIMES)
        settings = self._settings
        reference = self._reference() if settings.checks and self._going else None
        # All of these come first, since each needs more memory than a model that is loaded.
        for position, models in self._each():
            # If the runtime refuses the file, its message about the file itself is the one to give.
            with self._attempt(position, ""), suppress(Unsupported):
                self._profile(position, models)
        for position, models in self._each():
            with self._attempt(position, ""):
                self._start(position, models, reference)
        del reference
        if settings.times:
            # A gate's rounds are brief, and many.
            turns = turns_of(settings) if settings.finds_roof and settings.mode != "F" else Turns()
            timings = measure(self._timed, settings, partial(self._attempt, fill=""), None, turns)
            self._record_times(timings, baseline=max(timings, default=0))
            for position in timings if self._problem.format == "gguf" else ():
                rate = self._problem.named_dims()["tokens"] / timings[position].median
                self.outcomes[position].tokens_per_second = rate
        for position, models in self._runtimes.items():
            if not self.outcomes[position].spoils_worker:
                with self._attempt(position, ""):
                    models.unload()

    def _reference(self) -> _Reference:
        """ONNX Runtime first, which can run a file's nodes just as they are."""
        if self._problem.format != "onnx":
            return _Reference(None, "only llama.cpp runs it whole; 'run' checks its layers")
        candidates = (*reversed(self._config.backends), *installed_runtimes())
        specs, reasons = {spec.kind: spec for spec in candidates if spec.model_format == "onnx"}, []
        for name in filter(specs.get, reversed(RUNTIMES)):
            try:
                with remote_models(specs[name], self._config) as models:
                    models.load(self._problem, self._settings.seed, True, self._problem.draws_noise)
                    return _Reference(models.outputs(), name)
            except (Unsupported, SetupError, Crashed) as error:
                reasons.append(str(error))
        return _Reference(None, f"no reference ran the model ({'; '.join(reasons)})")

    def _profile(self, position: int, models: Models) -> None:
        """That of a single call still tells the precision."""
        settings, outcome = self._settings, self.outcomes[position]
        if (seconds := settings.profile_seconds * settings.times) or settings.checks:
            steps = models.profile(self._problem, self._folder(position), seconds)
            outcome.precision = profile.precision_of(steps)
            if seconds:
                outcome.profile = profile.as_records(steps)
                outcome.time_by_kind = profile.shares_by_kind(steps)

    def _start(self, position: int, models: Models, reference: _Reference | None) -> None:
        settings, outcome = self._settings, self.outcomes[position]
        fixes_noise = self._problem.draws_noise and (settings.checks or settings.mode == "B")
        if fixes_noise:
            models.load(self._problem, settings.seed, False, True)
            self._note(position, "It is checked on a copy whose random numbers are fixed.")
            self._check(position, models, reference)
        started = time.monotonic()
        facts = models.load(self._problem, settings.seed, False, False)
        outcome.setup_ms, facts.precision = (time.monotonic() - started) * 1e3, outcome.precision
        self._take_facts(position, facts)
        if fixes_noise:
            models.outputs()
        elif settings.mode != "I":
            self._check(position, models, reference)
        self._timed[position] = Loaded(models, facts)

    def _check(self, position: int, models: Models, reference: _Reference | None) -> None:
        outputs = models.outputs()
        if self._settings.dump:
            self._dump(position, outputs, reference)
        if self._settings.mode == "B" and not are_identical(outputs, models.outputs()):
            raise KernelError("two runs gave different bits")
        if reference:
            self._judge(position, outputs, reference)

    def _judge(self, position: int, outputs: Tensors, reference: _Reference) -> None:
        """In f32, and without a threshold on the way, rounding cannot take a result far. Otherwise
        it may, and such a runtime is timed but does not pass."""
        outcome = self.outcomes[position]
        if reference.outputs is None:
            outcome.status, outcome.reason = "EXECUTED", f"not checked: {reference.source}"
            return
        self._note(position, f"The reference is {reference.source}, on the file as it is written.")
        outcome.output_error, name, reason = distance(outputs, reference.outputs)
        is_smooth = outcome.precision == "f32" and not self._problem.has_thresholds
        if (outcome.output_error or 0) > (_FAR_IN_F32 if is_smooth else FAR_OUTPUT_ERROR):
            reason = f"{name} is {outcome.output_error:.0%} off the reference's"
        if reason and name and is_smooth:
            raise KernelError(reason)
        if reason:
            outcome.status, outcome.reason = "EXECUTED", f"not confirmed: {reason}"

    def _dump(self, position: int, outputs: Tensors, reference: _Reference | None) -> None:
        assert self._settings.dump
        folder = self._settings.dump / self._job.dump_folders[position]
        files = {"outputs": outputs}
        if self._problem.format == "onnx":
            from dnnbench.models.inputs import feeds_of

            files["inputs"] = feeds_of(self._problem, self._settings.seed)
        files |= {"outputs.expected": reference.outputs} if reference and reference.outputs else {}
        for name, tensors in files.items():
            arrays = {key: widened(values) for key, values in tensors.items()}
            with dump_file(folder, f"{name}.npz") as path:
                np.savez(path, **arrays)  # type: ignore[arg-type]
