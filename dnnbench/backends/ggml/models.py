"""What llama.cpp does with a model's file. Its layers are timed as the problems that they are."""

from collections.abc import Sequence
from pathlib import Path

from dnnbench.backends.base import Facts, Models
from dnnbench.backends.ggml.library import Library
from dnnbench.backends.ggml.llama import LlamaModel, LlamaRun
from dnnbench.backends.ggml.profile import profile
from dnnbench.backends.timer import Timer
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.settings import FULL_PROFILE_SECONDS
from dnnbench.models.layers import InModel, Placement, placements
from dnnbench.models.problem import ModelProblem
from dnnbench.models.profile import Step


class LlamaModels(Models):
    def __init__(self, library: Library, threads: int) -> None:
        self._library, self._threads = library, threads
        self._model: LlamaModel | None = None
        self._timer: Timer | None = None
        self._profiled: tuple[ModelProblem, Sequence[Step] | Unsupported] | None = None

    def _loaded(self, problem: ModelProblem) -> LlamaModel:
        self._timer = None
        if not self._model or self._model.problem != problem:
            self._model = None
            self._model = LlamaModel(self._library, problem)
        return self._model

    def load(
        self, problem: ModelProblem, seed: int, is_reference: bool, fixes_noise: bool
    ) -> Facts:
        self._timer = Timer(LlamaRun(self._loaded(problem), self._threads, seed), self._threads)
        features = " ".join(self._library.features)
        return Facts("whole model", threads_used=self._threads, backend_isa=features)

    def profile(self, problem: ModelProblem, folder: Path, seconds: float) -> list[Step]:
        self._profiled = problem, Unsupported("llama.cpp did not run the model")
        steps = profile(self._library, self._loaded(problem), self._threads, seconds)
        self._profiled = (problem, steps) if seconds else None
        return steps

    def place(self, layer: InModel, folder: Path) -> Placement:
        assert layer.whole
        if not self._profiled or self._profiled[0] != layer.whole:
            self.profile(layer.whole, folder, FULL_PROFILE_SECONDS)
            self.unload()
        assert self._profiled
        if isinstance(steps := self._profiled[1], Unsupported):
            raise steps
        return placements(steps, layer.layers)[layer.index]

    def load_layer(self, layer: InModel, folder: Path, cold_cache: str, most_bytes: float) -> Facts:
        raise Unsupported("a layer's problem is the very node that llama.cpp runs")

    def outputs(self) -> Tensors:
        assert self._timer
        self._timer.executable.run()
        return self._timer.executable.outputs()

    def sample(self, calls: int, seconds: float, most: int) -> Array:
        assert self._timer
        return self._timer.sample(calls, seconds, most)

    def unload(self) -> None:
        self._timer = self._model = None
