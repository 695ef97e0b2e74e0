import os
import re
from functools import partial
from typing import cast

import openvino

from dnnbench.backends.base import Backend, Facts, Run
from dnnbench.backends.onnx_graphs import build
from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.openvino.library import Executed, Library
from dnnbench.backends.openvino.models import OpenVinoModels
from dnnbench.backends.origin import Origin
from dnnbench.backends.runtimes import RuntimeBackend, RuntimeRun
from dnnbench.core.arrays import Tensors
from dnnbench.core.dtypes import BYTES
from dnnbench.core.errors import KernelError, Unsupported
from dnnbench.core.host import Target
from dnnbench.core.paths import KERNELS
from dnnbench.core.postops import parse_chain
from dnnbench.models.fragments import Fragment
from dnnbench.spec import part_of
from dnnbench.spec.layer import ProductProblem
from dnnbench.spec.problem import Problem
from dnnbench.spec.window import ConvShape
from dnnbench.toolchain.runtime import TIMER, Launcher, Team, runtime_function
from dnnbench.toolchain.tree import kernel_tree

_PRODUCTS = re.compile("onvolution|FullyConnected|MatMul")
_FUSED_ACTIVATIONS = parse_chain("relu+clip:0:6+gelu_erf+gelu_tanh+tanh+logistic")


class _Graph(Builder):
    """Spelt so that OpenVINO takes its integer kernels."""

    runtime = "openvino"

    def dequantized_input(self, name: str, *parameters: str) -> str:
        """It finds no dequantization behind a transposition."""
        return self.in_logical_order(name, self.add("DequantizeLinear", name, *parameters))

    def dequantized_weights(self, inputs: tuple[str, ...], grouping: dict[str, int]) -> str:
        """It looks for integer products only in a model that quantizes something."""
        value = super().dequantized_weights(inputs, grouping)
        if self.problem.factor_type != "int8" or self.dtype("dst") in BYTES:
            return value
        again = self.add("QuantizeLinear", value, *inputs[1:], **grouping)
        return super().dequantized_weights((again, *inputs[1:]), grouping)


def _kernels(nodes: list[Executed]) -> str:
    """A product's kernel goes first, and all other nodes follow by their operators."""
    main = [node.kernel for node in nodes if _PRODUCTS.search(node.op)]
    others = [node for node in nodes if not _PRODUCTS.search(node.op)]
    names = (node.op if main or len(others) > 1 else f"{node.op}:{node.kernel}" for node in others)
    return "+".join([*main, *names]) or "none"


def _float_type(problem: Problem) -> str:
    """In bf16, any node that it does not fuse would round once more."""
    types = {spec.dtype for spec in problem.tensors.values() if spec.name != "bias"}
    is_fused = all(op in _FUSED_ACTIVATIONS for op in problem.attributes.post_ops)
    return (
        "bf16" if isinstance(problem, ProductProblem) and types == {"bf16"} and is_fused else "f32"
    )


class OpenVinoBackend(RuntimeBackend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._library, self._threads, self._team = Library(), target.threads, Team(target.threads)
        self.models = self._models = OpenVinoModels(target, self.has_vnni)
        self._has_bf16 = target.isa.name.endswith(("bf16", "amx"))

    def has_overhead(self, problem: Problem) -> bool:
        return problem.is_forward and not part_of(problem.driver, "openvino")

    def explain_failure(self, problem: Problem, fill: str) -> str | None:
        dst = problem.tensors["dst"]
        if dst.dtype == "bf16" and not self._has_bf16:
            return "without bf16 instructions, it rounds some results to bf16 towards zero"
        is_filter = isinstance(problem, ProductProblem) and isinstance(problem.shape, ConvShape)
        if is_filter and problem.tensors["src"].dtype == "s8" and not self.has_vnni:
            return "without VNNI, it halves the weights under an s8 src, and loses their last bit"
        if "src_zero_point" in problem.tensors and problem.factor_type != "int8":
            return "it folds the zero point into a shift, which loses digits where the two cancel"
        return super().explain_failure(problem, fill)

    def _settings(self, float_type: str) -> dict[str, str]:
        """By default it would compute f32 in bf16, and round activations to 8 bits under integer
        weights."""
        return {
            "PERF_COUNT": "YES",
            "INFERENCE_NUM_THREADS": str(self._threads),
            "INFERENCE_PRECISION_HINT": float_type,
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
        }

    def prepare_operator(self, problem: Problem, inputs: Tensors) -> Run:
        if own := part_of(problem.driver, "openvino"):
            return cast(Run, own.prepare(problem, inputs, self._threads))
        library, ffi = self._library, kernel_tree(KERNELS).ffi
        graph = build(_Graph(problem, inputs, problem.usual_tag, _float_type(problem)))
        model, settings = graph.model(), self._settings(graph.float_type)
        compiled = library.compiled(model.SerializeToString(), settings)
        request = library.create("compiled_model_create_infer_request", "infer_request", compiled)
        memory, addresses = graph.placed(may_overlap=False)
        for name, dims in graph.shapes.items():
            library.bind(request, name, dims, addresses[name])
        for name, (tensor, dims) in graph.written_back.items():
            library.bind(request, name, dims, addresses[tensor])
        call = ffi.new("dnnb_openvino_call *", {"request": request})
        infer = library.ffi.addressof(library.functions, "ov_infer_request_infer")
        call.infer = ffi.cast(ffi.typeof(call.infer), infer)

        def check() -> None:
            if call.status:
                raise KernelError(library.last_error())

        cold = partial(self._models.cold, Fragment(model, graph.feeds(memory)), settings)
        launcher = Launcher(
            runtime_function(TIMER, "dnnb_run_openvino"), call, [compiled, request], self._team
        )
        facts = Facts("", notes=graph.notes(), rounded_inputs=graph.rounded_inputs)
        run = RuntimeRun(problem, facts, launcher, memory, check, cold).tried()
        nodes = library.executed(request)
        products = [node.kernel.lower() for node in nodes if _PRODUCTS.search(node.op)]
        if graph.has_dequantized_factors and not any(each.endswith("8") for each in products):
            raise Unsupported("OpenVINO would multiply these integers as floats")
        facts.impl = _kernels(nodes)
        facts.threads_used = int(library.setting(compiled, "INFERENCE_NUM_THREADS"))
        facts.cores_used = min(facts.threads_used, len(os.sched_getaffinity(0)))
        return run

    def describe(self) -> str:
        return f"yes: {self.origin().version}"

    def origin(self) -> Origin:
        return Origin(openvino.get_version().partition("-")[0])


def open_backend(argument: str, target: Target) -> Backend:
    return OpenVinoBackend(target)
