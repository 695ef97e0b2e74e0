from functools import partial

import torch

from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.backends.torch.post_ops import finished
from dnnbench.core.dtypes import FLOATS
from dnnbench.ops.reorder.spec import ReorderProblem


def operator(problem: ReorderProblem, operands: Operands) -> Operator:
    src, is_exact = operands["src"], problem.types[1] in (problem.types[0], *FLOATS)
    if is_exact and len(problem.tensors) == 2 and not problem.attributes.post_ops:
        return Operator("copy_", partial(operands.zeros("dst").copy_, src))
    zero_point = operands.single("src_zero_point", 0)
    to_floats = Operator("to", lambda: src.to(torch.float32, copy=True).sub_(zero_point))
    plain = Operator("to", partial(src.to, torch.float32, copy=bool(problem.attributes.post_ops)))
    return finished(
        operands, to_floats if zero_point else plain, "f32", operands.single("src_scale", 1)
    )
