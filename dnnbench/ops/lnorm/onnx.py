import math

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish_scaled, normalization_inputs
from dnnbench.core.descriptor import show_dims
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.models.reading.functions import LAYER_NORM, RMS_NORM, epsilon_of
from dnnbench.models.reading.layer import Layer, Reader, forward_problem, padded
from dnnbench.ops.lnorm.spec import LnormProblem
from dnnbench.spec.problem import Problem

_HIGHEST_RANK = 5


def _rms_norm(graph: Builder, x: str, scale: str, epsilon: float) -> str:
    if graph.runtime == "onnxruntime":
        return graph.add("SimplifiedLayerNormalization", x, scale, epsilon=epsilon, axis=-1)
    # As exporters spell it, which is the form that runtimes fuse.
    squares = graph.add("Pow", x, graph.constant(2))
    mean = graph.add("ReduceMean", squares, graph.constant((-1,), "int64"))
    root = graph.add("Sqrt", graph.add("Add", mean, graph.constant(epsilon)))
    return graph.add("Mul", graph.add("Div", x, root), scale)


def write(problem: LnormProblem, graph: Builder) -> None:
    x, scale, shift = normalization_inputs(problem, graph)
    if "M" in problem.flags:
        x = _rms_norm(graph, x, scale, problem.epsilon)
        x = graph.add("Add", x, shift) if "H" in problem.flags else x
    else:
        x = graph.add("LayerNormalization", x, scale, shift, epsilon=problem.epsilon)
    finish_scaled(graph, x)


def _lnorm(layer: Layer, dims: Dims, epsilon: str, is_rms: bool) -> Problem:
    outer = dims[:-1] if len(dims) <= _HIGHEST_RANK else (math.prod(dims[:-1]),)
    given = layer.operands
    flags = "C" * bool(given.get("scale")) + "H" * bool(given.get("shift")) + "M" * is_rms
    types = ":".join(map(layer.graph.dtype, (given["src"], layer.result)))
    shape = padded((*outer, dims[-1]), 2)
    return forward_problem(LnormProblem, show_dims(shape), dt=types, flags=flags, eps=epsilon)


def _read(layer: Layer) -> Problem:
    graph, node, dims = layer.graph, layer.node, layer.dims()
    axis = layer.attributes.get("axis", -1) % len(dims)
    for operand, name in zip(("scale", "shift"), node.inputs[1:], strict=False):
        if name and math.prod(padded(graph.dims(name), len(dims))[:axis]) > 1:
            raise Unsupported(f"lnorm has the same {operand} for all rows")
        row = padded(dims[axis:], len(dims))
        layer.operands[operand] = name and graph.derived("Expand", name, row)
    rows = (*dims[:axis], math.prod(dims[axis:]))
    return _lnorm(layer, rows, layer.epsilon, node.op == "RMSNormalization")


def _spelled(function: str, source: str, layer: Layer) -> Problem:
    """For a layer that has taken the nodes which normalize this tensor."""
    dims, epsilon = layer.graph.dims(layer.result), epsilon_of(layer.graph, layer.nodes)
    layer.operands = {"src": source, "scale": layer.take_constant("Mul", [dims[-1:]])}
    layer.operands["shift"] = layer.take_constant("Add", [dims[-1:]])
    return _lnorm(layer, dims, f"{epsilon:g}", function == RMS_NORM)


READERS: dict[str, Reader] = {"LayerNormalization": _read, "RMSNormalization": _read}
SPELLED = {LAYER_NORM: _spelled, RMS_NORM: _spelled}
