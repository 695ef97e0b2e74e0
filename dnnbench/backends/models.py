"""What a runtime does with a model's file: it runs it whole, profiles it, and runs its layers."""

import math
import pickle
import shutil
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from dnnbench.backends.base import Facts, Models
from dnnbench.backends.cold import copies_needed
from dnnbench.backends.timer import Executable, Timer
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Target, return_freed_memory
from dnnbench.core.settings import FULL_PROFILE_SECONDS
from dnnbench.models.file import bytes_of
from dnnbench.models.fragments import Fragment, repeated
from dnnbench.models.inputs import feeds_of
from dnnbench.models.layers import InModel, Placement, placements
from dnnbench.models.problem import ModelProblem
from dnnbench.models.profile import Step, precision_of, total_ms

# The first calls plan memory and pack weights.
WARMING_CALLS = 2
# A call of a layer lasts at least this long, so that what the call itself costs does not show.
_SHORTEST_CALL, _MOST_REPEATS = 0.0005, 128
Settings = Mapping[str, str]
"""In a runtime's own words."""


@dataclass
class _Profiled:
    problem: ModelProblem
    steps: Sequence[Step]
    placements: Sequence[Placement] | None = None
    is_cut: bool = False


class RuntimeModels(Models):
    """It holds the profile of one model, and one loaded graph."""

    # Whether it leaves out nodes whose results nobody takes, and does equal work only once.
    prunes: ClassVar[bool] = False
    settings_by_fpmath: ClassVar[Mapping[str, Settings]]

    def __init__(self, target: Target) -> None:
        self._target = target
        self._profiled: _Profiled | None = None
        self._timer: Timer | None = None

    @abstractmethod
    def _load_file(
        self, problem: ModelProblem, feeds: Tensors, is_reference: bool, fixes_noise: bool
    ) -> Executable: ...

    @abstractmethod
    def _profile(self, problem: ModelProblem, folder: Path, seconds: float) -> list[Step]:
        """It may leave files in the folder for `_cut`."""

    @abstractmethod
    def _cut(
        self, problem: ModelProblem, folder: Path, layers: Sequence[Placement]
    ) -> Iterator[Fragment | None]:
        """For each, the nodes with the values that they get inside the model."""

    @abstractmethod
    def _load_fragment(
        self, fragment: Fragment, settings: Settings, own: Collection[str]
    ) -> Executable:
        """With `own`, only the kernels that do the work of these nodes of the file count."""

    def _settings_for(self, problem: ModelProblem) -> dict[str, str]:
        return dict(self.settings_by_fpmath.get(problem.fpmath, {}))

    def _repeated(
        self, fragment: Fragment, mode: str, seconds: float, most_bytes: float = math.inf
    ) -> tuple[Fragment, int]:
        """With as many copies of its work as this mode of --cold-cache needs, and their number.
        `seconds` is about the time of one."""
        inputs = [name for name in fragment.feeds if mode in ("all", name)]
        size = sum(bytes_of(each.data_type, each.dims) for each in fragment.weights)
        size += sum(fragment.feeds[name].nbytes for name in inputs)
        copies = copies_needed(mode, size, self._target, seconds, most_bytes)
        is_cold = copies > 1
        if not is_cold and not self.prunes:
            copies = min(math.ceil(_SHORTEST_CALL / max(seconds, 1e-9)), _MOST_REPEATS)
        has_own_outputs = self.prunes or mode == "all"
        return repeated(fragment, copies, is_cold, inputs * is_cold, has_own_outputs), copies

    def _warmed(self, executable: Executable, copies: int) -> Timer:
        for _ in range(WARMING_CALLS):
            executable.run()
        return Timer(executable, self._target.threads, copies)

    def cold(self, fragment: Fragment, settings: Settings, mode: str, seconds: float) -> Timer:
        """Of a problem's model, in this mode of --cold-cache. A warm call takes `seconds`."""
        fragment, copies = self._repeated(fragment, mode, seconds)
        return self._warmed(self._load_fragment(fragment, settings, ()), copies)

    def _facts(self, impl: str) -> Facts:
        return Facts(impl, threads_used=self._target.threads, can_leave_l2=True)

    def load(
        self, problem: ModelProblem, seed: int, is_reference: bool, fixes_noise: bool
    ) -> Facts:
        self.unload()
        executable = self._load_file(problem, feeds_of(problem, seed), is_reference, fixes_noise)
        self._timer = Timer(executable, self._target.threads)
        return_freed_memory()
        return self._facts("whole model")

    def unload(self) -> None:
        self._timer = None
        return_freed_memory()

    def evaluate(self, problem: ModelProblem, calls: Sequence[Tensors]) -> list[Tensors]:
        self.unload()
        feeds = {name: np.array(values, order="C") for name, values in calls[0].items()}
        executable, results = self._load_file(problem, feeds, False, False), []
        for call in calls:
            for name, values in call.items():
                feeds[name][...] = values
            executable.run()
            results.append(executable.outputs())
        return results

    def outputs(self) -> Tensors:
        assert self._timer
        self._timer.executable.run()
        return self._timer.executable.outputs()

    def sample(self, calls: int, seconds: float, most: int) -> Array:
        assert self._timer
        return self._timer.sample(calls, seconds, most)

    def profile(self, problem: ModelProblem, folder: Path, seconds: float) -> list[Step]:
        self.unload()
        self._profiled, failure = None, folder / "failure"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        # The file stays if the runtime crashes, so that the next process does not try again.
        failure.write_text(ascii(problem))
        steps = self._profile(problem, folder, seconds)
        failure.unlink()
        return_freed_memory()
        self._profiled = _Profiled(problem, steps) if seconds else None
        return steps

    def place(self, layer: InModel, folder: Path) -> Placement:
        assert layer.whole
        failure = folder / "failure"
        if failure.exists() and failure.read_text() == ascii(layer.whole):
            raise Unsupported("the runtime did not run the model")
        if not self._profiled or self._profiled.problem != layer.whole:
            self.profile(layer.whole, folder, FULL_PROFILE_SECONDS)
        assert self._profiled
        if self._profiled.placements is None:
            self._profiled.placements = placements(
                self._profiled.steps, layer.layers, layer.left_out
            )
        return self._profiled.placements[layer.index]

    def _fragment(self, layer: InModel, folder: Path) -> Fragment:
        """They are all cut in one run of the model, and wait on disk."""
        profiled = self._profiled
        assert profiled and profiled.placements
        if not profiled.is_cut:
            profiled.is_cut = True
            wanted = {n: each for n, each in enumerate(profiled.placements) if each.steps}
            fragments = self._cut(profiled.problem, folder, list(wanted.values()))
            for number, fragment in zip(wanted, fragments, strict=True):
                if fragment:
                    (folder / f"layer{number}").write_bytes(pickle.dumps(fragment))
            del fragments
            return_freed_memory()
        if not (path := folder / f"layer{layer.index}").exists():
            raise Unsupported("the model's nodes could not be cut out")
        found: Fragment = pickle.loads(path.read_bytes())
        return found

    def load_layer(self, layer: InModel, folder: Path, cold_cache: str, most_bytes: float) -> Facts:
        self.unload()
        assert layer.whole
        placement = self.place(layer, folder)
        fragment, seconds = self._fragment(layer, folder), total_ms(placement.steps) / 1e3
        fragment, copies = self._repeated(fragment, cold_cache, seconds, most_bytes)
        copies *= placement.occurrences
        executable = self._load_fragment(fragment, self._settings_for(layer.whole), placement.nodes)
        del fragment
        return_freed_memory()
        self._timer = self._warmed(executable, copies)
        facts = self._facts("+".join(dict.fromkeys(step.op for step in placement.steps)))
        facts.precision, facts.repeats = precision_of(placement.steps), copies
        return facts
