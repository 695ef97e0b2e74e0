from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.ops.sum.spec import SumProblem


def operator(problem: SumProblem, graph: Graph) -> Tensor:
    terms = [graph.floats(spec.name) for spec in problem.sources]
    total, *others = (
        x if factor == 1 and len(terms) > 1 else graph.op("scale", x, float(factor))
        for x, factor in zip(terms, problem.factors, strict=True)
    )
    for each in others:
        total = graph.op("add", total, each)
    return total
