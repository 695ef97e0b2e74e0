"""A driver's ordered list of implementations, and the walk along it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, Generic, TypeVar

from dnnbench.backends.base import FILTERED_OUT
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Target
from dnnbench.native.program import Program
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem

Knobs = dict[str, tuple[int, ...]]
P = TypeVar("P", bound=Problem)
_NAMES: set[str] = set()
TUNED_OUT = "the tuned plan rules it out"


class Implementation(ABC, Generic[P]):
    name: ClassVar[str]
    # The knob with which tuning overrules `why_slower`, or rules it out.
    switch: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        _NAMES.add(getattr(cls, "name", ""))

    def __init__(self, problem: P, target: Target) -> None:
        self.problem, self.target = problem, target

    def why_impossible(self) -> str | None:
        return None

    def why_slower(self) -> str | None:
        """Than a later implementation."""
        return None

    def why_not(self) -> str | None:
        if reason := self.why_impossible():
            return reason
        reason = self.why_slower()
        return None if self.target.chosen(self.switch, not reason) else reason or TUNED_OUT

    def why_not_with(self, inputs: Tensors) -> str | None:
        """Why it cannot run with these constants, such as the weights."""
        return None

    def knobs(self) -> Knobs:
        """What tuning may choose, the weightiest first. Stored plans use these names and values."""
        return {self.switch: (0, 1)} if self.switch and not self.why_impossible() else {}

    @abstractmethod
    def prepare(self, program: Program) -> str:
        """Plans the work, and adds its steps. Returns what `impl` shows after the ISA."""


def passes_filter(wanted: ImplFilter, impl: str) -> bool:
    """A whole name stands for that implementation alone, so dwconv is not dwconv_3x3."""
    parts = (part for part in wanted.parts if part not in _NAMES or impl.startswith(f"{part}:"))
    return ImplFilter(wanted.wanted, tuple(parts)).accepts(impl)


Candidate = TypeVar("Candidate", bound=Implementation)  # type: ignore[type-arg]


def choose(candidates: Iterable[Candidate], program: Program) -> Candidate:
    """The first with no reason against it. The program keeps the others' reasons."""
    for each in candidates:
        is_excluded = each.name in program.choice.excluded
        reason = "--impl or --skip-impl" if is_excluded else each.why_not()
        reason = reason or each.why_not_with(program.inputs)
        if reason is None:
            program.choice.name = each.name
            return each
        program.choice.passed_over[each.name] = reason
    raise Unsupported(FILTERED_OUT if program.choice.excluded else reason)


class NativeDriver(Generic[P]):
    def __init__(self, *implementations: type[Implementation[P]]) -> None:
        self._implementations = implementations

    def implementations(self, problem: P) -> Sequence[type[Implementation[P]]]:
        return self._implementations

    def prepare(self, problem: P, program: Program) -> str:
        candidates = (kind(problem, program.target) for kind in self.implementations(problem))
        return choose(candidates, program).prepare(program)

    def knobs(self, problem: P, target: Target) -> Knobs:
        candidates = (kind(problem, target) for kind in self.implementations(problem))
        return {knob: values for each in candidates for knob, values in each.knobs().items()}
