from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.ip.spec import IpProblem
from dnnbench.ops.matmul.ggml import refuse_types


def operator(problem: IpProblem, graph: Graph) -> Tensor:
    refuse_types(problem.types, problem.attributes.fpmath)
    if not problem.has_constant_weights:
        raise Unsupported("ggml is mapped for constant weights; leave --wtag out")
    shape, terms = problem.shape, problem.terms
    rows = graph.inputs["wei"].reshape(shape.oc, terms)
    result = graph.product(rows, terms, graph.input("src", (shape.mb, terms)))
    return graph.op("add", result, graph.constant("bias")) if "bias" in graph.inputs else result
