"""Batch, layer and group normalization."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import finished, function
from dnnbench.core.errors import Unsupported
from dnnbench.core.postops import PostOp
from dnnbench.primitives.bnorm.problem import BnormProblem
from dnnbench.primitives.memory_bound.normalization import NormProblem

_GRADIENTS = ("diff_src", "diff_scale", "diff_shift")
_NO_STATISTICS = "PyTorch's operator gives no variance; try --dir=FWD_I"


def _backward(name: str, operands: Operands, *arguments: Any) -> Operator:
    wanted = [each in operands.problem.tensors for each in _GRADIENTS]
    backward = partial(
        getattr(torch.ops.aten, name).default,
        operands["diff_dst"],
        operands["src"],
        *arguments,
        wanted,
    )
    return Operator(name, lambda: dict(zip(_GRADIENTS, backward(), strict=True)))


def _saved(operands: Operands, epsilon: float) -> tuple[Tensor, Tensor]:
    """What its forward pass keeps: the mean, and the reciprocal of the deviation."""
    return operands["mean"], (operands["variance"].double() + epsilon).rsqrt().float()


def _parameters(operands: Operands, channels: int) -> list[Tensor]:
    given = (operands.constant(name, "f32") for name in ("scale", "shift"))
    pairs = zip(given, (torch.ones, torch.zeros), strict=True)
    return [neutral(channels) if each is None else each for each, neutral in pairs]


def bnorm(problem: BnormProblem, operands: Operands) -> Operator:
    dtype, epsilon = operands.float_type("src"), problem.shape.epsilon
    scale, shift = _parameters(operands, problem.shape.dims[1])
    is_given, slope = "G" in problem.flags, problem.relu_slope
    if not problem.is_forward:
        if problem.has_mask:
            raise Unsupported("PyTorch has no batch normalization with a fused ReLU going backward")
        given = (operands["mean"], operands["variance"]) if is_given else (None, None)
        saved = _saved(operands, epsilon)
        return _backward(
            "native_batch_norm_backward", operands, scale, *given, *saved, not is_given, epsilon
        )
    if problem.is_training and not is_given:
        raise Unsupported(_NO_STATISTICS)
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


def _norm_backward(problem: NormProblem[Any], operands: Operands) -> Operator:
    if "M" in problem["flags"] or operands.float_type("src", "diff_dst", *_GRADIENTS) != "f32":
        raise Unsupported("going backward, normalizations are mapped for f32 with a mean")
    dims, (mean, gain) = problem.tensors["src"].dims, _saved(operands, problem.epsilon)
    scale, shift = _parameters(operands, dims[problem.channel_dim])
    if problem.driver == "lnorm":
        saved = mean[..., None], gain[..., None]
        return _backward("native_layer_norm_backward", operands, dims[-1:], *saved, scale, shift)
    if (
        operands["src"].stride() != operands["diff_dst"].stride()
        or not operands["src"].is_contiguous()
    ):
        raise Unsupported("going backward, PyTorch's group normalization is mapped for abx")
    sizes = dims[0], dims[1], math.prod(dims[2:]), problem.groups
    return _backward("native_group_norm_backward", operands, mean, gain, scale, *sizes)


def normalization(problem: NormProblem[Any], operands: Operands) -> Operator:
    if "G" in problem["flags"]:
        raise Unsupported("PyTorch's operator takes no statistics")
    if not problem.is_forward:
        return _norm_backward(problem, operands)
    if "variance" in problem.tensors:
        raise Unsupported(_NO_STATISTICS)
    dtype, src, epsilon = operands.float_type("src"), operands["src"], problem.epsilon
    scale, shift = (operands.constant(name, dtype) for name in ("scale", "shift"))
    arguments: tuple[Any, ...]
    if problem.driver == "gnorm":
        name, arguments = "group_norm", (problem.groups, scale, shift, epsilon)
    elif "M" in problem["flags"]:
        operands.refuse("shift")
        name, arguments = "rms_norm", (src.shape[-1:], scale, epsilon)
    else:
        name, arguments = "layer_norm", (src.shape[-1:], scale, shift, epsilon)
    operator = Operator(name, partial(getattr(functional, name), src, *arguments))
    return finished(operands, operator, dtype, operands.single("src_scale", 1))


OPERATORS: dict[str, Callable[[Any, Operands], Operator]] = {
    "bnorm": bnorm, "lnorm": normalization, "gnorm": normalization
}  # fmt: skip
