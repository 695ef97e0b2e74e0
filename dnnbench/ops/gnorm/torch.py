import math

from dnnbench.backends.torch.layers import (
    check_normalization,
    norm_backward,
    normalized,
    saved_statistics,
    scale_and_shift,
)
from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.core.errors import Unsupported
from dnnbench.ops.gnorm.spec import GnormProblem


def operator(problem: GnormProblem, operands: Operands) -> Operator:
    check_normalization(problem, operands)
    if problem.is_forward:
        return normalized(problem, operands, "group_norm", problem.groups)
    src, (mb, channels, *spatial) = operands["src"], problem.shape.dims
    if src.stride() != operands["diff_dst"].stride() or not src.is_contiguous():
        raise Unsupported("going backward, PyTorch's group normalization is mapped for abx")
    given = *saved_statistics(operands, problem.epsilon), scale_and_shift(operands, channels)[0]
    sizes = mb, channels, math.prod(spatial), problem.groups
    return norm_backward("native_group_norm_backward", operands, *given, *sizes)
