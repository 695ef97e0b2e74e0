from dataclasses import replace
from importlib import import_module
from pathlib import Path

from dnnbench.backends.base import FILTERED_OUT, Backend, Run
from dnnbench.backends.native.program import Program
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Choices, Target
from dnnbench.core.paths import KERNELS
from dnnbench.primitives.base import Problem
from dnnbench.sets.entry import ImplFilter
from dnnbench.toolchain.runtime import own_team
from dnnbench.toolchain.tree import KernelTree, kernel_tree


class NativeBackend(Backend):
    def __init__(self, tree: KernelTree, target: Target) -> None:
        self._tree, self._target = tree, target
        own_team(target.threads)

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        target = self._target
        # A stored plan may come from another release, or from an editor.
        knobs = problem.knobs(target) if target.choices else {}
        valid = tuple((name, n) for name, n in target.choices if n in knobs.get(name, ()))
        program = Program(self._tree, replace(target, choices=valid), inputs)
        if unknown := [f"{name}={n}" for name, n in target.choices if (name, n) not in valid]:
            program.notes.append(f"The tuned plan's {', '.join(unknown)} does not apply here.")
        run: Run = import_module(f"{__package__}.{problem.driver}").prepare(problem, program)
        if not wanted.accepts(run.facts.impl):
            raise Unsupported(FILTERED_OUT)
        return run

    def tuned(self, choices: Choices) -> Backend:
        return NativeBackend(self._tree, replace(self._target, choices=choices))

    def describe(self) -> str:
        return f"yes: {self._tree.root}"


def open_backend(argument: str, target: Target) -> Backend:
    root = Path(argument).expanduser().resolve() if argument else KERNELS
    if (root / KERNELS.name).is_dir():
        root /= KERNELS.name
    return NativeBackend(kernel_tree(root), target)
