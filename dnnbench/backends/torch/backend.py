import ctypes
import warnings
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import torch

from dnnbench.backends.base import Backend, Facts, Run
from dnnbench.backends.cold import copies_needed
from dnnbench.backends.origin import Origin
from dnnbench.backends.python_run import PythonRun
from dnnbench.backends.runtimes import RuntimeBackend
from dnnbench.backends.torch.operands import Operands, Operator, Tensor, as_array
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported, shorten
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.spec import part_of
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import Team


def _explain(error: BaseException) -> str:
    return f"PyTorch: {shorten(str(error).strip().partition(chr(10))[0], 300)}"


def _by_name(problem: Problem, result: Any) -> dict[str, Tensor]:
    names = [name for name, spec in problem.tensors.items() if spec.is_written]
    return (
        {name: result[name] for name in names} if isinstance(result, dict) else {names[0]: result}
    )


def _outputs(problem: Problem, result: Any) -> Tensors:
    found = _by_name(problem, result).items()
    return {name: as_array(each).reshape(problem.tensors[name].dims) for name, each in found}


def _in_wanted_layout(operands: Operands, operator: Operator) -> Operator:
    """An operator chooses the layout of its result. Another one costs a copy, which is timed."""
    problem = operands.problem
    name = "dst" if problem.is_forward else "diff_src"
    if name not in problem.tensors or problem.tensors[name].is_any:
        return operator
    result, wanted = _by_name(problem, operator.call())[name], problem.tensors[name].layout()
    result = result.reshape(wanted.dims)
    if Layout(wanted.dims, result.stride()).coincides_with(wanted):
        return operator
    copy = operands.zeros(name)

    def call() -> dict[str, Tensor]:
        found = _by_name(problem, operator.call())
        return found | {name: copy.copy_(found[name].reshape(wanted.dims))}

    return operator._replace(name=f"{operator.name}+copy_", call=call)


class _TorchRun(PythonRun):
    def __init__(
        self, operands: Operands, make: Callable[[], Operator], team: Team, target: Target
    ) -> None:
        problem, operator = operands.problem, make()
        facts = Facts(operator.name, rounded_inputs=operands.rounded_inputs)
        if operands.rounded_inputs:
            names = " and ".join(operands.rounded_inputs)
            facts.notes = [f"It takes {names} in the data's type, and so does the reference."]
        outputs = partial(_outputs, problem)
        super().__init__(problem, facts, operands.memory, team, operator.call, outputs, _explain)
        self._make, self._renews, self._target = make, operator.renews, target
        self._has_copies = False

    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        """Each operator that is made holds constant weights of its own."""
        weights = self.problem.tensors.get("wei")
        size = weights.bytes if weights and "wei" not in self.problem.activations else 0
        if not self._has_copies and (copies := copies_needed(cold_cache, size, self._target)) > 1:
            turns = cycle([self._make().call for _ in range(copies)])
            self._caller.function, self._has_copies = lambda: next(turns)(), True
        return super().sample(calls, seconds, most, cold_cache)

    def reset(self, activations: Tensors, poisons: bool) -> None:
        super().reset(activations, poisons)
        if self._renews and activations:
            self._caller.function, self._has_copies = self._make().call, False


class TorchBackend(RuntimeBackend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._target = target
        torch.set_num_threads(target.threads)
        warnings.filterwarnings("ignore", module=r"torch|dnnbench\..*\.torch")
        # The loader looks in the libraries that it uses too, and so finds its own OpenMP.
        library = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))
        parallel = getattr(library, "GOMP_parallel", None)
        self._team = Team(target.threads, parallel and ctypes.cast(parallel, ctypes.c_void_p).value)

    def has_overhead(self, problem: Problem) -> bool:
        return True

    def prepare_operator(self, problem: Problem, inputs: Tensors) -> Run:
        if not (mapping := part_of(problem.driver, "torch")):
            raise Unsupported(f"PyTorch has no operator for {problem.driver}")
        operands = Operands(problem, inputs, problem.usual_tag)

        def make() -> Operator:
            return _in_wanted_layout(operands, mapping.operator(problem, operands))

        try:
            return _TorchRun(operands, make, self._team, self._target).tried()
        except (RuntimeError, ValueError) as error:
            raise Unsupported(_explain(error)) from None

    def describe(self) -> str:
        return f"yes: {torch.__version__}, for {torch.backends.cpu.get_cpu_capability()}"

    def origin(self) -> Origin:
        return Origin(str(torch.__version__))


def open_backend(argument: str, target: Target) -> Backend:
    return TorchBackend(target)
