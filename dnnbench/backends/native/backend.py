from importlib import import_module
from pathlib import Path

from dnnbench.backends.base import FILTERED_OUT, Backend, ImplTest, Run
from dnnbench.backends.native.program import Program
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Target
from dnnbench.core.paths import KERNELS
from dnnbench.primitives.base import Problem
from dnnbench.toolchain.tree import KernelTree, kernel_tree


class NativeBackend(Backend):
    def __init__(self, tree: KernelTree, target: Target) -> None:
        self._tree, self._target = tree, target

    def prepare(self, problem: Problem, inputs: Tensors, accepts: ImplTest) -> Run:
        program = Program(self._tree, self._target, inputs)
        run: Run = import_module(f"{__package__}.{problem.driver}").prepare(problem, program)
        if not accepts(run.impl):
            raise Unsupported(FILTERED_OUT)
        return run

    def describe(self) -> str:
        return f"yes: {self._tree.root}"


def open_backend(argument: str, target: Target) -> Backend:
    root = Path(argument).expanduser().resolve() if argument else KERNELS
    if (root / KERNELS.name).is_dir():
        root /= KERNELS.name
    return NativeBackend(kernel_tree(root), target)
