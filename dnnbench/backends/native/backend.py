from dataclasses import replace
from pathlib import Path
from typing import Any

from dnnbench import __version__
from dnnbench.backends.base import FILTERED_OUT, Backend, Run
from dnnbench.backends.origin import Origin, commit_of, digest_of_kernels
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Choices, Target
from dnnbench.core.paths import KERNELS, PACKAGE
from dnnbench.native.implementation import Knobs, NativeDriver, passes_filter
from dnnbench.native.program import EMPTY, Program
from dnnbench.native.reorders import prepare_empty
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec import part_of
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import own_team
from dnnbench.toolchain.tree import KernelTree, kernel_tree


def _driver(name: str) -> NativeDriver[Any]:
    driver: NativeDriver[Any] = part_of(name, "native").DRIVER
    return driver


def knobs_of(problem: Problem, target: Target) -> Knobs:
    untuned = replace(target, choices=())
    return {} if problem.is_empty else _driver(problem.driver).knobs(problem, untuned)


class NativeBackend(Backend):
    def __init__(self, tree: KernelTree, target: Target) -> None:
        self._tree, self._target = tree, target
        own_team(target.threads)

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        driver, target = _driver(problem.driver), self._target
        # A stored plan may come from another release, or from an editor.
        knobs = knobs_of(problem, target) if target.choices else {}
        valid = tuple((name, n) for name, n in target.choices if n in knobs.get(name, ()))
        unknown = [f"{name}={n}" for name, n in target.choices if (name, n) not in valid]
        excluded: list[str] = []
        # A filter matches `impl`, which only the plan tells. So the walk starts again without it.
        while EMPTY not in excluded:
            program = Program(self._tree, replace(target, choices=valid), inputs, excluded)
            if unknown:
                program.notes.append(f"The tuned plan's {', '.join(unknown)} does not apply here.")
            detail = (prepare_empty if problem.is_empty else driver.prepare)(problem, program)
            if passes_filter(wanted, program.impl(detail)):
                return program.run(problem, detail)
            excluded.append(program.choice.name)
        raise Unsupported(FILTERED_OUT)

    def tuned(self, choices: Choices) -> Backend:
        return NativeBackend(self._tree, replace(self._target, choices=choices))

    def describe(self) -> str:
        return f"yes: {self._tree.root}"

    def origin(self) -> Origin:
        root = self._tree.root
        planner = [PACKAGE] * (root == KERNELS)
        digest = digest_of_kernels(root, PACKAGE)
        return Origin(__version__, commit_of(root, *planner), digest=digest)


def open_backend(argument: str, target: Target) -> Backend:
    root = Path(argument).expanduser().resolve() if argument else KERNELS
    if (root / KERNELS.name).is_dir():
        root /= KERNELS.name
    return NativeBackend(kernel_tree(root), target)
