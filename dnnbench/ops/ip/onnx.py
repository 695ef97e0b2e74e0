from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.errors import Unsupported
from dnnbench.ops.ip.spec import IpProblem
from dnnbench.ops.matmul.onnx import write_product


def write(problem: IpProblem, graph: Builder) -> None:
    if "wei" in problem.activations:
        raise Unsupported("an inner product is mapped to ONNX with --wtag=any; matmul takes others")
    write_product(graph, graph.inputs["wei"].reshape(problem.shape.oc, -1).T)
