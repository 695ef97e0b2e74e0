import numpy as np

from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.matmul.grouped.spec import GroupedProblem


def operator(problem: GroupedProblem, graph: Graph) -> Tensor:
    if any(problem.cuts[name] == "groups" for name in problem.tensors.keys() - {"wei"}):
        raise Unsupported("ggml's grouped product takes nothing for each group but its weights")
    if problem.types[0] != "f32" or not problem.has_constant_weights:
        raise Unsupported("ggml's grouped product takes src in f32, and constant weights")
    (rows, terms), sizes, weights = problem.shape[0], problem.grouped.sizes, graph.inputs["wei"]
    experts = graph.held("experts", np.arange(len(sizes)).repeat(sizes)[:, None], "s32")
    by_output = weights if problem.has_blocks else weights.swapaxes(-1, -2)
    return graph.product(by_output, terms, graph.input("src", (rows, 1, terms)), experts)
