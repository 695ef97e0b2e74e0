"""A problem as an ONNX model, for the runtimes that read those. Each driver's onnx.py writes it."""

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.errors import Unsupported
from dnnbench.spec import part_of


def build(graph: Builder) -> Builder:
    problem = graph.problem
    if not (mapping := part_of(problem.driver, "onnx")):
        raise Unsupported(f"ONNX has no operator for {problem.driver}")
    if not problem.is_forward:
        raise Unsupported("ONNX has no backward passes")
    if any(not spec.is_read and spec.name[:3] != "dst" for spec in problem.tensors.values()):
        raise Unsupported("the operator gives no statistics; try --dir=FWD_I")
    mapping.write(problem, graph)
    return graph
