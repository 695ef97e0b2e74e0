from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.concat.spec import ConcatProblem


def operator(problem: ConcatProblem, graph: Graph) -> Tensor:
    """As models do, it joins two tensors at a time."""
    first, *others = (graph.input(spec.name) for spec in problem.sources if spec.elements)
    if not others:
        raise Unsupported("ggml joins at least two tensors")
    for each in others:
        first = graph.op("concat", first, each, len(problem.dst_dims) - 1 - problem.axis)
    return first
