from torch.nn import functional

from dnnbench.backends.torch.layers import on_src
from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.lrn.spec import LrnProblem


def operator(problem: LrnProblem, operands: Operands) -> Operator:
    if problem.algorithm != "ACROSS" or problem.dtype != "f32":
        raise Unsupported(
            "PyTorch's LRN runs across channels, and would round each step to its type"
        )
    # Its even windows have one value more.
    shape, size = problem.shape, 2 * problem.reach + 1

    def layer(x: Tensor) -> Tensor:
        image = x if x.dim() > 2 else x.unsqueeze(-1)
        y = functional.local_response_norm(image, size, problem.gain * size, shape.beta, shape.k)
        return y.view_as(x)

    return on_src("local_response_norm", operands, layer)
