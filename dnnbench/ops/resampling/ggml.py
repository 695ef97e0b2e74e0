from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.resampling.spec import ResamplingProblem


def operator(problem: ResamplingProblem, graph: Graph) -> Tensor:
    is_linear = problem.algorithm == "linear"
    if len(problem.sizes) != 2 or not (is_linear or all(o % i == 0 for i, o in problem.sizes)):
        raise Unsupported("ggml resamples two dimensions, and to the nearest only by whole factors")
    return graph.op("interpolate", graph.floats("src"), *reversed(problem.shape[1]), int(is_linear))
