"""Loads a definition: a file with `inputs` and `reference`, or a KernelBench task."""

import ast
import inspect
import os
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import BadDefinition, InputError
from dnnbench.core.user_code import imported, raised
from dnnbench.definitions.frameworks import as_numpy, as_torch, by_name, is_torch_tensor
from dnnbench.definitions.problem import Signature, Sizes

_WEIGHTS_SEED = 0


class Raised(BadDefinition):
    """The user's code raised an exception."""


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _is_size(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def _taken_by(function: Callable[..., Any], values: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return {name: each for name, each in values.items() if takes_all or name in parameters}


class Definition(ABC):
    """At some sizes. `weights` are those of its inputs that a kernel may pack."""

    weights: frozenset[str] = frozenset()
    takes_shapes = False

    def __init__(self, path: Path, module: ModuleType, sizes: Sizes) -> None:
        self.path, self.module, self.sizes = path, module, dict(sizes)
        self._kinds: dict[str, Any] = {}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, BadDefinition):
            raise
        except BaseException as error:
            raise Raised(f"the definition {raised(self.path, error)}") from None

    @abstractmethod
    def default_sizes(self) -> dict[str, int | None]: ...

    @abstractmethod
    def _inputs(self) -> Any: ...

    @abstractmethod
    def function(self, **arguments: Any) -> Any: ...

    @property
    def _given(self) -> dict[str, Any]:
        """What `inputs` gives, with each array's class in its place."""
        if not self._kinds:
            self.inputs(0)
        return self._kinds

    def inputs(self, seed: int) -> dict[str, Any]:
        """Arrays, shapes and other arguments, by name."""
        seed_everything(seed)
        with self.blamed():
            given = self._inputs()
            if not isinstance(given, Mapping) or not all(isinstance(n, str) for n in given):
                raise BadDefinition('inputs must return a dict, such as {"x": (rows, width)}')
            arrays = {
                name: as_numpy(each)
                for name, each in given.items()
                if isinstance(each, np.ndarray) or is_torch_tensor(each)
            }
        self._kinds = {name: type(each) if name in arrays else each for name, each in given.items()}
        return {**given, **arrays}

    @property
    def is_torch(self) -> bool:
        """By its example arrays, or else by what the file has imported."""
        kinds = [each.__module__ for each in self._given.values() if isinstance(each, type)]
        if not kinds:
            values = vars(self.module).values()
            kinds = [getattr(e, "__module__", None) or getattr(e, "__name__", "") for e in values]
        return any(str(each).partition(".")[0] == "torch" for each in kinds)

    def arguments(self, tensors: Tensors, as_tensors: bool | None = None) -> dict[str, Any]:
        """With those that are no tensors, in the order in which the file gave them."""
        convert = as_torch if (self.is_torch if as_tensors is None else as_tensors) else np.asarray
        return {n: convert(tensors[n]) if n in tensors else e for n, e in self._given.items()}

    @contextmanager
    def computing_in(self, float_type: str) -> Iterator[None]:
        """So that the tensors that it makes itself go with its inputs."""
        with ExitStack() as stack:
            if self.is_torch:
                torch = sys.modules["torch"]
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                stack.enter_context(torch.no_grad())
                torch.set_default_dtype(getattr(torch, float_type))
            stack.enter_context(np.errstate(all="ignore"))
            yield

    def call(self, tensors: Tensors, float_type: str = "float32") -> Tensors:
        arguments = self.arguments(tensors)
        with self.computing_in(float_type), self.blamed():
            return {n: as_numpy(each) for n, each in by_name(self.function(**arguments)).items()}

    def flops(self) -> int:
        stated = getattr(self.module, "flops", getattr(self.module, "FLOPS", 0))
        with self.blamed():
            count = stated(**_taken_by(stated, self.sizes)) if callable(stated) else stated
        if not isinstance(count, int | float | np.integer) or not 0 <= count < 2**63:
            raise BadDefinition("flops must be a number, or a function of the sizes that gives one")
        return int(count)


class _Functions(Definition):
    takes_shapes = True

    def default_sizes(self) -> dict[str, int | None]:
        return {
            name: None if each.default is each.empty else each.default
            for name, each in inspect.signature(self.module.inputs).parameters.items()
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
            and (each.default is each.empty or _is_size(each.default))
        }

    def _inputs(self) -> Any:
        return self.module.inputs(**self.sizes)

    @cached_property
    def function(self) -> Callable[..., Any]:
        """It also gets the sizes that it names."""
        named = inspect.signature(self.module.reference).parameters.keys() - self._given.keys()
        sizes = {name: size for name, size in self.sizes.items() if name in named}
        return partial(self.module.reference, **sizes) if sizes else self.module.reference


def _assigned(statement: ast.stmt) -> list[str]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    nodes = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
    return [each.id for each in nodes if isinstance(each.ctx, ast.Store)]


class KernelBenchTask(Definition):
    """Its sizes are the whole numbers at the top of the file, and its module's weights are inputs.
    KernelBench leaves a module in training mode. Here dropout alone is turned off."""

    literals: list[str]

    def default_sizes(self) -> dict[str, int | None]:
        values = vars(self.module)
        return {name: values[name] for name in self.literals if _is_size(values[name])}

    def built(self, kind: Any) -> Any:
        import torch

        seed_everything(_WEIGHTS_SEED)
        model = kind(*getattr(self.module, "get_init_inputs", list)())
        for each in model.modules():
            has_dropout = isinstance(each, torch.nn.modules.dropout._DropoutNd)
            if has_dropout or isinstance(getattr(each, "dropout", None), float):
                each.training = False
        return model

    @cached_property
    def _model(self) -> Any:
        return self.built(self.module.Model)

    @cached_property
    def keys(self) -> dict[str, str]:
        """The module's own name of each of its weights."""
        state = dict((*self._model.named_parameters(), *self._model.named_buffers()))
        return {key.replace(".", "_"): key for key in state if state[key].is_floating_point()}

    def _inputs(self) -> Any:
        values, model = self.module.get_inputs(), self._model
        parameters = inspect.signature(model.forward).parameters.values()
        names = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
        names += [f"src{number}" for number in range(len(names), len(values))]
        state = dict((*model.named_parameters(), *model.named_buffers()))
        self.keys = {n + "_" * (n in names): key for n, key in self.keys.items()}
        self.weights = frozenset(self.keys)
        return dict(zip(names, values, strict=False)) | {n: state[k] for n, k in self.keys.items()}

    def function(self, **arguments: Any) -> Any:
        from torch.func import functional_call

        state = {key: arguments.pop(name) for name, key in self.keys.items()}
        return functional_call(self._model, state, tuple(arguments.values()))

    def bound(self, kind: Any, arguments: dict[str, Any], dtype: Any) -> tuple[Any, list[Any]]:
        """A module of this class with these weights, and the rest of the arguments. As in
        KernelBench, weights under other names must come out alike from the same seed."""
        model, rest = self.built(kind).to(dtype), dict(arguments)
        state, own = {key: rest.pop(name) for name, key in self.keys.items()}, model.state_dict()
        alike = {key: e for key, e in state.items() if key in own and own[key].shape == e.shape}
        model.load_state_dict(alike, strict=False)
        return model, list(rest.values())


@lru_cache(1)
def load(path: Path, sizes: Sizes = ()) -> Definition:
    literals: list[str] = []

    def resize(tree: ast.Module) -> None:
        """A size is set right after the file sets it, so those that follow from it change too."""
        if not any(isinstance(e, ast.FunctionDef) and e.name == "get_inputs" for e in tree.body):
            return
        for statement in list(tree.body):
            reads = (e for e in ast.walk(statement) if isinstance(e, ast.Name))
            is_literal = not any(
                isinstance(each.ctx, ast.Load) and each.id != "int" for each in reads
            )
            literals.extend(_assigned(statement) * is_literal)
            for name, size in (each for each in sizes if each[0] in _assigned(statement)):
                tree.body.insert(
                    tree.body.index(statement) + 1, ast.parse(f"{name} = {size}").body[0]
                )

    module = imported(path, resize)
    if all(callable(getattr(module, name, None)) for name in ("inputs", "reference")):
        return _Functions(path, module, sizes)
    if all(callable(getattr(module, name, None)) for name in ("Model", "get_inputs")):
        task = KernelBenchTask(path, module, sizes)
        task.literals = literals
        return task
    raise InputError(
        f"{path.name} is no definition: it needs the functions inputs and reference, or "
        "KernelBench's Model and get_inputs"
    )


def definition_of(signature: Signature) -> Definition:
    """For a worker. If PyTorch's OpenMP bound its thread, each later guest would get one core."""
    binding = {n: os.environ.pop(n) for n in ("OMP_PROC_BIND", "OMP_PLACES") if n in os.environ}
    try:
        return load(signature.path, signature.sizes)
    finally:
        os.environ.update(binding)
