"""A plug-in that is a Python function of numpy arrays."""

import faulthandler
import inspect
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from dnnbench.backends.base import FILTERED_OUT, Backend, Facts, Run, refuse_f64
from dnnbench.backends.origin import Origin, commit_of
from dnnbench.backends.plugin.function_run import FunctionRun, arguments_of
from dnnbench.backends.plugin.loading import loading
from dnnbench.backends.plugin.python_problem import described
from dnnbench.core.arrays import Tensors
from dnnbench.core.digests import digest_of
from dnnbench.core.errors import SetupError, Unsupported, shorten
from dnnbench.core.host import Target
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import Team

_SIGNATURE = "def run(problem, **tensors)"


def _raised(path: Path, error: BaseException) -> str:
    """With the last line of the user's own file that it passed."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    place = f", in {frames[-1].name} ({path.name}:{frames[-1].lineno})" if frames else ""
    said = " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())
    return f"raised {shorten(said, 300)}{place}"


def _imported(path: Path) -> ModuleType:
    # Python's own cache would miss an edit that keeps the size, within the same second.
    sys.dont_write_bytecode = True
    sys.path.append(str(path.parent))
    name = path.stem + "_plugin" * (path.stem in (*sys.modules, *sys.stdlib_module_names))
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException as error:
        raise SetupError(f"cannot import {path}: it {_raised(path, error)}") from None
    return module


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
            self._module = _imported(path)
        if not callable(getattr(self._module, "run", None)):
            raise SetupError(f"{path} has no function named run; write {_SIGNATURE}")

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        refuse_f64(problem)
        facts = Facts(f"plugin:python:{self._path.stem}", threads_used=self._team.threads)
        facts.notes = ["A Python plug-in gets contiguous arrays, whatever the tags say."]
        if not wanted.accepts(facts.impl):
            raise Unsupported(FILTERED_OUT)
        _check_takes(self._module.run, list(arguments_of(problem).values()))
        function = partial(self._module.run, described(problem, self._team.threads))
        keeps_types = bool(getattr(self._module, "KEEPS_TYPES", False))
        explain = partial(_raised, self._path)
        return FunctionRun(problem, facts, inputs, function, explain, self._team, keeps_types)

    def describe(self) -> str:
        return f"yes: {self._path}"

    def origin(self) -> Origin:
        version = getattr(self._module, "__version__", None)
        folder = self._path.parent
        loaded = (getattr(each, "__file__", None) for each in list(sys.modules.values()))
        files = [Path(name) for name in loaded if isinstance(name, str)]
        own = [n for n in files if n.is_relative_to(folder) and "site-packages" not in n.parts]
        # It may import or load its neighbours only once it runs.
        digest = digest_of([*own, *folder.glob("*.py"), *folder.glob("*.so")])
        return Origin(
            None if version is None else str(version), commit_of(self._path), digest=digest
        )
