"""The arrays that a Python plug-in gets, and what is made of those that it returns."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dnnbench.backends.base import Facts, Run, Schedule
from dnnbench.backends.cold import flushed_and_read
from dnnbench.backends.python_run import Caller
from dnnbench.core.arrays import Array, Tensors, numpy_type, widened
from dnnbench.core.dtypes import INTEGER_RANGES
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.buffers import Buffer, deferred, set_timed
from dnnbench.toolchain.runtime import Team


def arguments_of(problem: Problem) -> dict[str, str]:
    """The dump name of each tensor that has values before a call."""
    given = (spec for spec in problem.tensors.values() if spec.is_read)
    return {spec.name: spec.name + ".initial" * (spec.role == "state") for spec in given}


def _finished(result: Any) -> Any:
    """JAX returns before it has computed, so an array is asked for inside the time."""
    if isinstance(result, Mapping):
        return {name: _finished(each) for name, each in result.items()}
    if type(result) is tuple:
        return tuple(map(_finished, result))
    return np.asarray(result) if hasattr(result, "__array__") else result


def _as_output(spec: TensorSpec, values: Any) -> Array:
    """Floats are rounded to the tensor's type. Integers must fit it."""
    if not isinstance(values, np.ndarray) or not np.can_cast(values.dtype, float, "same_kind"):
        kind = f"an array of {values.dtype}" if hasattr(values, "dtype") else type(values).__name__
        raise KernelError(f"returned {kind} for {spec.name}, not an array of numbers")
    if values.shape != (shape := spec.dump_dims or spec.dims):
        raise KernelError(f"returned the shape {values.shape} for {spec.name}, not {shape}")
    limits = (-1, 1) if spec.dtype == "bin" else INTEGER_RANGES.get(spec.dtype)
    if limits and (unfit := np.clip(np.rint(values.astype(float)), *limits) != values).any():
        raise KernelError(
            f"returned {values[unfit][0]} in {spec.name}, which {spec.dtype} cannot hold"
        )
    dtype = np.dtype(np.int8) if spec.dtype == "bin" else numpy_type(spec.dtype)
    return np.array(values, dtype, order="C").reshape(spec.dims)


class Callee:
    """How a function is called. Without `keeps_types`, narrow floats are widened to f32, as in
    dumps."""

    def __init__(self, function: Callable[..., Any], keeps_types: bool) -> None:
        self._function, self._keeps_types = function, keeps_types

    def typed(self, name: str, values: Array) -> Array:
        return values if self._keeps_types else widened(values)

    def bound(self, arguments: Tensors) -> Callable[[], Any]:
        function = self._function
        return lambda: _finished(function(**arguments))

    def outputs(self, result: Any) -> Any:
        """An array, or a dict of them. It is called outside the time."""
        return result


class FunctionRun(Run):
    def __init__(
        self,
        problem: Problem,
        facts: Facts,
        inputs: Tensors,
        callee: Callee,
        explain: Callable[[BaseException], str],
        team: Team,
    ) -> None:
        self.problem, self.facts, specs = problem, facts, problem.tensors
        self._buffers: dict[str, Buffer] = {}
        self._arrays: Tensors = {}
        self._outputs: Tensors = {}
        names = arguments_of(problem)
        for name in names:
            values = callee.typed(name, inputs[name])
            buffer = self._buffers[name] = Buffer(name, values.nbytes, values.itemsize * 8)
            shape = specs[name].dump_dims or specs[name].dims
            self._arrays[name] = buffer.bytes.view(values.dtype).reshape(shape)
        self.reset({name: inputs[name] for name in names}, poisons=False)
        arguments = {names[name]: array for name, array in self._arrays.items()}
        self._callee, self._caller = callee, Caller(callee.bound(arguments), explain)
        self._launcher, facts.can_leave_l2 = self._caller.launcher(team), True
        facts.may_remember = True

    def _take_result(self) -> Any:
        self._caller.check()
        if self._caller.result is NotImplemented:
            raise Unsupported("the plug-in returned NotImplemented")
        return self._caller.result

    def execute(self, schedule: Schedule = "usual") -> None:
        set_timed(self._buffers.values(), False)
        self._launcher.call()
        self._outputs = self._returned()

    def _returned(self) -> Tensors:
        specs = {n: spec for n, spec in self.problem.tensors.items() if spec.is_written}
        if not isinstance(result := self._callee.outputs(self._take_result()), dict):
            if len(specs) > 1:
                raise KernelError(f"returned no dict, but the outputs are {', '.join(specs)}")
            result = dict.fromkeys(specs, result)
        if missing := [name for name in specs if name not in result]:
            raise KernelError(f"returned no {missing[0]}; the outputs are {', '.join(specs)}")
        return {name: _as_output(spec, result[name]) for name, spec in specs.items()}

    def _latest(self) -> Tensors:
        """What a timed call returned is only looked at if it is asked for."""
        self._outputs = self._outputs or self._returned()
        return self._outputs

    def read(self, name: str) -> Array:
        return self._latest()[name]

    def checksums(self) -> dict[str, int]:
        return {name: zlib.crc32(values.tobytes()) for name, values in self._latest().items()}

    def reset(self, activations: Tensors, poisons: bool) -> None:
        specs = self.problem.tensors
        overwritten = {spec.shares for spec in specs.values()}
        for name, values in activations.items():
            self._buffers[name].unseal()
            self._arrays[name][...] = values.reshape(self._arrays[name].shape)
            if not specs[name].is_written and name not in overwritten:
                self._buffers[name].seal()

    def _cold(self, cold_cache: str) -> tuple[Sequence[Buffer], Sequence[Buffer]]:
        weights = [each for name, each in self._buffers.items() if name == "wei"]
        return flushed_and_read(cold_cache, weights, list(self._buffers.values()))

    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        set_timed(self._buffers.values(), True)
        samples = self._launcher.sample(calls, seconds, most, *self._cold(cold_cache))
        self._take_result()
        self._outputs = {}
        return samples

    def sample_patched(self, activations: Tensors, seconds: float, cold_cache: str) -> float:
        set_timed(self._buffers.values(), True)
        buffers = [self._buffers[name] for name in activations]
        patches = deferred(buffers, lambda: self.reset(activations, poisons=False))
        last = self._launcher.sample_patched(seconds, patches, *self._cold(cold_cache))
        self._take_result()
        self._outputs = {}
        return last

    def fault(self) -> str | None:
        return next(filter(None, map(Buffer.fault, self._buffers.values())), None)
