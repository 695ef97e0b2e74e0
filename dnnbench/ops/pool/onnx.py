from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.backends.onnx_graphs.products import window_attributes
from dnnbench.core.dtypes import BYTES
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.models.reading.graph import Node
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.models.reading.requantizing import take_requantization
from dnnbench.models.reading.windows import NodeAxis, axes_of_window, spelled_axes
from dnnbench.ops.pool.spec import PoolProblem
from dnnbench.spec.problem import Problem


def write(problem: PoolProblem, graph: Builder) -> None:
    axes, kind = problem.shape.axes, "Max" if problem.algorithm == "max" else "Average"
    if any(
        max(a.padding, a.right_padding) >= a.kernel or a.right_padding <= -a.stride for a in axes
    ):
        raise Unsupported(
            "in ONNX the padding is less than the window, and the output has all of it"
        )
    if any(a.dilation and a.input < a.span for a in axes):
        raise Unsupported("in ONNX a dilated window lies within the image")
    attributes = window_attributes(problem.shape)
    if not any(axis.dilation for axis in axes):
        del attributes["dilations"]  # ONNX Runtime's average of bytes does not know it.
    attributes |= {"count_include_pad": problem.algorithm == "avg_p"} if kind == "Average" else {}
    if all(a.kernel == a.input and not (a.padding or a.right_padding) for a in axes):
        kind, attributes = f"Global{kind}", {}
    source, result = problem.types
    if kind == "Max" and source == result in BYTES and not problem.attributes.post_ops:
        graph.output(graph.add("MaxPool", graph.stored("src"), **attributes))
    else:
        finish(graph, graph.add(f"{kind}Pool", graph.floats("src"), **attributes))


def _average(node: Node, axes: list[NodeAxis]) -> str:
    """What hangs over the padding never counts, and avg_p would count it."""
    if not node.attributes.get("count_include_pad"):
        return "avg_np"
    if not any(axis.overhang for axis in axes):
        return "avg_p"
    if any(axis.before or axis.after for axis in axes):
        raise Unsupported("its last window counts the padding, but not what ceil_mode adds to it")
    return "avg_np"


def _pooling(node: Node, data: Dims) -> tuple[str, str, bool]:
    """Its descriptor, its algorithm, and whether zeros of the padding enter a result."""
    if not 3 <= len(data) <= 5:
        raise Unsupported("pooling is implemented for 1D to 3D")
    axes = list(axes_of_window(node, data[2:], node.attributes.get("kernel_shape", data[2:])))
    algorithm = "max" if "Max" in node.op else _average(node, axes)
    adds_zeros = algorithm == "avg_p" and any(axis.before or axis.after for axis in axes)
    return f"mb{data[0]}ic{data[1]}{spelled_axes(axes)}", algorithm, adds_zeros


def _read(layer: Layer) -> Problem:
    descriptor, algorithm, adds_zeros = _pooling(layer.node, layer.dims())
    chain = take_requantization(layer, adds_zeros)
    return forward_problem(
        PoolProblem, descriptor, dt=":".join(layer.types), alg=algorithm, attr_post_ops=chain,
        tag="axb" if layer.attributes.get("channels_last") else "",
    )  # fmt: skip


READERS: dict[str, Reader] = dict.fromkeys(
    ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), _read
)
