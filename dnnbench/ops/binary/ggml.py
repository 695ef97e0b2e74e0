from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.backends.ggml.post_ops import ARITHMETIC
from dnnbench.core.errors import Unsupported
from dnnbench.ops.binary.spec import BinaryProblem


def operator(problem: BinaryProblem, graph: Graph) -> Tensor:
    if problem.algorithm not in ARITHMETIC or problem.shape[0] != problem.tensors["dst"].dims:
        raise Unsupported("ggml adds, subtracts, multiplies and divides, and broadcasts only src1")
    return graph.op(problem.algorithm, graph.floats("src0"), graph.floats("src1"))
