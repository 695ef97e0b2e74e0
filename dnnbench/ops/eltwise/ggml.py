import math

from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.backends.ggml.post_ops import function
from dnnbench.ops.eltwise.spec import EltwiseProblem


def operator(problem: EltwiseProblem, graph: Graph) -> Tensor:
    rows = (math.prod(problem.shape[:-1]), problem.shape[-1])
    return function(graph, problem.function, graph.floats("src", rows))
