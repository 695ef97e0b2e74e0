import math

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish, function
from dnnbench.core.descriptor import show_dims
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.functions import ACTIVATIONS, clip_bounds
from dnnbench.models.reading.layer import (
    ACTIVATION_OPS,
    TRUNCATES,
    Layer,
    Reader,
    activation_of,
    forward_problem,
)
from dnnbench.models.reading.requantizing import take_if_alike
from dnnbench.ops.eltwise.spec import EltwiseProblem
from dnnbench.spec.problem import Problem

_FUNCTIONS = {
    "Abs": "abs", "Exp": "exp", "Log": "log", "Sqrt": "sqrt", "Round": "round",
    "Neg": "linear:-1", "Reciprocal": "pow:1:-1",
}  # fmt: skip


def write(problem: EltwiseProblem, graph: Builder) -> None:
    finish(graph, function(graph, problem.function, graph.floats("src")))


def refuse_integer_arithmetic(layer: Layer) -> None:
    graph, node = layer.graph, layer.node
    if graph.is_byte(node.output) and node.op in ("Add", "Sub", "Mul", "Neg", "Abs"):
        raise Unsupported("in 8 bits ONNX's arithmetic wraps around, and a problem's saturates")
    if graph.dtype(node.output) in ("s32", "s8", "u8") and node.op in ("Div", "Pow"):
        raise Unsupported(TRUNCATES)


def function_problem(layer: Layer, function: str) -> Problem:
    name, alpha, beta, *_ = f"{function}::".split(":")
    dims, dtype = layer.graph.dims(layer.result), layer.graph.dtype(layer.result)
    return forward_problem(
        EltwiseProblem, show_dims(dims), dt=dtype, alg=name, alpha=alpha, beta=beta
    )


def _spelled(function: str, source: str, layer: Layer) -> Problem:
    """For a layer that has taken the nodes which compute this function of that tensor."""
    layer.operands["src"] = source
    return function_problem(layer, function)


def _read(layer: Layer) -> Problem:
    graph, node = layer.graph, layer.node
    refuse_integer_arithmetic(layer)
    function = _FUNCTIONS.get(node.op) or activation_of(graph, node)
    if node.op == "Pow" and (power := graph.scalar(node.inputs[1])) is not None:
        function = "square" if power == 2 else f"pow:1:{power:g}"
    if not function:
        what = "exponent is not one constant" if node.op == "Pow" else "bounds are not constants"
        raise Unsupported(f"its {what}")
    if node.op in ("Relu", "Clip") and (integers := take_if_alike(layer)):
        bounds = (node.op == "Clip" and clip_bounds(graph, node)) or (0, math.inf)
        low, high = (round(n / integers.scale, 0) + integers.zero_point for n in bounds)
        function = "relu" if (low, high) == (0, math.inf) else f"clip:{low:g}:{high:g}"
    return function_problem(layer, function)


READERS: dict[str, Reader] = dict.fromkeys((*ACTIVATION_OPS, *_FUNCTIONS, "Pow"), _read)
SPELLED = dict.fromkeys(ACTIVATIONS, _spelled)
