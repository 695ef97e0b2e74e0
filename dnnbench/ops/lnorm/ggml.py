from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.backends.ggml.post_ops import scaled_and_shifted
from dnnbench.ops.lnorm.spec import LnormProblem


def operator(problem: LnormProblem, graph: Graph) -> Tensor:
    name = "rms_norm" if "M" in problem.flags else "norm"
    normalized = graph.op(name, graph.floats("src"), problem.epsilon)
    return scaled_and_shifted(graph, normalized, problem.shape[-1:])
