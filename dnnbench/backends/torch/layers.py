"""What the layers without products share. Their gradients come from autograd, as in training."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import Step, finished
from dnnbench.core.errors import Unsupported
from dnnbench.spec.normalization import NormProblem

_GRADIENTS = ("diff_src", "diff_scale", "diff_shift")
NO_STATISTICS = "PyTorch's operator gives no variance; try --dir=FWD_I"


def by_autograd(name: str, operands: Operands, layer: Callable[..., Tensor], *of: str) -> Operator:
    """The forward pass runs beforehand, and is not timed."""
    tensors = operands.problem.tensors
    operands.float_type("diff_dst", *of, *(f"diff_{each}" for each in of))
    leaves = [operands[n] if n in tensors else operands.zeros(f"diff_{n}") for n in of]
    result = layer(*(leaf.requires_grad_() for leaf in leaves))
    backward = partial(torch.autograd.grad, result, leaves, operands["diff_dst"], retain_graph=True)
    names = [f"diff_{each}" for each in of]
    return Operator(f"{name}_backward", lambda: dict(zip(names, backward(), strict=True)), True)


def on_src(name: str, operands: Operands, layer: Step) -> Operator:
    if not operands.problem.is_forward:
        return by_autograd(name, operands, layer, "src")
    dtype = operands.float_type("src")
    operator = Operator(name, partial(layer, operands["src"]))
    return finished(operands, operator, dtype, operands.single("src_scale", 1))


def norm_backward(name: str, operands: Operands, *arguments: Any) -> Operator:
    wanted = [each in operands.problem.tensors for each in _GRADIENTS]
    backward = partial(
        getattr(torch.ops.aten, name).default,
        operands["diff_dst"],
        operands["src"],
        *arguments,
        wanted,
    )
    return Operator(name, lambda: dict(zip(_GRADIENTS, backward(), strict=True)))


def saved_statistics(operands: Operands, epsilon: float) -> tuple[Tensor, Tensor]:
    """What its forward pass keeps: the mean, and the reciprocal of the deviation."""
    return operands["mean"], (operands["variance"].double() + epsilon).rsqrt().float()


def scale_and_shift(operands: Operands, channels: int) -> list[Tensor]:
    given = (operands.constant(name, "f32") for name in ("scale", "shift"))
    pairs = zip(given, (torch.ones, torch.zeros), strict=True)
    return [neutral(channels) if each is None else each for each, neutral in pairs]


def normalized(problem: NormProblem, operands: Operands, name: str, *sizes: Any) -> Operator:
    """By the function of this name. Its arguments are src, `sizes`, the parameters and epsilon."""
    if "variance" in problem.tensors:
        raise Unsupported(NO_STATISTICS)
    dtype, names = operands.float_type("src"), ("scale", "shift")[: 2 - ("M" in problem.flags)]
    arguments = *sizes, *(operands.constant(each, dtype) for each in names), problem.epsilon
    operator = Operator(name, partial(getattr(functional, name), operands["src"], *arguments))
    return finished(operands, operator, dtype, operands.single("src_scale", 1))


def check_normalization(problem: NormProblem, operands: Operands) -> None:
    if "G" in problem.flags:
        raise Unsupported("PyTorch's operator takes no statistics")
    if not problem.is_forward and (
        "M" in problem.flags or operands.float_type("src", "diff_dst", *_GRADIENTS) != "f32"
    ):
        raise Unsupported("going backward, normalizations are mapped for f32 with a mean")
