from functools import partial

import torch

from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.ops.ip.spec import IpProblem
from dnnbench.ops.matmul.torch import linear


def operator(problem: IpProblem, operands: Operands) -> Operator:
    def matrix(name: str) -> Tensor:
        """A copy would not follow later changes."""
        try:
            return operands[name].view(problem.tensors[name].dims[0], -1)
        except RuntimeError:
            raise Unsupported(f"{name}: PyTorch flattens only images in the order abx") from None

    if problem.is_forward:
        if "wei" in problem.activations and operands.dtype("wei") not in FLOATS:
            raise Unsupported("PyTorch packs integer weights, so they need --wtag=any")
        return linear(operands, matrix("src"), partial(matrix, "wei"))
    operands.float_type("src", "wei", "diff_dst", problem.result, "diff_bias")
    gradient = operands["diff_dst"]
    if problem.result == "diff_src":
        return Operator("mm", partial(torch.mm, gradient, matrix("wei")))
    product = partial(torch.mm, gradient.T, matrix("src"))
    if "diff_bias" not in problem.tensors:
        return Operator("mm", product)
    return Operator("mm+sum", lambda: {"diff_wei": product(), "diff_bias": gradient.sum(0)})
