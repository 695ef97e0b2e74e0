from importlib import import_module

from dnnbench.backends.base import Backend, ImplTest, Run
from dnnbench.backends.onednn.library import Library, load_library
from dnnbench.backends.onednn.primitive import Setup
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Target
from dnnbench.primitives.base import Problem


class OneDnnBackend(Backend):
    def __init__(self, library: Library, target: Target) -> None:
        self._library, self._target = library, target

    def prepare(self, problem: Problem, inputs: Tensors, accepts: ImplTest) -> Run:
        if any(spec.dtype == "bin" for spec in problem.tensors.values()):
            raise Unsupported("oneDNN has no binary convolution; its peer is --backend openvino")
        setup = Setup(self._library, inputs, accepts)
        run: Run = import_module(f"{__package__}.{problem.driver}").prepare(problem, setup)
        return run

    def describe(self) -> str:
        library = self._library
        return f"yes: {library.version} with {library.runtime}, {library.path}"

    def explain_failure(self, problem: Problem, fill: str) -> str | None:
        if problem.unit == "GOPS" and fill != "exact" and not self._target.isa.dot8:
            return "without VNNI, oneDNN's int8 sums saturate in 16 bits; try --fill exact"
        return None


def open_backend(argument: str, target: Target) -> Backend:
    return OneDnnBackend(load_library(argument), target)
