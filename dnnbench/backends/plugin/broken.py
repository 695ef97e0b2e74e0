"""Stands for a plug-in that could not be opened, so that the other backends can run."""

from dnnbench.backends.base import Backend, Run
from dnnbench.backends.origin import Origin
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Unusable
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem


class BrokenBackend(Backend):
    def __init__(self, error: str) -> None:
        self._error = error

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        lines = self._error.splitlines()
        cause = next((line for line in lines if "error" in line), lines[0])
        raise Unusable(f"{Unusable.MARK}: {cause}")

    def describe(self) -> str:
        return f"no: {self._error}"

    def origin(self) -> Origin:
        return Origin(error=self._error)
