"""Assembles the steps, tables and memory that the C runtime executes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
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
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.buffers import Buffer, spacing
from dnnbench.toolchain.runtime import THREADS, TIMER, Launcher, Team, own_team, runtime_function
from dnnbench.toolchain.structs import new_structs
from dnnbench.toolchain.tree import KernelTree, Unit, kernel_tree

Fields = Mapping[str, Any]
Call = Callable[[], tuple[Any, Any]]
"""Gives a kernel and its arguments, once the libraries are built."""
Step = tuple[Sequence[Call], int, int]
"""Its calls, its tasks, and how many of those a thread claims at once."""

# Two cache lines, since they are fetched in pairs.
_THREAD_ALIGNMENT = 128
_PAGE = 4096
EMPTY = "empty"


@dataclass
class Choice:
    """Which implementation runs, and for -v its plan and the reasons against earlier ones."""

    excluded: Sequence[str] = ()
    name: str = EMPTY
    passed_over: dict[str, str] = field(default_factory=dict)
    plans: list[str] = field(default_factory=list)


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


Placer = Callable[[Layout], Place]
"""Gives a tensor's place, from the layout that a kernel would prefer."""


class Program:
    def __init__(
        self, tree: KernelTree, target: Target, inputs: Tensors, excluded: Sequence[str] = ()
    ) -> None:
        self.tree, self.target, self.isa, self.inputs = tree, target, target.isa, inputs
        self.memory, self.choice = Memory(inputs), Choice(excluded)
        # Fields of the problem that the plan has decided, and that bear on the check.
        self.resolved: dict[str, Any] = {}
        # What the problem costs beyond its kernel, such as a reorder. It shows in `impl`.
        self.extras: list[str] = []
        self.notes: list[str] = []
        # Copies that the kernels read in place of a tensor.
        self.stand_ins: dict[str, Place | Placer] = {}
        self.steps: list[Step] = []
        # With this, scratch memory of one name serves again where it is large enough.
        self.shared_scratch: dict[str, list[Buffer]] | None = None
        self.units: set[Unit] = set()
        # What the structs point to.
        self.owned: list[Any] = []
        # The threads of a plug-in that starts its own. Ours would pin them to one core.
        self.foreign_team: Team | None = None

    def note_reorder(self, name: str, source: Layout, result: Layout) -> None:
        self.extras.append("reorder")
        self.notes.append(
            f"The time includes a reorder of {name} from {source.tag} to {result.tag}."
        )

    def place(self, spec: TensorSpec, preferred: str | Layout = "abx") -> Place:
        if stand_in := self.stand_ins.get(spec.name):
            return stand_in if isinstance(stand_in, Place) else stand_in(spec.laid_out(preferred))
        tensor = self.memory.tensors.get(spec.name) or self.memory.tensor(
            spec, spec.layout(preferred)
        )
        return Place(tensor.address, tensor.layout, spec.dtype)

    def permuted(self, spec: TensorSpec, order: Sequence[int]) -> Placer:
        """The tensor, with these of its dimensions as 0, 1 and so on."""

        def place(preferred: Layout) -> Place:
            own = self.place(spec, preferred.permuted([order.index(d) for d in range(len(order))]))
            return replace(own, layout=own.layout.permuted(order))

        return place

    def view(
        self, stand_ins: Mapping[str, Place | Placer], inputs: Tensors | None = None
    ) -> "Program":
        """The same program, for a problem whose tensors have other names, shapes or types."""
        inner = copy(self)
        inner.stand_ins, inner.inputs = {**self.stand_ins, **stand_ins}, inputs or self.inputs
        return inner

    def auxiliary(self) -> "Program":
        """The same program, for a helper kernel that filters, tuning and -v do not apply to."""
        other = copy(self)
        other.choice, other.target = Choice(), replace(self.target, choices=())
        return other

    def temporary(self, name: str, layout: Layout, dtype: str, zeroed: bool = False) -> Place:
        """Shared by all threads. Its padding is zero, and stays so."""
        size, is_padded = layout.size * item_bytes(dtype), layout.padded_dims != layout.dims
        return Place(self.scratch(name, size, zeroed or is_padded), layout, dtype)

    def scratch(self, name: str, size: int, zeroed: bool = False) -> int:
        """A call finds anything here, or if it is `zeroed`, zeros and what earlier calls left."""
        allocate = self.memory.allocate if zeroed else self.memory.scratch
        return allocate(name, round_up(size, _THREAD_ALIGNMENT)).address

    def per_thread(self, name: str, size: int, zeroed: bool = False) -> Fields:
        """Like `scratch`, in whole pages for each thread."""
        size = round_up(size, _PAGE)
        shared = {} if zeroed or self.shared_scratch is None else self.shared_scratch
        if name not in shared or shared[name][0].size < size:
            shared[name] = self.memory.per_thread(name, size, self.target.threads, zeroed)
        return {"base": shared[name][0].address, "thread_stride": spacing(shared[name][0].size)}

    def constant(self, name: str, values: Array, is_weights: bool = False) -> int:
        """Guarded, read-only data that was prepared from the inputs, such as packed weights."""
        buffer = self.memory.allocate(name, values.nbytes, is_weights)
        buffer.bytes[:] = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        buffer.seal()
        return buffer.address

    def unit(self, file: str, **macros: str | int | None) -> Unit:
        """A file of kernels_c, as it is built for this ISA."""
        return Unit.of(file, self.isa, **macros)

    def function(self, unit: Unit, name: str) -> Callable[[], Any]:
        """Only the libraries that are named here get built, and all at once."""
        self.units.add(unit)
        return partial(self.tree.function, unit, name)

    def call(self, unit: Unit, kernel: str, ctype: str, fields: Fields) -> Call:
        # A call that held its program would keep all its memory until the next garbage collection.
        function, ffi, owned = self.function(unit, kernel), self.tree.ffi, self.owned
        return lambda: (function(), new_structs(ffi, ctype, [fields], owned))

    def step(self, calls: Sequence[Call], tasks: int, grain: int = 1) -> None:
        self.steps.append((calls, tasks, grain))

    def launch(
        self, unit: Unit | str, kernel: str, ctype: str, fields: Fields, tasks: int, grain: int = 1
    ) -> None:
        """A step of one call. A unit without macros may be given as its file."""
        unit = self.unit(unit) if isinstance(unit, str) else unit
        self.step([self.call(unit, kernel, ctype, fields)], tasks, grain)

    @property
    def step_count(self) -> int:
        return len(self.steps)

    @property
    def last_tasks(self) -> int:
        return self.steps[-1][1]

    def join_steps(self, first: int) -> None:
        """Makes one of two steps from this one on, if they have the same tasks. They must be
        independent, or each task must need only the same task of the other."""
        if len(steps := self.steps[first:]) == 2 and steps[0][1:] == steps[1][1:]:
            self.steps[first:] = [([*steps[0][0], *steps[1][0]], *steps[0][1:])]

    def step_in_each_thread(self, calls: Sequence[Call]) -> None:
        """One task for each thread. With this grain none is stolen, so no thread goes without."""
        self.step(calls, self.target.threads, grain=self.target.threads)

    @contextmanager
    def run_at_once(self) -> Iterator[None]:
        """Steps that are added inside run now, after those so far, and are then dropped."""
        kept = list(self.steps)
        yield
        self.launcher().call()
        self.steps[:] = kept

    def launcher(self) -> Launcher:
        ffi, threads = kernel_tree(KERNELS).ffi, self.target.threads
        self.tree.load(*self.units)
        calls = [ffi.new("dnnb_call[]", [call() for call in each]) for each, _, _ in self.steps]
        sizes = ((tasks, grain) for _, tasks, grain in self.steps)
        steps = ffi.new(
            "dnnb_step[]", [(c, len(c), *size) for c, size in zip(calls, sizes, strict=True)]
        )
        claim_bytes = len(steps) * threads * ffi.integer_const("DNNB_CLAIM_BYTES")
        claims = ffi.new("char[]", claim_bytes + _THREAD_ALIGNMENT)
        aligned = round_up(int(ffi.cast("uintptr_t", claims)), _THREAD_ALIGNMENT)
        program = ffi.new(
            "dnnb_program *", (steps, len(steps), threads, ffi.cast("char *", aligned))
        )
        owned = (calls, steps, claims, self.owned, self.memory)
        if self.foreign_team:
            function = runtime_function(TIMER, "dnnb_run_serially")
            return Launcher(function, program, owned, self.foreign_team)
        function = runtime_function(THREADS, "dnnb_run_program")
        return Launcher(function, program, owned, own_team(threads))

    def impl(self, detail: str) -> str:
        extras = [*dict.fromkeys(self.extras), *["tuned"] * bool(self.target.choices)]
        return "+".join([f"{self.choice.name}:{self.isa.name}:{detail}", *extras])

    def run(self, problem: Problem, detail: str) -> Run:
        counts = [count for _, count, _ in self.steps]
        tasks = f"{' then '.join(map(str, counts)) or 'no'} tasks"
        plan = "; ".join([self.choice.name, *self.choice.plans, tasks])
        threads = min(self.target.threads, max([1, *counts]))
        schedules: list[Schedule] = ["backward", "interleaved"] if threads > 1 else ["backward"]
        if self.foreign_team:
            threads, schedules = self.target.threads, []
        facts = Facts(
            self.impl(detail), plan, self.notes, self.choice.passed_over,
            threads_used=threads, schedules=schedules,
        )  # fmt: skip
        return HostRun(problem.but(**self.resolved), facts, self.launcher(), self.memory)
