from functools import partial

import torch

from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.backends.torch.post_ops import BINARY, finished
from dnnbench.ops.binary.spec import BinaryProblem


def operator(problem: BinaryProblem, operands: Operands) -> Operator:
    dtype, name = operands.float_type("src0", "src1"), problem.algorithm
    operands.refuse("src_scale", "src1_scale")
    x, y = operands["src0"], operands["src1"]
    if name == "select":
        condition = operands["src2"]
        return finished(
            operands, Operator("where", lambda: torch.where(condition != 0, x, y)), dtype
        )
    call = partial(BINARY[name], x, y)
    is_arithmetic = name in ("add", "sub", "mul", "div", "min", "max")
    return finished(
        operands, Operator(name, call if is_arithmetic else lambda: call().to(x.dtype)), dtype
    )
