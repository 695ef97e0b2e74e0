import torch

from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import finished
from dnnbench.core.errors import Unsupported
from dnnbench.ops.sum.spec import SumProblem


def operator(problem: SumProblem, operands: Operands) -> Operator:
    names = [spec.name for spec in problem.sources]
    dtype = operands.float_type(*names)
    if dtype != "f32" and tuple(problem.factors) != (1, 1):
        raise Unsupported(f"PyTorch would round each scale and partial sum to {dtype}")
    (scale, first), *others = zip(problem.factors, (operands[name] for name in names), strict=True)

    def call() -> Tensor:
        total = first * scale if scale != 1 or not others else first
        for factor, each in others:
            total = torch.add(total, each, alpha=factor, out=None if total is first else total)
        return total

    return finished(operands, Operator("add", call), dtype)
