"""Assembles the steps, tables and memory that the C runtime executes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dnnbench.backends.base import Facts, Run, Schedule
from dnnbench.backends.memory import HostRun, Memory
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.host import Target
from dnnbench.core.layout import Layout
from dnnbench.core.paths import KERNELS
from dnnbench.core.tensor import TensorSpec
from dnnbench.core.values import round_up
from dnnbench.primitives.base import Problem
from dnnbench.toolchain.bindings import fill_struct
from dnnbench.toolchain.runtime import THREADS, Subject, own_team, runtime_function
from dnnbench.toolchain.tree import KernelTree, Unit, kernel_tree

Fields = Mapping[str, Any]
Call = tuple[Any, Any]
"""A kernel and its arguments."""

# Two cache lines, since they are fetched in pairs.
_THREAD_ALIGNMENT = 128
_PAGE = 4096
# These choices keep to what a tree without conv/rolling.c has.
_OLDER_KERNELS = (("lanewise", 0), ("slides", 0), ("depthwise_vectors", 2))


@dataclass(frozen=True)
class Place:
    """A tensor in memory. With a thread stride, each thread has its own."""

    address: int
    layout: Layout
    dtype: str
    thread_stride: int = 0

    @property
    def buffer(self) -> Fields:
        return {"base": self.address, "thread_stride": self.thread_stride}


class Program:
    def __init__(self, tree: KernelTree, target: Target, inputs: Tensors) -> None:
        self.tree, self.target, self.isa, self.inputs = tree, target, target.isa, inputs
        self.memory = Memory(inputs)
        # What the problem costs beyond its kernel, such as a reorder. It shows in `impl`.
        self.extras: list[str] = []
        self.plans: list[str] = []
        self.notes: list[str] = []
        # Copies that the kernels read in place of a tensor.
        self.stand_ins: dict[str, Place] = {}
        self._steps: list[tuple[Sequence[Call], int, int]] = []
        self._owned: list[Any] = []

    def target_for_its_kernels(self) -> Target:
        """An older tree gets plans without the kernels that it lacks."""
        if self.tree.has(Unit("conv/rolling.c")):
            return self.target
        return replace(self.target, choices=(*self.target.choices, *_OLDER_KERNELS))

    def note_reorder(self, name: str, source: Layout, result: Layout) -> None:
        self.extras.append("reorder")
        self.notes.append(
            f"The time includes a reorder of {name} from {source.tag} to {result.tag}."
        )

    def place(self, spec: TensorSpec, preferred: str | Layout = "abx") -> Place:
        if spec.name in self.stand_ins:
            return self.stand_ins[spec.name]
        layout = spec.layout(preferred)
        return Place(self.memory.tensor(spec, layout).address, layout, spec.dtype)

    def temporary(self, name: str, layout: Layout, dtype: str) -> Place:
        """Shared by all threads. Its padding is zero, and stays so."""
        size, is_padded = layout.size * item_bytes(dtype), layout.padded_dims != layout.dims
        return Place(self.scratch(name, size, zeroed=is_padded), layout, dtype)

    def scratch(self, name: str, size: int, zeroed: bool = False) -> int:
        """A call finds anything here, or if it is `zeroed`, zeros and what earlier calls left."""
        allocate = self.memory.allocate if zeroed else self.memory.scratch
        return allocate(name, round_up(size, _THREAD_ALIGNMENT)).address

    def per_thread(self, name: str, size: int, zeroed: bool = False) -> Fields:
        """In pages of its own, since a core's prefetcher would fetch its neighbour's lines."""
        stride = round_up(size, _PAGE)
        base = self.scratch(name, stride * self.target.threads, zeroed)
        return {"base": base, "thread_stride": stride}

    def constant(self, name: str, values: Array, is_weights: bool = False) -> int:
        """Guarded, read-only data that was prepared from the inputs, such as packed weights."""
        buffer = self.memory.allocate(name, values.nbytes, is_weights)
        buffer.bytes[:] = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        buffer.seal()
        return buffer.address

    def keep(self, owned: Any) -> Any:
        """Holds what a struct points to, for as long as the program lives."""
        self._owned.append(owned)
        return owned

    def table(self, values: Array) -> int:
        return int(self.keep(np.ascontiguousarray(values, np.int64)).ctypes.data)

    def tables(self, named: Mapping[str, Array]) -> dict[str, int]:
        return {name: self.table(values) for name, values in named.items()}

    def structs(self, ctype: str, rows: Sequence[Fields]) -> Any:
        array = self.tree.ffi.new(f"{ctype}[]", len(rows))
        for index, fields in enumerate(rows):
            fill_struct(self.tree.ffi, array[index], fields)
        return self.keep(array)

    def call(self, unit: Unit, kernel: str, ctype: str, fields: Fields, **hints: Any) -> Call:
        """`hints` only change speed, so an older tree that lacks their fields goes without."""
        declared = dict(self.tree.ffi.typeof(ctype).fields)
        known = {name: value for name, value in hints.items() if name in declared}
        return self.tree.function(unit, kernel), self.structs(ctype, [{**fields, **known}])

    def step(self, calls: Sequence[Call], tasks: int, grain: int = 1) -> None:
        self._steps.append((calls, tasks, grain))

    def step_in_each_thread(self, calls: Sequence[Call]) -> None:
        """One task for each thread. With this grain none is stolen, so no thread goes without."""
        self.step(calls, self.target.threads, grain=self.target.threads)

    @contextmanager
    def run_at_once(self) -> Iterator[None]:
        """Steps that are added inside run now, after those so far, and are then dropped."""
        kept = list(self._steps)
        yield
        self.subject().call()
        self._steps = kept

    def subject(self) -> Subject:
        ffi, threads = kernel_tree(KERNELS).ffi, self.target.threads
        calls = [ffi.new("dnnb_call[]", list(each)) for each, _, _ in self._steps]
        sizes = ((tasks, grain) for _, tasks, grain in self._steps)
        steps = ffi.new(
            "dnnb_step[]", [(c, len(c), *size) for c, size in zip(calls, sizes, strict=True)]
        )
        claim_bytes = len(steps) * threads * ffi.integer_const("DNNB_CLAIM_BYTES")
        claims = ffi.new("char[]", claim_bytes + _THREAD_ALIGNMENT)
        aligned = round_up(int(ffi.cast("uintptr_t", claims)), _THREAD_ALIGNMENT)
        program = ffi.new(
            "dnnb_program *", (steps, len(steps), threads, ffi.cast("char *", aligned))
        )
        owned = (calls, steps, claims, self._owned, self.memory)
        function = runtime_function(THREADS, "dnnb_run_program")
        return Subject(function, program, owned, own_team(threads))

    def run(self, problem: Problem, kernel: str, detail: str) -> Run:
        extras = [*dict.fromkeys(self.extras), *["tuned"] * bool(self.target.choices)]
        impl = "+".join([f"{kernel}:{self.isa.name}:{detail}", *extras])
        counts = [count for _, count, _ in self._steps]
        plan = "; ".join([*self.plans, f"{' then '.join(map(str, counts)) or 'no'} tasks"])
        threads = min(self.target.threads, max([1, *counts]))
        schedules: list[Schedule] = ["backward", "interleaved"] if threads > 1 else ["backward"]
        facts = Facts(impl, plan, self.notes, threads_used=threads, schedules=schedules)
        return HostRun(problem, facts, self.subject(), self.memory)
