import numpy as np

from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.rope.spec import RopeProblem

_MODES = {"adjacent": 0, "half": 2}
# The scaling of frequencies and of values, and the parameters of YaRN, all turned off.
_PLAIN = 1.0, 0.0, 1.0, 0.0, 0.0


def operator(problem: RopeProblem, graph: Graph) -> Tensor:
    if problem.dtype == "bf16":
        raise Unsupported("ggml's rope takes f32 and f16")
    positions = graph.held("positions", problem.position + np.arange(problem.shape[2]), "s32")
    given = problem.turned, _MODES[problem.pairs], 0, float(problem.base), *_PLAIN
    result = graph.op("rope_ext", graph.in_lines("src", (0, 2, 1, 3)), positions, None, *given)
    return graph.as_result(result, "acbd")
