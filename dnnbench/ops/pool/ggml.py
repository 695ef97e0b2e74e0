from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.pool.spec import PoolProblem


def operator(problem: PoolProblem, graph: Graph) -> Tensor:
    axes = problem.shape.axes
    if len(axes) != 2 or any(
        a.dilation or not 0 <= a.padding - a.right_padding < a.stride for a in axes
    ):
        raise Unsupported("ggml pools two dimensions without dilation, and pads both sides alike")
    if problem.algorithm == "avg_np" and any(axis.padding for axis in axes):
        raise Unsupported("ggml's average counts the padding")
    (height, width), kind = axes, int(problem.algorithm != "max")
    window = width.kernel, height.kernel, width.stride, height.stride
    return graph.op(
        "pool_2d", graph.floats("src"), kind, *window, float(width.padding), float(height.padding)
    )
