from functools import partial
from itertools import accumulate

import torch
from torch.nn import functional

from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.backends.torch.post_ops import finished
from dnnbench.core.errors import Unsupported
from dnnbench.ops.matmul.grouped.spec import GroupedProblem


def operator(problem: GroupedProblem, operands: Operands) -> Operator:
    if any(problem.cuts[name] == "groups" for name in problem.tensors.keys() - {"wei"}):
        raise Unsupported("PyTorch's grouped product takes nothing for each group but its weights")
    operands.refuse("src_scale", "wei_scale")
    dtype, weights = operands.float_type("src", "wei"), operands["wei"]
    # A model holds each expert as a Linear layer does.
    weights = weights.mT.contiguous().mT if problem.has_constant_weights else weights
    ends = torch.tensor(list(accumulate(problem.grouped.sizes)), dtype=torch.int32)
    call = partial(functional.grouped_mm, operands["src"], weights, offs=ends)
    return finished(operands, Operator("grouped_mm", call), dtype)
