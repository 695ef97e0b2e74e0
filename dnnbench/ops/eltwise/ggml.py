import math

from dnnbench.backends.ggml.graph import HIGHEST_RANK, Graph, Tensor
from dnnbench.backends.ggml.post_ops import function
from dnnbench.ops.eltwise.spec import EltwiseProblem


def operator(problem: EltwiseProblem, graph: Graph) -> Tensor:
    dims, kept = problem.shape, HIGHEST_RANK - 1
    merged = (math.prod(dims[:-kept]), *dims[-kept:])
    return function(graph, problem.function, graph.floats("src", merged))
