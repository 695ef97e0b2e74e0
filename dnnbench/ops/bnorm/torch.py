from functools import partial

import torch

from dnnbench.backends.torch.layers import (
    NO_STATISTICS,
    norm_backward,
    saved_statistics,
    scale_and_shift,
)
from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import function
from dnnbench.core.errors import Unsupported
from dnnbench.core.postops import PostOp
from dnnbench.ops.bnorm.spec import BnormProblem


def operator(problem: BnormProblem, operands: Operands) -> Operator:
    dtype, epsilon = operands.float_type("src"), problem.shape.epsilon
    scale, shift = scale_and_shift(operands, problem.shape.dims[1])
    is_given, slope = "G" in problem.flags, problem.relu_slope
    if not problem.is_forward:
        if problem.has_mask:
            raise Unsupported("PyTorch has no batch normalization with a fused ReLU going backward")
        given = (operands["mean"], operands["variance"]) if is_given else (None, None)
        saved = saved_statistics(operands, epsilon)
        return norm_backward(
            "native_batch_norm_backward", operands, scale, *given, *saved, not is_given, epsilon
        )
    if problem.is_training and not is_given:
        raise Unsupported(NO_STATISTICS)
    if dtype != "f32" and ("A" in problem.flags or slope):
        raise Unsupported(f"PyTorch would round to {dtype} before the addition or the slope")
    statistics = (operands.constant(name, "f32") for name in ("mean", "variance"))
    normalize = partial(
        torch.native_batch_norm,
        operands["src"],
        scale,
        shift,
        *statistics,
        not is_given,
        0,
        epsilon,
    )
    addend = operands["src_add"] if "A" in problem.flags else None
    activate = function(PostOp("relu", slope)) if slope else torch.relu_

    def call() -> Tensor:
        x = normalize()[0]
        x = x if addend is None else x.add_(addend)
        return x if slope is None else activate(x)

    return Operator(
        "batch_norm" + "+add" * (addend is not None) + "+relu" * (slope is not None), call
    )
