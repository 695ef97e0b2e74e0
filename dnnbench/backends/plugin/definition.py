"""Python on an operation of the user's: its own function, that under torch.compile, a plug-in's
`run`, or a KernelBench ModelNew."""

import faulthandler
import inspect
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from dnnbench.backends.base import FILTERED_OUT, Backend, Facts, Run
from dnnbench.backends.origin import Origin
from dnnbench.backends.plugin.function_run import Callee, FunctionRun
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import TYPES
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.host import Target
from dnnbench.core.user_code import raised
from dnnbench.definitions.file import Definition, KernelBenchTask, load
from dnnbench.definitions.frameworks import as_numpy, by_name, is_torch_tensor
from dnnbench.definitions.problem import NARROW_FLOATS, OpProblem
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import Team


class _OpCallee(Callee):
    """It gets integers in the definition's own types."""

    def __init__(self, problem: OpProblem, function: Callable[..., Any], keeps_types: bool) -> None:
        super().__init__(function, keeps_types)
        self._problem, self._inputs = problem, {each.name: each for each in problem.shape.inputs}

    def typed(self, name: str, values: Array) -> Array:
        operand = self._inputs[name]
        return super().typed(name, values) if operand.is_float else values.astype(operand.kind)

    def _shaped(self, arguments: Tensors) -> Tensors:
        return {name: each.reshape(self._inputs[name].shape) for name, each in arguments.items()}

    def outputs(self, result: Any) -> Any:
        """Those of a tuple go by their order."""
        operands, found = self._problem.shape.outputs, by_name(result)
        if not isinstance(result, dict):
            if len(found) != len(operands):
                names = ", ".join(each.name for each in operands)
                raise KernelError(f"returned {len(found)} results, but the outputs are {names}")
            found = {e.name: own for e, own in zip(operands, found.values(), strict=True)}
        for each in (each for each in operands if found.get(each.name) is not None):
            values = as_numpy(found[each.name])
            found[each.name] = values if each.shape else np.atleast_1d(values)
        return found


class _PluginCallee(_OpCallee):
    def bound(self, arguments: Tensors) -> Callable[[], Any]:
        return super().bound(self._shaped(arguments))


class _DefinitionCallee(_OpCallee):
    """`kind` is a class to use in place of a KernelBench task's."""

    def __init__(
        self, problem: OpProblem, definition: Definition, kind: Any = None, compiles: bool = False
    ) -> None:
        super().__init__(problem, definition.function, problem.shape.is_torch)
        self._definition, self._kind, self._compiles = definition, kind, compiles

    def bound(self, arguments: Tensors) -> Callable[[], Any]:
        definition, signature = self._definition, self._problem.shape
        named, function = definition.arguments(self._shaped(arguments)), self._function
        positional: list[Any] = []
        mutated = [id(named[name]) for name in signature.mutated]
        if signature.is_torch:
            import torch

            dtype = getattr(torch, TYPES[self._problem.types[0]].storage)
            torch.set_grad_enabled(False)
            if isinstance(definition, KernelBenchTask):
                torch.set_default_dtype(torch.float32)
                function, positional = self._module(definition, named, dtype)
                named = {}
            torch.set_default_dtype(dtype)
            if self._compiles:
                torch.compiler.reset()
                function = torch.compile(function, dynamic=False)
        if not mutated:
            return partial(function, *positional, **named)

        def own(each: Any) -> Any:
            if id(each) not in mutated:
                return each
            return each.clone() if is_torch_tensor(each) else each.copy()

        return lambda: function(*map(own, positional), **{n: own(e) for n, e in named.items()})

    def _module(self, task: KernelBenchTask, named: dict[str, Any], dtype: Any) -> Any:
        kind = self._kind or task.module.Model
        try:
            return task.bound(kind, named, dtype)
        except Exception as error:
            raise KernelError(raised(Path(inspect.getfile(kind)), error)) from None


def _as_pytorch_rounds(problem: OpProblem) -> OpProblem:
    dtype = problem.types[0]
    is_rounded = problem.shape.is_torch and problem.fpmath == "auto" and dtype in NARROW_FLOATS
    return problem.but(fpmath=dtype) if is_rounded else problem


def plugin_for(
    problem: OpProblem, module: ModuleType, told: SimpleNamespace, keeps_types: bool
) -> tuple[OpProblem, Callee]:
    """With the problem as it is then checked. `run` gets the numbers and sizes that it names."""
    signature = problem.shape
    if not hasattr(module, "run"):
        if not isinstance(task := load(signature.path, signature.sizes), KernelBenchTask):
            raise Unsupported("a ModelNew is for a KernelBench task; write a function named run")
        return _as_pytorch_rounds(problem), _DefinitionCallee(problem, task, module.ModelNew)
    taken, tensors = inspect.signature(module.run), [each.name for each in signature.inputs]
    offered = {"problem": told, **problem.parameters()}
    others = {n: each for n, each in offered.items() if n in taken.parameters and n not in tensors}
    first = next(iter(taken.parameters.values()), None)
    is_told_first = (
        first and first.kind != first.VAR_KEYWORD and first.name not in (*tensors, *others)
    )
    positional = [told] if is_told_first else []
    try:
        taken.bind(*positional, **others, **dict.fromkeys(tensors))
    except TypeError as error:
        raise Unsupported(f"run does not take {', '.join(tensors)}: {error}") from None
    return problem, _PluginCallee(problem, partial(module.run, *positional, **others), keeps_types)


class DefinitionBackend(Backend):
    def __init__(self, target: Target, compiles: bool) -> None:
        faulthandler.enable()
        warnings.simplefilter("ignore")
        self._team, self._compiles = Team(target.threads), compiles

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        if not isinstance(problem, OpProblem):
            raise Unsupported("this backend runs a definition's own function, under 'dnnbench op'")
        signature = problem.shape
        if self._compiles and not signature.is_torch:
            raise Unsupported("torch.compile needs a definition that is written in PyTorch")
        library = "torch.compile" if self._compiles else "torch" if signature.is_torch else "numpy"
        facts = Facts(library, threads_used=self._team.threads)
        if not wanted.accepts(facts.impl):
            raise Unsupported(FILTERED_OUT)
        if not signature.is_torch and problem.types[0] != "f32":
            facts.notes = ["numpy gets the inputs widened to f32."]
        definition = load(signature.path, signature.sizes)
        callee = _DefinitionCallee(problem, definition, compiles=self._compiles)
        explain = partial(raised, signature.path)
        return FunctionRun(_as_pytorch_rounds(problem), facts, inputs, callee, explain, self._team)

    def describe(self) -> str:
        return "yes, for 'dnnbench op'"

    def origin(self) -> Origin:
        return Origin()
