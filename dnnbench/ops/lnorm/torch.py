from dnnbench.backends.torch.layers import (
    check_normalization,
    norm_backward,
    normalized,
    saved_statistics,
    scale_and_shift,
)
from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.ops.lnorm.spec import LnormProblem


def operator(problem: LnormProblem, operands: Operands) -> Operator:
    check_normalization(problem, operands)
    row = problem.shape[-1:]
    if not problem.is_forward:
        saved = (each[..., None] for each in saved_statistics(operands, problem.epsilon))
        parameters = scale_and_shift(operands, *row)
        return norm_backward("native_layer_norm_backward", operands, row, *saved, *parameters)
    if "M" in problem.flags:
        operands.refuse("shift")
    return normalized(problem, operands, "rms_norm" if "M" in problem.flags else "layer_norm", row)
