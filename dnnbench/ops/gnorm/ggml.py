import math

from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.backends.ggml.post_ops import scaled_and_shifted
from dnnbench.ops.gnorm.spec import GnormProblem


def operator(problem: GnormProblem, graph: Graph) -> Tensor:
    mb, channels, *spatial = problem.shape.dims
    x = graph.floats("src", (mb, channels, 1, math.prod(spatial)))
    normalized = graph.op("group_norm", x, problem.groups, problem.epsilon)
    return scaled_and_shifted(graph, normalized, (channels, 1, 1))
