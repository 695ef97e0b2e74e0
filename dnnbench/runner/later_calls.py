"""Checks the calls of a run after its first, which are the ones that are timed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.random import Generator

from dnnbench.backends.base import Run, Schedule
from dnnbench.core.arrays import Array, Tensors, widened
from dnnbench.core.dtypes import MINIFLOATS
from dnnbench.core.errors import KernelError
from dnnbench.core.pieces import pieces_across
from dnnbench.runner.check import wrong_values
from dnnbench.runner.fresh_inputs import nudged, touched
from dnnbench.runner.references import Case

# Without timing, a run is still called a few times more, as far as that is quick.
_FURTHER_CALLS, _FURTHER_SECONDS = 8, 0.0002
_OCCASIONS = {
    "usual": "in a later call, with outputs and scratch poisoned",
    "backward": "in a later call, with outputs and scratch poisoned and the tasks in reverse",
    "interleaved": "in a later call, with its threads interrupting each other",
}
# How many values change in each try. A result need not depend on every one.
_TOUCHED = (2, 4, 8)
_MOSTLY = 0.9
# More than flushing the subnormals of f32 can move a result.
_FLUSHED = 1e-30

Check = Callable[[Case, Callable[[str], Array]], None]
"""Raises KernelError unless the outputs that this function reads are right for the case."""


@contextmanager
def _during(occasion: str) -> Iterator[None]:
    try:
        yield
    except KernelError as error:
        raise KernelError(f"{occasion}: {error}") from None


class LaterCalls:
    """`first` is what the run was prepared with."""

    def __init__(self, run: Run, first: Case, check: Check) -> None:
        self._run, self._problem, self._first, self._check = run, run.problem, first, check

    def _outputs(self) -> Tensors:
        specs = (spec for spec in self._problem.tensors.values() if spec.is_written)
        return {spec.name: self._run.read(spec.name).copy() for spec in specs}

    def _call(self, activations: Tensors) -> None:
        self._run.reset(activations, poisons=False)
        self._run.execute()

    def _again(self, inputs: Tensors, schedule: Schedule, poisons: bool = True) -> dict[str, int]:
        self._run.reset({name: inputs[name] for name in self._problem.overwritten}, poisons)
        self._run.execute(schedule)
        return self._run.checksums()

    def _check_memory(self) -> None:
        if fault := self._run.fault():
            raise KernelError(fault)

    def _blamed(
        self, error: KernelError, case: Case, outputs: Tensors, earlier: Tensors
    ) -> KernelError:
        """Says so if the wrong values are those that other inputs gave."""
        for name, expected in case.expected(self._problem).items():
            wrong = wrong_values(outputs[name], expected)
            got, old = widened(outputs[name][wrong]), widened(earlier[name][wrong])
            if got.any() and np.mean(got == old) > _MOSTLY:
                return KernelError(f"it remembers results: {error}")
        return error

    def _check_new(self, case: Case, before: Case) -> None:
        """The run has just been called on it, and earlier on `before`."""
        try:
            self._check(case, self._run.read)
        except KernelError as error:
            outputs = self._outputs()
            self._call(before.activations(self._problem))
            raise self._blamed(error, case, outputs, self._outputs()) from None

    def check(self, case: Case, random: Generator, has_run_often: bool) -> None:
        """The first finds all memory as the calls before it left it, since poison would also wipe
        out whatever a kernel wrongly keeps there."""
        run = self._run
        with _during("in a later call"):
            if not has_run_often:
                run.sample(1, _FURTHER_SECONDS, _FURTHER_CALLS, "none")
            self._check_memory()
        with _during("in a later call, on new inputs"):
            self._call(case.activations(self._problem))
            self._check_new(case, self._first)
        passed = found = run.checksums()
        for schedule in run.facts.schedules or ("usual",):
            with _during(_OCCASIONS[schedule]):
                if (found := self._again(case.inputs, schedule)) != passed:
                    self._check(case, run.read)
                    if self._problem.attributes.is_deterministic:
                        _demand_same_bits(passed, found)
        may_remember = run.facts.may_remember and not self._problem.is_empty
        for name in self._problem.activations if may_remember else ():
            with _during(f"in a later call, with a few values of {name} changed"):
                case, found = self._touch(case, name, found, random)
        with _during("in a later call"):
            self._check_memory()

    def _touch(
        self, before: Case, name: str, checksums: dict[str, int], random: Generator
    ) -> tuple[Case, dict[str, int]]:
        """A kernel that knows its inputs by a sample of them does not notice. Outputs that change
        cost no reference."""
        case = before
        for count in _TOUCHED:
            case = case.with_activations(
                self._problem, {name: touched(case.inputs[name], count, random)}
            )
            self._call({each: case.inputs[each] for each in (name, *self._problem.overwritten)})
            if (found := self._run.checksums()) != checksums:
                return case, found
        self._check_new(case, before)
        return case, checksums

    def check_nudged(self, random: Generator) -> None:
        activations = self._first.activations(self._problem)
        case = self._first.with_activations(
            self._problem, nudged(self._problem, activations, random)
        )
        with _during("in a later call, on inputs with other last digits"):
            self._call(activations)
            self._call(case.activations(self._problem))
            self._check_new(case, self._first)

    def confirm_timed(self, activations: Tensors, timed: Tensors, has_subnormals: bool) -> None:
        """The last call was a timed one, on `activations`; those before it were on `timed`. It must
        give what a call gives that is not timed, or else be right too."""
        run = self._run
        # The timed call cannot be made again, so its outputs are copied, in their own types.
        checksums, outputs = run.checksums(), self._outputs()
        if self._again(activations, "usual") == checksums:
            return
        if all(_are_alike(outputs[name], run.read(name)) for name in outputs):
            return
        untimed, case = self._outputs(), self._first.with_inputs(activations)
        self._call(timed)
        earlier = self._outputs()
        types = {spec.dtype for spec in self._problem.tensors.values()}
        # A kernel may convert these types by way of subnormals. Only a stale value counts then.
        may_flush = has_subnormals or not types.isdisjoint(("f16", *MINIFLOATS))
        for name, expected in case.expected(self._problem).items():
            got = outputs[name] = widened(outputs[name])
            is_excused = wrong_values(untimed[name], expected)
            is_excused |= abs(got - widened(untimed[name])) < _FLUSHED
            is_excused |= may_flush & ((got != widened(earlier[name])) | (got == 0))
            np.copyto(got, expected.value, "unsafe", is_excused)
        with _during("in a timed call, on new inputs"):
            try:
                self._check(case, outputs.__getitem__)
            except KernelError as error:
                raise self._blamed(error, case, outputs, earlier) from None

    def compare_bits(self, prepare_again: Callable[[], Run]) -> None:
        """For --mode B, on the inputs of the first call."""
        first, inputs = self._run.checksums(), self._first.inputs
        with _during("in a second call"):
            _demand_same_bits(first, self._again(inputs, "usual", poisons=False))
        for schedule in self._run.facts.schedules:
            with _during(_OCCASIONS[schedule]):
                _demand_same_bits(first, self._again(inputs, schedule))
        again = prepare_again()
        again.execute()
        _demand_same_bits(first, again.checksums())


def _are_alike(timed: Array, untimed: Array) -> bool:
    """But for subnormals, which a timed call flushes."""
    return all(
        np.allclose(widened(timed[part]), widened(untimed[part]), 0, _FLUSHED, equal_nan=True)
        for part in pieces_across(timed.shape)
    )


def _demand_same_bits(first: dict[str, int], second: dict[str, int]) -> None:
    for name, checksum in first.items():
        if second[name] != checksum:
            raise KernelError(f"two runs gave different bits in {name}")
