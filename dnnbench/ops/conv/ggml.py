from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.conv.spec import ConvProblem


def operator(problem: ConvProblem, graph: Graph) -> Tensor:
    shape, axes = problem.shape, problem.shape.axes
    if len(axes) != 2 or any(not 0 <= a.padding - a.right_padding < a.stride for a in axes):
        raise Unsupported("ggml's convolution has two dimensions, and pads both sides alike")
    if (shape.groups > 1 and not shape.is_depthwise) or problem.types[1] != "f32":
        raise Unsupported("ggml's convolution is mapped for f32, without groups or depthwise")
    height, width = axes
    window = (
        width.stride,
        height.stride,
        width.padding,
        height.padding,
        width.dilation + 1,
        height.dilation + 1,
    )
    weights = graph.constant("wei", (shape.oc, shape.group_ic, *shape.kernel))
    name = "conv_2d_dw_direct" if shape.groups > 1 else "conv_2d_direct"
    result = graph.op(name, weights, graph.floats("src"), *window)
    if "bias" not in graph.inputs:
        return result
    return graph.op("add", result, graph.constant("bias", (shape.oc, 1, 1)))
