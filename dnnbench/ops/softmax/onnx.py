import math

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish_scaled
from dnnbench.core.descriptor import show_dims
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.models.reading.quantizers import note_rounding
from dnnbench.models.reading.requantizing import integer_result, linear
from dnnbench.ops.softmax.spec import SoftmaxProblem
from dnnbench.spec.problem import Problem


def write(problem: SoftmaxProblem, graph: Builder) -> None:
    if problem.algorithm == "SOFTMAX_INF_AS_ZERO":
        raise Unsupported("ONNX has no softmax that gives zeros for a masked row")
    op = "LogSoftmax" if problem.is_log else "Softmax"
    finish_scaled(graph, graph.add(op, graph.floats("src"), axis=problem.axis))


def _read(layer: Layer) -> Problem:
    """Before opset 13, it sums over all dimensions from its axis on. The driver cannot scale its
    input, so a DequantizeLinear before it stays a layer."""
    node, dims, scales, chain = layer.node, layer.dims(), "", ""
    axis = layer.attributes.get("axis", -1 if node.opset >= 13 else 1) % len(dims)
    dims = dims if node.opset >= 13 else (*dims[:axis], math.prod(dims[axis:]))
    if integers := integer_result(layer):
        layer.take_quantization()
        note_rounding(layer, integers.zero_point)
        scales = f"dst:common:{integers.scale:g}"
        chain = linear(1, integers.zero_point * integers.scale)
    source, result = layer.types
    return forward_problem(
        SoftmaxProblem, show_dims(dims), sdt=source, ddt=result, axis=str(axis), alg=node.op,
        attr_scales=scales, attr_post_ops=chain,
    )  # fmt: skip


READERS: dict[str, Reader] = {"Softmax": _read, "LogSoftmax": _read}
