from functools import partial

import torch

from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.core.errors import Unsupported
from dnnbench.ops.concat.spec import ConcatProblem


def operator(problem: ConcatProblem, operands: Operands) -> Operator:
    if problem.attributes.scales or problem.src_type != problem.result_type:
        raise Unsupported("PyTorch's cat neither scales nor converts")
    inputs = [operands[spec.name] for spec in problem.sources if spec.elements]
    return Operator("cat", partial(torch.cat, inputs, problem.axis))
