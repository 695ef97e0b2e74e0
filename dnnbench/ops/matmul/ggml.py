from string import ascii_lowercase

from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.ops.matmul.grouped import ggml as grouped
from dnnbench.ops.matmul.grouped.spec import GroupedProblem
from dnnbench.ops.matmul.spec import MatmulProblem


def operator(problem: MatmulProblem, graph: Graph) -> Tensor:
    (*batch, _, _), (*weights_batch, terms, columns) = problem.shape
    refuse_types(problem.types, problem.attributes.fpmath)
    if problem.has_blocks and not problem.rounds_activations:
        raise Unsupported("ggml always rounds src to 8 bits under block weights")
    if isinstance(problem, GroupedProblem):
        return grouped.operator(problem, graph)
    if any(own > size for own, size in zip(weights_batch, batch, strict=True)):
        raise Unsupported("ggml broadcasts only the weights over a batch")
    src, weights = graph.input("src"), graph.inputs["wei"]
    if problem.has_constant_weights:
        result = graph.product(
            weights if problem.has_blocks else weights.swapaxes(-1, -2), terms, src
        )
    else:
        letters = ascii_lowercase[: weights.ndim]
        rows = graph.input("wei", (*weights_batch, columns, terms), letters[:-2] + letters[:-3:-1])
        result = graph.op("mul_mat", rows, src)
    return graph.op("add", result, graph.constant("bias")) if "bias" in graph.inputs else result


def refuse_types(types: tuple[str, str, str], fpmath: str) -> None:
    src, wei, _ = types
    if src not in ("f32", wei):
        raise Unsupported("ggml takes src in f32, or in the type of the weights")
    if src != wei and wei in FLOATS and fpmath not in (wei, "any"):
        raise Unsupported(f"ggml rounds src to {wei}; allow that with --attr-fpmath={wei}")
