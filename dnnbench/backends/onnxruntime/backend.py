import math
import os
import tempfile
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import onnx

from dnnbench.backends.base import Backend, Facts, Run
from dnnbench.backends.onnx_graphs import build
from dnnbench.backends.onnx_graphs.builder import OLD_DST, Builder, type_code
from dnnbench.backends.onnxruntime.blocked import cut_reorders, uses_blocks
from dnnbench.backends.onnxruntime.integers import IntegerProduct
from dnnbench.backends.onnxruntime.library import Library, load_library
from dnnbench.backends.onnxruntime.models import FLOAT_ACTIVATIONS, OnnxRuntimeModels
from dnnbench.backends.origin import Origin
from dnnbench.backends.runtimes import RuntimeBackend, RuntimeRun, has_vnni
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.digests import digest_of
from dnnbench.core.dtypes import bytes_of
from dnnbench.core.environment import ISA_CAP
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.host import Target, cpus_by_preference
from dnnbench.core.layout import Layout
from dnnbench.core.paths import KERNELS
from dnnbench.models.fragments import Fragment
from dnnbench.sets.batch import parse_problem
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.machine import detect_machine
from dnnbench.toolchain.runtime import TIMER, Launcher, Team, runtime_function
from dnnbench.toolchain.tree import kernel_tree

_WITHOUT_WORK = ("Reshape", "Flatten", "Identity")
# Others, such as Gelu, use their output as scratch memory before they have read all of their input.
_WORK_IN_PLACE = ("Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh")


class _Graph(Builder):
    """With `blocks_sum`, the old dst comes through a pooling that changes nothing, since only a
    result in blocks is added inside a convolution."""

    runtime = "onnxruntime"
    rounds_before_zero_point = True

    def __init__(self, problem: Problem, inputs: Tensors, blocks_sum: bool) -> None:
        is_integer = problem.factor_type == "int8"
        super().__init__(problem, inputs, problem.usual_tag if is_integer else "abx")
        self._blocks_sum = blocks_sum
        specs = problem.tensors.values()
        self.may_be_blocked = [spec.name for spec in specs if spec.is_any or spec.layout().blocks]

    def layout(self, name: str) -> Layout:
        blocked = self.problem.tensors[name].layout()
        return Layout.from_tag(blocked.dims, "abx") if blocked.blocks else super().layout(name)

    def old_dst(self) -> str:
        old = super().old_dst()
        return self.add("MaxPool", old, kernel_shape=[1, 1]) if self._blocks_sum else old

    def integer_product(self, op: str, attributes: dict[str, Any], weights: Array | None) -> bool:
        IntegerProduct(self, op, attributes, weights).build()
        return True


def _kernels(model: Any) -> str:
    """Such as nchwc.Conv+Gelu."""
    names = (
        f"{'nchwc.' * node.domain.endswith('nchwc')}{node.op_type}"
        for node in model.graph.node
        if node.op_type not in _WITHOUT_WORK
    )
    return "+".join(names) or "Identity"


