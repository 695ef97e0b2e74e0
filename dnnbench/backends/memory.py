"""Runs whose tensors lie in guarded memory."""

from dataclasses import dataclass, field

from dnnbench.backends.base import Facts, Run, Schedule
from dnnbench.backends.cold import flushed_and_read
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.layout import Layout
from dnnbench.core.tensor import TensorSpec
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.buffers import Buffer, deferred, set_timed, spaced_buffers
from dnnbench.toolchain.runtime import SCHEDULES, Launcher, runtime_function
from dnnbench.toolchain.tensors import Tensor


@dataclass
class Memory:
    """The guarded memory of one run. `copies` stand in for tensors, in other layouts."""

    inputs: Tensors
    tensors: dict[str, Tensor] = field(default_factory=dict)
    copies: list[Tensor] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    weights: list[Buffer] = field(default_factory=list)
    scratches: list[Buffer] = field(default_factory=list)

    def allocate(self, name: str, size: int, is_weights: bool = False) -> Buffer:
        """Zeroed, and kept from call to call."""
        self.buffers.append(Buffer(name, size))
        if is_weights:
            self.weights.append(self.buffers[-1])
        return self.buffers[-1]

    def scratch(self, name: str, size: int) -> Buffer:
        """Poisoned, since a call must write it before it reads it."""
        self.scratches.append(self.allocate(name, size))
        self.scratches[-1].poison()
        return self.scratches[-1]

    def per_thread(self, name: str, size: int, threads: int, zeroed: bool) -> list[Buffer]:
        """Each is as `allocate` gives it if `zeroed`, and otherwise as `scratch` does."""
        buffers = spaced_buffers(name, size, threads)
        self.buffers += buffers
        if not zeroed:
            self.scratches += buffers
            for buffer in buffers:
                buffer.poison()
        return buffers

    def _filled(self, tensor: Tensor) -> Tensor:
        """With the input's values. An input that is not overwritten must not change."""
        if tensor.spec.is_read:
            tensor.write(self.inputs[tensor.spec.name])
        if not tensor.spec.is_written:
            tensor.buffer.seal()
        return tensor

    def tensor(self, spec: TensorSpec, layout: Layout) -> Tensor:
        shared = self.tensors[spec.shares].buffer if spec.shares else None
        tensor = self.tensors[spec.name] = Tensor(spec, layout, shared)
        if shared:
            shared.unseal()
        else:
            self.buffers.append(tensor.buffer)
        if spec.name == "wei" or spec.is_cache:
            self.weights.append(tensor.buffer)
        return self._filled(tensor)

    def copy(self, spec: TensorSpec, layout: Layout) -> Tensor:
        self.copies.append(Tensor(spec, layout))
        self.buffers.append(self.copies[-1].buffer)
        return self._filled(self.copies[-1])


class MemoryRun(Run):
    def __init__(self, problem: Problem, facts: Facts, memory: Memory) -> None:
        self.problem, self.facts, self._memory = problem, facts, memory
        facts.layouts = {
            name: each.layout.tag
            for name, each in memory.tensors.items()
            if each.spec.is_data or name.endswith("wei")
        }
        self._outputs = {
            name: memory.tensors[name] for name, spec in problem.tensors.items() if spec.is_written
        }
        memory.inputs = {}

    def read(self, name: str) -> Array:
        return self._outputs[name].read()

    def checksums(self) -> dict[str, int]:
        return {name: tensor.buffer.checksum() for name, tensor in self._outputs.items()}

    def reset(self, activations: Tensors, poisons: bool) -> None:
        tensors = (*self._memory.tensors.values(), *self._memory.copies)
        if poisons:
            for buffer in self._memory.scratches:
                buffer.poison()
            for tensor in filter(self._is_output, tensors):
                tensor.poison()
        for tensor in tensors:
            if tensor.spec.name in activations:
                was_sealed = tensor.buffer.is_sealed
                tensor.buffer.unseal()
                tensor.write(activations[tensor.spec.name])
                if was_sealed:
                    tensor.buffer.seal()

    def _is_output(self, tensor: Tensor) -> bool:
        return tensor.spec.name in self._outputs and not tensor.spec.is_read

    def fault(self) -> str | None:
        buffers, outputs = self._memory.buffers, self._outputs.values()
        return next(filter(None, [*map(Buffer.fault, buffers), *map(Tensor.fault, outputs)]), None)


class HostRun(MemoryRun):
    """A C function of this process."""

    def __init__(self, problem: Problem, facts: Facts, launcher: Launcher, memory: Memory) -> None:
        super().__init__(problem, facts, memory)
        self._launcher, facts.can_leave_l2, facts.may_remember = launcher, True, True
        facts.threads_used = facts.threads_used or launcher.team.threads
        facts.cores_used = min(facts.threads_used, launcher.team.cores)

    def execute(self, schedule: Schedule = "usual") -> None:
        set_timed(self._memory.buffers, False)
        is_usual = schedule == "usual"
        self._launcher.call(
            None if is_usual else runtime_function(SCHEDULES, f"dnnb_run_{schedule}")
        )

    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        set_timed(self._memory.buffers, True)
        cold = flushed_and_read(cold_cache, self._memory.weights, self._memory.buffers)
        return self._launcher.sample(calls, seconds, most, *cold)

    def sample_patched(self, activations: Tensors, seconds: float, cold_cache: str) -> float:
        memory = self._memory
        set_timed(memory.buffers, True)
        tensors = (*memory.tensors.values(), *memory.copies)
        buffers = [each.buffer for each in tensors if each.spec.name in activations]
        patches = deferred(buffers, lambda: self.reset(activations, poisons=False))
        cold = flushed_and_read(cold_cache, memory.weights, memory.buffers)
        return self._launcher.sample_patched(seconds, patches, *cold)
