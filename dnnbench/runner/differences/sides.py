"""One side of a difference: a model on a runtime, which has a process of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from dnnbench.backends import BackendSpec
from dnnbench.backends.base import Loaded, Models
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Crashed, InputError, KernelError, Unsupported
from dnnbench.core.host import return_freed_memory
from dnnbench.core.settings import Settings
from dnnbench.models.differences.findings import Side, Timed
from dnnbench.models.differences.skeleton import Skeleton
from dnnbench.models.problem import ModelProblem
from dnnbench.models.staging import staged, with_weights_in
from dnnbench.runner.guest.remote import Guest
from dnnbench.runner.jobs import WorkerConfig
from dnnbench.runner.measure import measure
from dnnbench.runner.model_trial import turns_of
from dnnbench.runner.timing import paired_speedup


class Runner:
    """`copy` is the model with fixed noise, and with its weights in a file that is only mapped.
    Each of its layers, and each mix with the other model, is then a small file in `folder`."""

    def __init__(self, side: Side, role: str, folder: Path) -> None:
        self.side, self._role, self.folder = side, role, folder
        problem = side.problem
        model = with_weights_in(folder / f"{role}.data", staged(problem), problem.data_folder)
        return_freed_memory()
        self.skeleton, self.copy = Skeleton(model), self.saved(model, "whole")

    def start(self, spec: BackendSpec, config: WorkerConfig) -> None:
        self._guest = Guest(spec, config)

    def await_start(self) -> None:
        backend = self._guest.await_opening()
        assert backend.models
        self.models: Models = backend.models
        self.side.version = backend.origin().version or ""

    def saved(self, model: Any, name: str) -> ModelProblem:
        path = self.folder / f"{self._role}-{name}.onnx"
        path.write_bytes(model.SerializeToString())
        outputs = tuple(each.name for each in model.graph.output)
        return replace(
            self.side.problem, path=path, data_folder=self.folder, outputs=outputs,
            draws_noise=False, has_functions=False,
        )  # fmt: skip

    @contextmanager
    def running(self) -> Iterator[None]:
        """For a run without which there is no answer."""
        name, file = self.side.backend, self.side.problem.file
        try:
            yield
        except (Unsupported, KernelError) as reason:
            raise InputError(f"{name} does not run {file}: {reason}") from None
        except Crashed as death:
            raise InputError(f"{name} {death.reason(f'while it ran {file}')}") from None

    def outputs(self, problem: ModelProblem) -> Tensors:
        self.models.load(problem, 0, False, False)
        return self.models.outputs()

    def evaluate(self, model: Any, calls: Sequence[Tensors]) -> list[Tensors]:
        return self.models.evaluate(self.saved(model, "layer"), calls)

    def loaded(self, problem: ModelProblem) -> Loaded:
        with self.running():
            return Loaded(self.models, self.models.load(problem, 0, False, False))


def timed_in_turns(reference: Loaded, other: Loaded, settings: Settings) -> tuple[float, Timed]:
    """The reference's milliseconds, and the other's times."""
    runs = dict(enumerate((reference, other)))
    base, own = measure(runs, settings, lambda _: nullcontext(), None, turns_of(settings)).values()
    return base.median * 1e3, Timed(own.median * 1e3, *paired_speedup(own, base))
