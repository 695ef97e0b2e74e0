from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.softmax.spec import SoftmaxProblem


def operator(problem: SoftmaxProblem, graph: Graph) -> Tensor:
    if problem.algorithm != "SOFTMAX" or problem.axis != len(problem.shape) - 1:
        raise Unsupported("ggml has a plain softmax, along the last axis")
    return graph.op("soft_max", graph.floats("src"))
