from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.descriptor import show_dims
from dnnbench.models.reading.layer import Layer, Reader, forward_problem, padded
from dnnbench.ops.prelu.spec import PreluProblem
from dnnbench.spec.problem import Problem


def write(problem: PreluProblem, graph: Builder) -> None:
    graph.store(graph.add("PRelu", graph.floats("src"), graph.floats("wei")))


def _read(layer: Layer) -> Problem:
    """The slopes line up with the data's last dimensions, but before opset 7 with its channels."""
    data, slopes = layer.dims(0), layer.dims(1)
    if layer.node.opset < 7 and slopes == data[1:2]:
        slopes += (1,) * (len(data) - 2)
    layer.operands["wei"] = layer.node.inputs[1]
    descriptor = show_dims(data, padded(slopes, len(data)))
    return forward_problem(PreluProblem, descriptor, sdt=layer.graph.dtype(layer.result))


READERS: dict[str, Reader] = {"PRelu": _read}
