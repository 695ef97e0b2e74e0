from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish_scaled, normalization_inputs
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.models.reading.windows import image_descriptor
from dnnbench.ops.gnorm.spec import GnormProblem
from dnnbench.spec.problem import Problem


def write(problem: GnormProblem, graph: Builder) -> None:
    dims, inputs = problem.shape.dims, normalization_inputs(problem, graph)
    if problem.groups == dims[1] and len(dims) > 2:
        x = graph.add("InstanceNormalization", *inputs, epsilon=problem.epsilon)
    else:
        x = graph.group_norm(*inputs, problem.groups, problem.epsilon)
    finish_scaled(graph, x)


def _read(layer: Layer) -> Problem:
    """Before opset 21, the channels of a group share their scale and shift."""
    graph, dims = layer.graph, layer.dims()
    for operand, name in zip(("scale", "shift"), layer.node.inputs[1:], strict=True):
        times = [dims[1] // graph.elements(name)]
        layer.operands[operand] = graph.derived("Repeat", name, dims[1:2], times=times)
    groups = layer.attributes.get("num_groups", dims[1])
    descriptor = f"g{groups}{image_descriptor(dims)}eps{layer.epsilon}"
    return forward_problem(GnormProblem, descriptor, dt=graph.dtype(layer.result), flags="CH")


READERS: dict[str, Reader] = {"GroupNormalization": _read, "InstanceNormalization": _read}
