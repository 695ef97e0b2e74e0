"""What the runner asks of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from dnnbench.backends.origin import Origin
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Choices
from dnnbench.primitives.base import NO_F64, Problem
from dnnbench.sets.entry import ImplFilter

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
    least_calls: int = 1
    schedules: Sequence[Schedule] = ()
    overhead_ms: float | None = None
    rounded_inputs: Tensors = field(default_factory=dict)


class Run(ABC):
    """A problem that is ready to run on given inputs.

    `problem` has the choices made that the user left open, where they bear on the check.
    """

    problem: Problem
    facts: Facts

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

    @abstractmethod
    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        """Seconds per call, for one to `most` samples of `calls` calls each."""

    def fault(self) -> str | None:
        """What the run damaged, apart from the values of its outputs."""
        return None


def refuse_f64(problem: Problem) -> None:
    if problem.has_f64:
        raise Unsupported(f"{NO_F64} on this backend")


class Backend(ABC):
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
