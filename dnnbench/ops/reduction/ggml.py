import math

from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.reduction.spec import ReductionProblem


def operator(problem: ReductionProblem, graph: Graph) -> Tensor:
    source, result = problem.shape
    first = min(problem.reduced)
    if problem.algorithm not in ("sum", "mean") or math.prod(result[first:]) > 1:
        raise Unsupported("ggml sums or averages the last dimensions")
    rows = graph.floats("src", (math.prod(source[:first]), math.prod(source[first:])))
    reduced = graph.op("sum_rows" if problem.algorithm == "sum" else "mean", rows)
    if problem.attributes.post_ops:
        raise Unsupported("post-ops of a reduction are not mapped to ggml")
    return reduced
