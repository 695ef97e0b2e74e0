from functools import partial

import torch

from dnnbench.backends.torch.layers import by_autograd
from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.core.errors import Unsupported
from dnnbench.ops.prelu.spec import PreluProblem


def operator(problem: PreluProblem, operands: Operands) -> Operator:
    slopes = problem.shape[1]
    if any(size > 1 for dim, size in enumerate(slopes) if dim != 1):
        raise Unsupported("PyTorch's slopes are one, or one for each channel")

    def layer(x: Tensor, weights: Tensor) -> Tensor:
        return torch.prelu(x, weights.view(-1))

    if not problem.is_forward:
        return by_autograd("prelu", operands, layer, "src", "wei")
    weights = operands.constant("wei", operands.float_type("src")).ravel()
    return Operator("prelu", partial(torch.prelu, operands["src"], weights))
