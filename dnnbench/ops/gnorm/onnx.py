from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish_scaled, normalization_inputs
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.models.reading.windows import image_descriptor
from dnnbench.ops.gnorm.spec import GnormProblem
from dnnbench.spec.problem import Problem


def _as_exported(problem: GnormProblem, graph: Builder, x: str, scale: str, shift: str) -> str:
    """An instance normalization of the groups, as exporters spell it."""
    dims, groups = problem.shape.dims, problem.groups

    def shaped(value: str, *sizes: int) -> str:
        return graph.add("Reshape", value, graph.constant(sizes, "int64"))

    x, plain = shaped(x, 0, groups, -1), (graph.constant((each,) * groups) for each in (1, 0))
    x = graph.add("InstanceNormalization", x, *plain, epsilon=problem.epsilon)
    gain, offset = (shaped(each, -1, *[1] * (len(dims) - 2)) for each in (scale, shift))
    return graph.add("Add", graph.add("Mul", shaped(x, *dims), gain), offset)


def write(problem: GnormProblem, graph: Builder) -> None:
    dims, groups, inputs = problem.shape.dims, problem.groups, normalization_inputs(problem, graph)
    if groups == dims[1] and len(dims) > 2:
        x = graph.add("InstanceNormalization", *inputs, epsilon=problem.epsilon)
    elif graph.runtime == "onnxruntime" and "s8" not in problem.values()["dt"]:
        # It has no kernel for the operator itself, but fails on quantizers of s8 next to a Reshape.
        x = _as_exported(problem, graph, *inputs)
    else:
        x = graph.add("GroupNormalization", *inputs, epsilon=problem.epsilon, num_groups=groups)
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
