from functools import partial

import torch

from dnnbench.backends.torch.layers import on_src
from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.core.errors import Unsupported
from dnnbench.ops.reduction.spec import ReductionProblem

_REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}


def operator(problem: ReductionProblem, operands: Operands) -> Operator:
    name, axes = problem.algorithm, problem.reduced
    if name in _REDUCTIONS:
        return on_src(name, operands, partial(_REDUCTIONS[name], dim=axes, keepdim=True))
    if name == "mul" and len(axes) == 1:
        return on_src("prod", operands, partial(torch.prod, dim=axes[0], keepdim=True))
    if name != "norm_lp_sum" or problem.epsilon:
        raise Unsupported("PyTorch has norms without eps, and products along one dimension")
    norm = partial(torch.linalg.vector_norm, ord=problem.p, dim=axes, keepdim=True)
    return on_src("vector_norm", operands, norm)
