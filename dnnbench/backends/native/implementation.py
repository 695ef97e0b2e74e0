"""A driver's ordered list of implementations, and the walk along it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, Generic, TypeVar

from dnnbench.backends.base import FILTERED_OUT
from dnnbench.backends.native.program import Prepared, Program
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Target
from dnnbench.primitives.base import Problem
from dnnbench.toolchain.tree import Unit

Knobs = dict[str, tuple[int, ...]]
P = TypeVar("P", bound=Problem)
TUNED_OUT = "the tuned plan rules it out"


class Implementation(ABC, Generic[P]):
    name: ClassVar[str]

    def __init__(self, problem: P, target: Target) -> None:
        self.problem, self.target = problem, target

    def why_not(self) -> str | None:
        """Why it cannot run the problem, or why a later one should be faster."""
        return None

    def why_not_with(self, inputs: Tensors) -> str | None:
        """Why it cannot run with these constants, such as the weights."""
        return None

    def knobs(self) -> Knobs:
        """What tuning may choose, the weightiest first. Stored plans use these names and values."""
        return {}

    @abstractmethod
    def prepare(self, program: Program) -> Prepared:
        """Plans the work, and adds its steps."""


Candidate = TypeVar("Candidate", bound=Implementation)  # type: ignore[type-arg]


def choose(candidates: Iterable[Candidate], program: Program) -> Candidate:
    """The first with no reason against it. The program keeps the others' reasons."""
    for each in candidates:
        reason = "--impl or --skip-impl" if each.name in program.excluded else each.why_not()
        reason = reason or each.why_not_with(program.inputs)
        if reason is None:
            program.chosen = each.name
            return each
        program.passed_over[each.name] = reason
    raise Unsupported(FILTERED_OUT if program.excluded else reason)


class NativeDriver(Generic[P]):
    def __init__(self, *implementations: type[Implementation[P]]) -> None:
        self._implementations = implementations

    def implementations(self, problem: P) -> Sequence[type[Implementation[P]]]:
        return self._implementations

    def prepare(self, problem: P, program: Program) -> Prepared:
        candidates = (kind(problem, program.target) for kind in self.implementations(problem))
        return choose(candidates, program).prepare(program)

    def knobs(self, problem: P, target: Target) -> Knobs:
        candidates = (kind(problem, target) for kind in self.implementations(problem))
        return {knob: values for each in candidates for knob, values in each.knobs().items()}

    def likely_units(self, problem: P, target: Target) -> Sequence[Unit]:
        """What other shapes of its types may need. A big batch builds them all at once."""
        return ()
