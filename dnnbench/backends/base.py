"""What the runner asks of a backend."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dnnbench.backends.origin import Origin
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Choices
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import NO_F64, Problem

if TYPE_CHECKING:
    from dnnbench.models.layers import InModel, Placement
    from dnnbench.models.problem import ModelProblem
    from dnnbench.models.profile import Observation, Step

FILTERED_OUT = "Skip-impl option hit"
Schedule = Literal["usual", "backward", "interleaved"]
"""The order of a call's tasks; kernels_c/runtime/schedules.c has the last two."""


@dataclass
class Facts:
    """What a run says of itself.

    `plan`, `notes` and `passed_over` are for -v: how the work is cut up, what costs time, and why
    earlier implementations did not run. `device` is where it runs, if that is not simply the host's
    CPU. `backend_isa` is a peer's own choice, and `has_roof` says that our probes can match it.
    `least_calls` is the fewest calls that its clock can time. `schedules` are the unusual ones that
    it can take. `overhead_ms` is the part of a call that is not the operator. `rounded_inputs` are
    the constants that it cannot take as they are, as it took them; the reference gets them too.
    `can_leave_l2` says that it knows that mode of --cold-cache. One call does the work `repeats`
    times. One that `may_remember` runs a kernel that anybody may have written, and has
    `sample_patched`. Its threads are those of `process`.
    """

    impl: str
    plan: str | None = None
    notes: Sequence[str] = ()
    passed_over: dict[str, str] = field(default_factory=dict)
    layouts: dict[str, str] = field(default_factory=dict)
    device: str | None = None
    threads_used: int | None = None
    cores_used: int | None = None
    backend_isa: str | None = None
    has_roof: bool = True
    can_be_cold: bool = True
    can_leave_l2: bool = False
    precision: str | None = None
    repeats: int = 1
    least_calls: int = 1
    schedules: Sequence[Schedule] = ()
    overhead_ms: float | None = None
    rounded_inputs: Tensors = field(default_factory=dict)
    may_remember: bool = False
    process: int = field(default_factory=os.getpid)


class Timed(ABC):
    facts: Facts

    @abstractmethod
    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        """Seconds per call, for one to `most` samples of `calls` calls each."""


class Run(Timed):
    """A problem that is ready to run on given inputs.

    `problem` has the choices made that the user left open, where they bear on the check.
    """

    problem: Problem

    @abstractmethod
    def execute(self, schedule: Schedule = "usual") -> None: ...

    @abstractmethod
    def read(self, name: str) -> Array:
        """An output, in logical order."""

    @abstractmethod
    def checksums(self) -> dict[str, int]:
        """Of each output's bits."""

    @abstractmethod
    def reset(self, activations: Tensors, poisons: bool) -> None:
        """Gives it new values of these inputs, and with `poisons` spoils its outputs and
        scratch."""

    def sample_patched(self, activations: Tensors, seconds: float, cold_cache: str) -> float:
        """Calls for `seconds`, and times one more call. Just before that one, the inputs
        take these values, of which few differ from theirs."""
        raise NotImplementedError

    def fault(self) -> str | None:
        """What the run damaged, apart from the values of its outputs."""
        return None


def refuse_f64(problem: Problem) -> None:
    if problem.has_f64:
        raise Unsupported(f"{NO_F64} on this backend")


class Models(ABC):
    """A runtime's dealings with model files. It has one graph loaded at a time: a whole model, or a
    layer. `folder` is its own, for what it must keep of a model. Each method raises Unsupported,
    with the reason, if the runtime refuses."""

    @abstractmethod
    def load(
        self, problem: "ModelProblem", seed: int, is_reference: bool, fixes_noise: bool
    ) -> Facts:
        """The file, as the runtime's users load it. A reference computes as the file is written.
        With `fixes_noise` it is a copy, whose random numbers are the same in every call."""

    @abstractmethod
    def profile(self, problem: "ModelProblem", folder: Path, seconds: float) -> "list[Step]":
        """With no time for it, of a single call."""

    @abstractmethod
    def place(self, layer: "InModel", folder: Path) -> "Placement": ...

    @abstractmethod
    def load_layer(
        self, layer: "InModel", folder: Path, cold_cache: str, most_bytes: float
    ) -> Facts:
        """The model's own nodes. Copies of their weights take at most `most_bytes`."""

    @abstractmethod
    def outputs(self) -> Tensors:
        """Of one more call."""

    @abstractmethod
    def sample(self, calls: int, seconds: float, most: int) -> Array: ...

    @abstractmethod
    def unload(self) -> None: ...

    def observe(self, problem: "ModelProblem", folder: Path) -> "Observation":
        raise Unsupported("this runtime does not show what each of the file's nodes gives")

    def evaluate(self, problem: "ModelProblem", calls: Sequence[Tensors]) -> list[Tensors]:
        """The outputs for each of these inputs, which have the same shapes."""
        raise Unsupported("this runtime takes no inputs but tokens")


@dataclass
class Loaded(Timed):
    """How cold it is was fixed when it was loaded."""

    models: Models
    facts: Facts

    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        return self.models.sample(calls, seconds, most)


class Backend(ABC):
    models: Models | None = None

    @abstractmethod
    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        """Raises Unsupported, with the reason, if it cannot run the problem."""

    @abstractmethod
    def describe(self) -> str:
        """Its version and origin, for `dnnbench info`."""

    @abstractmethod
    def origin(self) -> Origin: ...

    def tuned(self, choices: Choices) -> "Backend":
        """One that plans with these choices, if it has a planner of ours."""
        return self

    def own_peak(self) -> float | None:
        """Operations per second of a device to which the host's roofline does not apply."""
        return None

    def explain_failure(self, problem: Problem, fill: str) -> str | None:
        """A known cause of wrong values."""
        return None
