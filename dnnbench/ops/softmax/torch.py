from functools import partial

import torch

from dnnbench.backends.torch.layers import on_src
from dnnbench.backends.torch.operands import TYPES, Operands, Operator
from dnnbench.core.errors import Unsupported
from dnnbench.ops.softmax.spec import SoftmaxProblem


def operator(problem: SoftmaxProblem, operands: Operands) -> Operator:
    if problem.algorithm == "SOFTMAX_INF_AS_ZERO":
        raise Unsupported("PyTorch's softmax gives NaN for a masked row")
    name = "log_softmax" if problem.is_log else "softmax"
    if problem.is_forward:
        return on_src(name, operands, partial(getattr(torch, name), dim=problem.axis))
    dtype = TYPES[operands.float_type("dst", "diff_dst", "diff_src")]
    backward = getattr(torch, f"_{name}_backward_data")
    arguments = operands["diff_dst"], operands["dst"], problem.axis, dtype
    return Operator(f"{name}_backward", partial(backward, *arguments))
