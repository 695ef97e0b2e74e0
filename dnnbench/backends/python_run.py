"""Runs that call a Python function, from the same timing loop as all others."""

from collections.abc import Callable, Mapping
from typing import Any

from dnnbench.backends.base import Facts, Schedule
from dnnbench.backends.memory import Memory
from dnnbench.backends.runtimes import RuntimeRun
from dnnbench.core.arrays import Array
from dnnbench.core.errors import KernelError
from dnnbench.core.paths import KERNELS
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import Launcher, Team
from dnnbench.toolchain.tree import kernel_tree


class Caller:
    """Apart from the run, so that no cycle keeps a run's memory after it."""

    def __init__(self, function: Callable[[], Any], explain: Callable[[BaseException], str]):
        self.function, self._explain = function, explain
        self.result: Any = None
        self._failure: str | None = None

    def launcher(self, team: Team) -> Launcher:
        ffi = kernel_tree(KERNELS).ffi
        callback = ffi.callback("void (*)(void *)", self.call)
        return Launcher(callback, ffi.NULL, callback, team)

    def call(self, _: object) -> None:
        if self._failure is None:
            # An allocator can then hand out the same memory, as in a loop of the user's.
            self.result = None
            try:
                self.result = self.function()
            except BaseException as error:
                self._failure = self._explain(error)

    def check(self) -> None:
        if self._failure is not None:
            raise KernelError(self._failure)


class PythonRun(RuntimeRun):
    """The function returns new tensors. `outputs` makes arrays of them, outside the time, and
    `explain` a reason of what it raises."""

    def __init__(
        self,
        problem: Problem,
        facts: Facts,
        memory: Memory,
        team: Team,
        function: Callable[[], Any],
        outputs: Callable[[Any], Mapping[str, Array]],
        explain: Callable[[BaseException], str],
    ) -> None:
        self._caller, self._as_outputs = Caller(function, explain), outputs
        super().__init__(problem, facts, self._caller.launcher(team), memory, self._caller.check)

    def execute(self, schedule: Schedule = "usual") -> None:
        super().execute()
        for name, values in self._as_outputs(self._caller.result).items():
            self._outputs[name].write(values)
