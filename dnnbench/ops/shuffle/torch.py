from functools import partial

import torch

from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.ops.shuffle.spec import ShuffleProblem


def operator(problem: ShuffleProblem, operands: Operands) -> Operator:
    """Its argument is the number of groups. Going backward, that and their size change places."""
    x, axis = operands[problem.ends[0]], problem.axis
    if axis == 1 and x.dim() > 2:
        return Operator("channel_shuffle", partial(torch.channel_shuffle, x, problem.matrix[0]))
    swapped = x.unflatten(axis, problem.matrix).transpose(axis, axis + 1)
    return Operator("transpose", partial(swapped.clone, memory_format=torch.contiguous_format))
