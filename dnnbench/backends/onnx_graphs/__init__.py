"""A problem as an ONNX model, for the runtimes that read those."""

from dnnbench.backends.onnx_graphs import memory_bound, products
from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.errors import Unsupported

_OPERATORS = {**products.OPERATORS, **memory_bound.OPERATORS}


def build(graph: Builder) -> Builder:
    problem = graph.problem
    if problem.driver not in _OPERATORS:
        raise Unsupported(f"ONNX has no operator for {problem.driver}")
    if not problem.is_forward:
        raise Unsupported("ONNX has no backward passes")
    if any(spec.role == "output" and spec.name != "dst" for spec in problem.tensors.values()):
        raise Unsupported("the operator gives no statistics; try --dir=FWD_I")
    _OPERATORS[problem.driver](problem, graph)
    return graph