class OnnxRuntimeBackend(RuntimeBackend):
    def __init__(self, library: Library, target: Target) -> None:
        super().__init__(target)
        self._library, self._threads, self._team = library, target.threads, Team(target.threads)
        # It takes no cap, so the CPU decides.
        self._library_has_vnni = has_vnni(detect_machine().isas()[-1])
        is_passive = os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive"
        settings = {"session.intra_op.allow_spinning": "0"} if is_passive else {}
        first, *others = cpus_by_preference()[: target.threads]
        is_pinned = os.environ.get("OMP_PROC_BIND", "false").lower() != "false"
        if is_pinned and len(others) == target.threads - 1 > 0:
            # As it does by default on all cores. It counts them from 1.
            cpus = ";".join(str(cpu + 1) for cpu in others)
            settings["session.intra_op_thread_affinities"] = cpus
            os.sched_setaffinity(0, [first])
        self.models = self._models = OnnxRuntimeModels(library, target, settings)
        self._settings = settings | FLOAT_ACTIVATIONS

    def _optimized(self, graph: Builder) -> tuple[Any, Any]:
        """A session, and the model that it runs."""
        # Without VNNI, sums of bytes saturate unless the weights have 7 bits, or are made unsigned.
        may_saturate = not (self._library_has_vnni or graph.problem.attributes.reduces_range)
        is_exact = {"session.x64quantprecision": str(int(may_saturate))}
        with tempfile.TemporaryDirectory() as folder:
            path, settings = Path(folder, "optimized.onnx"), self._settings | is_exact
            content = build(graph).model().SerializeToString()
            session = self._library.session(
                content, self._threads, settings, optimizes=True, saved=path
            )
            return session, onnx.load(path, load_external_data=False)

    @cached_property
    def _block(self) -> int:
        """It pads the outputs of a filter to a whole block."""
        problem = parse_problem("conv", "--dir=FWD_I mb1ic1ih3oc1kh3")
        _, model = self._optimized(_Graph(problem, problem.fill("exact", 0), blocks_sum=False))
        return int(max(each.dims[0] for each in model.graph.initializer))

    def _session(self, graph: _Graph) -> tuple[Any, Any]:
        session, model = self._optimized(graph)
        if uses_blocks(model):
            names = [n for n in graph.layouts if n.replace(OLD_DST, "dst") in graph.may_be_blocked]
            cut_reorders(model, graph, names, self._block)
            del session
            session = self._library.session(
                model.SerializeToString(), self._threads, self._settings, optimizes=False
            )
        return session, model

    def _can_sum_blocks(self, problem: Problem) -> bool:
        dst = problem.tensors.get("dst")
        if problem.usual_tag != "axb" or not dst or (dst.role, dst.dtype) != ("state", "f32"):
            return False
        is_open = dst.is_any or bool(dst.layout().blocks)
        return is_open and len(dst.dims) == 4 and self._block > 1 and not dst.dims[1] % self._block

    def _planned(self, problem: Problem, inputs: Tensors) -> tuple[_Graph, Any, Any]:
        if self._can_sum_blocks(problem):
            graph = _Graph(problem, inputs, blocks_sum=True)
            session, model = self._session(graph)
            if graph.layouts["dst"].blocks and graph.layouts[OLD_DST].blocks:
                return graph, session, model
        graph = _Graph(problem, inputs, blocks_sum=False)
        graph.may_be_blocked = [
            n for n in graph.may_be_blocked if problem.tensors[n].role != "state"
        ]
        return graph, *self._session(graph)

    def _binding(self, session: Any, graph: Builder, addresses: dict[str, int]) -> list[Any]:
        """It comes first, and then what it refers to."""
        library = self._library
        owned = [library.create("IoBinding", session, kind="IoBinding")]
        plain = {name: (name, shape) for name, shape in graph.shapes.items()}
        for name, (source, shape) in (plain | graph.written_back).items():
            is_output = name == "dst" or name != source
            dtype, bind = graph.dtype(source), "BindOutput" if is_output else "BindInput"
            size = bytes_of(math.prod(shape), dtype)
            owned.append(library.tensor(addresses[source], size, shape, type_code(dtype)))
            library.call(bind, owned[0], name.encode(), owned[-1])
        return owned

    def prepare_operator(self, problem: Problem, inputs: Tensors) -> Run:
        library, ffi = self._library, kernel_tree(KERNELS).ffi
        graph, session, model = self._planned(problem, inputs)
        for name, layout in graph.layouts.items():
            spec = problem.tensors[name.replace(OLD_DST, "dst")]
            is_shared = spec.shares and not layout.coincides_with(graph.layouts[spec.shares])
            if is_shared or not spec.layout(layout).coincides_with(layout):
                raise Unsupported(f"{spec.name}: ONNX Runtime would not use the layout {spec.tag}")
        is_safe = all(node.op_type in _WORK_IN_PLACE for node in model.graph.node)
        memory, addresses = graph.placed(may_overlap=is_safe or not problem.in_place)
        owned = self._binding(session, graph, addresses)
        call = ffi.new("dnnb_onnxruntime_call *", {"session": session, "binding": owned[0]})
        call.run = ffi.cast(ffi.typeof(call.run), library.function("RunWithBinding"))
        call.options = library.run_options

        def check() -> None:
            if call.status:
                raise KernelError(library.message(call.status))

        facts = Facts(_kernels(model), rounded_inputs=graph.rounded_inputs, notes=graph.notes())
        facts.backend_isa = "all that the CPU has" if ISA_CAP[0] in os.environ else None
        # A list lets go of its last item first, and a binding must go before its session.
        launcher = Launcher(
            runtime_function(TIMER, "dnnb_run_onnxruntime"), call, [session, owned], self._team
        )
        cold = partial(self._models.cold, Fragment(model, graph.feeds(memory)), {})
        return RuntimeRun(problem, facts, launcher, memory, check, cold).tried()

    def describe(self) -> str:
        return f"yes: {self._library.version}, {self._library.path}"

    def origin(self) -> Origin:
        return Origin(self._library.version, digest=digest_of([Path(self._library.path)]))


def open_backend(argument: str, target: Target) -> Backend:
    return OnnxRuntimeBackend(load_library(argument), target)
