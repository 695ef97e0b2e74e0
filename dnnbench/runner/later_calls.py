"""Checks the calls of a run after its first, which are the ones that are timed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dnnbench.backends.base import Run, Schedule
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import KernelError

# Without timing, a run is still called a few times more, as far as that is quick.
_FURTHER_CALLS, _FURTHER_SECONDS = 8, 0.0002
_NEW_INPUTS = "in a later call, on new inputs"
_OCCASIONS = {
    "usual": "in a later call, with outputs and scratch poisoned",
    "backward": "in a later call, with outputs and scratch poisoned and the tasks in reverse",
    "interleaved": "in a later call, with its threads interrupting each other",
}


@contextmanager
def _during(occasion: str) -> Iterator[None]:
    try:
        yield
    except KernelError as error:
        raise KernelError(f"{occasion}: {error}") from None


class LaterCalls:
    """`inputs` are what these calls are to work on."""

    def __init__(self, run: Run, inputs: Tensors) -> None:
        self._run, specs = run, run.problem.tensors.values()
        self._activations = {name: inputs[name] for name in run.problem.activations}
        names = {spec.name if spec.role == "updated" else spec.shares for spec in specs}
        self._overwritten = {name: inputs[name] for name in self._activations if name in names}

    def _again(self, schedule: Schedule, poisons: bool = True) -> dict[str, int]:
        self._run.reset(self._overwritten, poisons)
        self._run.execute(schedule)
        return self._run.checksums()

    def _check_memory(self) -> None:
        if fault := self._run.fault():
            raise KernelError(fault)

    def check(self, check_values: Callable[[], None], has_run_often: bool) -> None:
        """The first finds all memory as the calls before it left it, since poison would also wipe
        out whatever a kernel wrongly keeps there."""
        run = self._run
        with _during("in a later call"):
            if not has_run_often:
                run.sample(1, _FURTHER_SECONDS, _FURTHER_CALLS, "none")
            self._check_memory()
        with _during(_NEW_INPUTS):
            run.reset(self._activations, poisons=False)
            run.execute()
            check_values()
        passed = run.checksums()
        for schedule in run.facts.schedules or ("usual",):
            with _during(_OCCASIONS[schedule]):
                if (found := self._again(schedule)) != passed:
                    check_values()
                    if run.problem.attributes.is_deterministic:
                        _demand_same_bits(passed, found)
        with _during("in a later call"):
            self._check_memory()

    def compare_bits(self, prepare_again: Callable[[], Run]) -> None:
        """For --mode B, on the inputs of the first call."""
        first = self._run.checksums()
        with _during("in a second call"):
            _demand_same_bits(first, self._again("usual", poisons=False))
        for schedule in self._run.facts.schedules:
            with _during(_OCCASIONS[schedule]):
                _demand_same_bits(first, self._again(schedule))
        again = prepare_again()
        again.execute()
        _demand_same_bits(first, again.checksums())


def _demand_same_bits(first: dict[str, int], second: dict[str, int]) -> None:
    for name, checksum in first.items():
        if second[name] != checksum:
            raise KernelError(f"two runs gave different bits in {name}")
