import ctypes
from typing import cast

from dnnbench.backends.base import Backend, Facts, Run
from dnnbench.backends.ggml.graph import Graph
from dnnbench.backends.ggml.library import Library, load_library
from dnnbench.backends.ggml.models import LlamaModels
from dnnbench.backends.ggml.post_ops import finished
from dnnbench.backends.origin import Origin
from dnnbench.backends.runtimes import RuntimeBackend, RuntimeRun
from dnnbench.core.arrays import Tensors
from dnnbench.core.digests import digest_of
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.host import Target
from dnnbench.core.paths import KERNELS
from dnnbench.spec import part_of
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.runtime import TIMER, Launcher, Team, runtime_function
from dnnbench.toolchain.tree import kernel_tree

# A ggml_threadpool_params, with room to grow.
_POOL_PARAMETER_BYTES = 4096


class GgmlBackend(RuntimeBackend):
    def __init__(self, library: Library, target: Target) -> None:
        super().__init__(target)
        self._library, self._backend = library, library("backend_dev_init", library.device, None)
        parameters = ctypes.create_string_buffer(_POOL_PARAMETER_BYTES)
        library("threadpool_params_init", parameters, target.threads)
        library.of_cpu("backend_set_n_threads", self._backend, target.threads)
        pool = library.of_cpu("threadpool_new", parameters)
        library.of_cpu("backend_cpu_set_threadpool", self._backend, pool)
        self.models = LlamaModels(library, target.threads)
        # The loader looks in the libraries that it uses too, and so finds its own OpenMP.
        parallel = getattr(library.functions, "GOMP_parallel", None)
        self._team = Team(target.threads, parallel and ctypes.cast(parallel, ctypes.c_void_p).value)

    def prepare_operator(self, problem: Problem, inputs: Tensors) -> Run:
        if not (mapping := part_of(problem.driver, "ggml")):
            raise Unsupported(f"ggml has no operator for {problem.driver}")
        if not problem.is_forward or problem.in_place:
            raise Unsupported("ggml is mapped for forward passes into a tensor of their own")
        if problem.attributes.scales or problem.attributes.zero_points:
            raise Unsupported("ggml has no scales or zero points but those in its blocks")
        library, ffi = self._library, kernel_tree(KERNELS).ffi
        graph = Graph(library, problem, inputs)
        result = finished(graph, mapping.operator(problem, graph))
        handle, names = graph.finish(result, self._backend)
        compute = ctypes.cast(library.functions.ggml_backend_graph_compute, ctypes.c_void_p).value
        pointers = {"compute": compute, "backend": self._backend, "graph": handle}
        call = ffi.new("dnnb_ggml_call *", {n: ffi.cast("void *", p) for n, p in pointers.items()})

        def check() -> None:
            if call.status:
                raise KernelError(f"ggml failed with status {call.status}")

        impl = "+".join(dict.fromkeys(names)) + f":{graph.packing}" * bool(graph.packing)
        facts = Facts(impl, backend_isa=" ".join(library.features))
        launcher = Launcher(runtime_function(TIMER, "dnnb_run_ggml"), call, graph.owned, self._team)
        return RuntimeRun(problem, facts, launcher, graph.memory, check)

    def explain_failure(self, problem: Problem, fill: str) -> str | None:
        if own := getattr(part_of(problem.driver, "ggml"), "explain_failure", None):
            return cast(str | None, own(problem))
        functions = {op.kind for op in problem.attributes.post_ops} | {problem.values().get("alg")}
        cause = "its GELU comes from a table in f16, which eltwise's --attr-fpmath=f16 allows"
        return cause if "gelu_tanh" in functions else None

    def describe(self) -> str:
        library = self._library
        return f"yes: {library.version} with {' '.join(library.features)}, {library.folder}"

    def origin(self) -> Origin:
        files = {path.resolve() for path in self._library.folder.glob("lib*.so")}
        return Origin(self._library.version, digest=digest_of(sorted(files)))


def open_backend(argument: str, target: Target) -> Backend:
    return GgmlBackend(load_library(argument), target)
