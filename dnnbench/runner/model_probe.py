"""Runs a model on ONNX Runtime before any problem is made of it: for the shapes that only a run can
tell, for trials with other inputs, and for the shares of an imported set."""

import tempfile
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from select import select
from typing import Any

from dnnbench.backends import parse_backends
from dnnbench.core.errors import Crashed, KernelError, SetupError, Unsupported
from dnnbench.core.host import available_memory, default_threads
from dnnbench.core.settings import FULL_PROFILE_SECONDS
from dnnbench.models.problem import ModelProblem
from dnnbench.models.profile import Observation, Step
from dnnbench.runner.footprint import model_bytes
from dnnbench.runner.jobs import WorkerConfig
from dnnbench.runner.process import WorkerProcess, probe_machine, start_worker

_RUNTIME = "onnxruntime"
_LIMIT_SECONDS = 60
# The trials of a model's inputs come between two uses of its first.
_KEPT_OBSERVATIONS = 16


class ModelProbe:
    """Its worker starts when it is first needed. The methods raise Unsupported, with the reason."""

    def __init__(self) -> None:
        self._worker: WorkerProcess | None = None
        self.observe = lru_cache(_KEPT_OBSERVATIONS)(self._observe)
        self.version, self.is_installed = "", bool(find_spec(_RUNTIME))

    def _started(self) -> WorkerProcess:
        if not self._worker:
            (target,) = probe_machine().targets((), [default_threads()])
            self._worker = start_worker(WorkerConfig(parse_backends(_RUNTIME), target, False))
            self.version = f"ONNX Runtime {self._worker.ask('origins')[0].version}"
        return self._worker

    def _ask(self, method: str, problem: ModelProblem, *arguments: Any) -> Any:
        if not self.is_installed:
            raise Unsupported(f"it needs dnnbench's '{_RUNTIME}' extra")
        if problem.refusal:
            raise Unsupported(problem.refusal)
        if model_bytes(problem, 1) > available_memory():
            raise Unsupported("it needs more memory than is available")
        try:
            worker = self._started()
            worker.send("on_models", method, problem, *arguments)
            if not select([worker.channel], [], [], _LIMIT_SECONDS)[0]:
                raise Crashed(f"was still running after {_LIMIT_SECONDS} s")
            return worker.receive()
        except (Crashed, SetupError, KernelError, MemoryError) as error:
            self.close()
            raise Unsupported(f"ONNX Runtime {error}") from None

    def _observe(self, problem: ModelProblem) -> Observation:
        with tempfile.TemporaryDirectory() as folder:
            found: Observation = self._ask("observe", problem, Path(folder))
        return found

    def profile(self, problem: ModelProblem) -> list[Step]:
        with tempfile.TemporaryDirectory() as folder:
            return list(
                self._ask("profile", problem, Path(folder, "profile"), FULL_PROFILE_SECONDS)
            )

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
