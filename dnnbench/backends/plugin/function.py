"""A plug-in that is a Python function of numpy arrays."""

import faulthandler
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from dnnbench.backends.base import FILTERED_OUT, Backend, Facts, Run, refuse_f64
from dnnbench.backends.origin import Origin, commit_of
from dnnbench.backends.plugin.function_run import Callee, FunctionRun, arguments_of
from dnnbench.backends.plugin.loading import loading
from dnnbench.backends.plugin.python_problem import described
from dnnbench.core.arrays import Tensors
from dnnbench.core.digests import digest_of
from dnnbench.core.errors import SetupError, Unsupported
from dnnbench.core.host import Target
from dnnbench.core.user_code import files_beside, imported, raised
from dnnbench.definitions.problem import OpProblem
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import Team

_SIGNATURE = "def run(problem, **tensors)"


def _check_takes(function: Callable[..., Any], names: list[str]) -> None:
    try:
        inspect.signature(function).bind(None, **dict.fromkeys(names))
    except TypeError as error:
        raise Unsupported(
            f"run does not take the problem and {', '.join(names)}: {error}"
        ) from None
    except ValueError:
        pass  # A built-in function has no signature; calling it shows what it takes.


class FunctionBackend(Backend):
    def __init__(self, path: Path, target: Target, seconds_to_load: float) -> None:
        faulthandler.enable()
        self._path, self._team = path, Team(target.threads)
        with loading(seconds_to_load):
            self._module = imported(path)
        if not any(callable(getattr(self._module, name, None)) for name in ("run", "ModelNew")):
            raise SetupError(f"{path} has no function named run; write {_SIGNATURE}")

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        refuse_f64(problem)
        facts = Facts(f"plugin:python:{self._path.stem}", threads_used=self._team.threads)
        facts.notes = ["A Python plug-in gets contiguous arrays, whatever the tags say."]
        if not wanted.accepts(facts.impl):
            raise Unsupported(FILTERED_OUT)
        explain, told = partial(raised, self._path), described(problem, self._team.threads)
        keeps_types = bool(getattr(self._module, "KEEPS_TYPES", False))
        if isinstance(problem, OpProblem):
            from dnnbench.backends.plugin.definition import plugin_for

            problem, callee = plugin_for(problem, self._module, told, keeps_types)
            return FunctionRun(problem, facts, inputs, callee, explain, self._team)
        if not hasattr(self._module, "run"):
            raise Unsupported("a ModelNew is for a KernelBench task, which 'dnnbench op' runs")
        _check_takes(self._module.run, list(arguments_of(problem).values()))
        callee = Callee(partial(self._module.run, told), keeps_types)
        return FunctionRun(problem, facts, inputs, callee, explain, self._team)

    def describe(self) -> str:
        return f"yes: {self._path}"

    def origin(self) -> Origin:
        version = getattr(self._module, "__version__", None)
        folder = self._path.parent
        # It may import or load its neighbours only once it runs.
        digest = digest_of([*files_beside(self._path), *folder.glob("*.py"), *folder.glob("*.so")])
        return Origin(
            None if version is None else str(version), commit_of(self._path), digest=digest
        )
