from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.sdpa.positions import as_bias
from dnnbench.ops.sdpa.spec import SdpaProblem

# Its result has the heads of a token side by side.
_TOKENS_FIRST = "acbd"


def _mask(problem: SdpaProblem, graph: Graph) -> Tensor | None:
    if "mask" not in problem.tensors:
        return None if problem.sees_all else graph.held("mask", as_bias(problem), "f16")
    spec = problem.tensors["mask"]
    if spec.dtype != "f16" or spec.dims[2] < problem.sizes.queries or not problem.sees_all:
        raise Unsupported("ggml takes one mask, in f16, with a row for each query")
    return graph.input("mask")


def operator(problem: SdpaProblem, graph: Graph) -> Tensor:
    q, k, v, _ = problem.types
    if q != "f32" or k != v:
        raise Unsupported("ggml takes q in f32, and k and v in one type")
    if k != "f32" and problem.attributes.fpmath not in (k, "any"):
        raise Unsupported(f"ggml may round q to {k}; allow that with --attr-fpmath={k}")
    inputs = graph.in_lines("q"), graph.in_lines("k", (0, 1, 3, 2)), graph.in_lines("v")
    numbers = problem.scale, 0.0, float(problem.softcap)
    result = graph.op("flash_attn_ext", *inputs, _mask(problem, graph), *numbers)
    return graph.as_result(result, _TOKENS_FIRST)


def explain_failure(problem: SdpaProblem) -> str | None:
    cause = "for a few queries it sums values in f16, which --attr-acc-mode=relaxed allows"
    return cause if problem.types[2] == "f16" else None
