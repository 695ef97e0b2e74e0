"""Elementwise functions and post-ops, each as a call of its own."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

from dnnbench.backends.torch.operands import TYPES, Operands, Operator, Tensor
from dnnbench.core.dtypes import FLOATS, INTEGER_RANGES
from dnnbench.core.errors import Unsupported
from dnnbench.core.postops import PostOp, operand_names

Step = Callable[[Tensor], Tensor]
_WITHOUT_PARAMETERS = {
    "abs": torch.abs, "exp": torch.exp, "log": torch.log, "logistic": torch.sigmoid,
    "mish": functional.mish, "round": torch.round, "sqrt": torch.sqrt, "square": torch.square,
    "tanh": torch.tanh, "gelu_erf": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}  # fmt: skip
BINARY = {
    "add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div, "min": torch.minimum,
    "max": torch.maximum, "eq": torch.eq, "ne": torch.ne, "lt": torch.lt, "le": torch.le,
    "gt": torch.gt, "ge": torch.ge,
}  # fmt: skip
# Rounding before these gives the same as rounding after them.
_COMMUTE_WITH_ROUNDING = (PostOp("relu"), PostOp("abs"))


def _linear(slope: float, shift: float) -> Step:
    if slope == 1:
        return partial(torch.add, other=shift)
    return partial(torch.mul, other=slope) if not shift else lambda x: (x * slope).add_(shift)


def single_function(op: PostOp) -> Step | None:
    """If one operator computes it."""
    kind, alpha, beta = op.kind, op.alpha, op.beta
    if kind == "relu":
        return partial(functional.leaky_relu, negative_slope=alpha) if alpha else torch.relu
    if kind == "hardswish" and math.isclose(alpha, 1 / 6, rel_tol=3e-6) and beta == 0.5:
        return partial(functional.hardswish)
    steps: dict[str, Step | None] = {
        "clip": partial(torch.clamp, min=alpha, max=beta),
        "elu": partial(functional.elu, alpha=alpha),
        "soft_relu": partial(functional.softplus, beta=alpha),
        "swish": functional.silu if alpha == 1 else None,
        "pow": partial(torch.pow, exponent=beta) if alpha == 1 else None,
        "linear": _linear(alpha, beta) if alpha == 1 or not beta else None,
    }
    return _WITHOUT_PARAMETERS.get(kind) or steps.get(kind)


def function(op: PostOp) -> Step:
    alpha, beta, line = op.alpha, op.beta, _linear(op.alpha, op.beta)
    composed: dict[str, Step] = {
        "hardsigmoid": lambda x: line(x).clamp(0, 1),
        "hardswish": lambda x: x * line(x).clamp(0, 1),
        "swish": lambda x: x * torch.sigmoid(alpha * x),
        "pow": lambda x: alpha * x**beta,
        "linear": line,
    }
    return single_function(op) or composed[op.kind]


def _post_op(operands: Operands, index: int, op: PostOp, dtype: str) -> Step:
    first, second = (operands.constant(name, "f32") for name in operand_names(index))
    if op.name == "sum" and not op.beta and operands.dtype("dst") == dtype and not op.dtype:
        return partial(torch.Tensor.add_, other=operands["dst"], alpha=op.alpha)
    if op.name in BINARY:
        return lambda x: BINARY[op.name](x, first).to(x.dtype)
    if op.name == "prelu":
        return lambda x: torch.where(x > 0, x, x * first)
    if op.name == "scale_shift":
        return lambda x: torch.addcmul(second, x, first)
    if op.name == "select":
        condition = second != 0
        return lambda x: torch.where(condition, x, first)
    if op.name in ("sum", "dw", "binarize"):
        raise Unsupported(f"the post-op {op} is not mapped to PyTorch")
    # A model's activations work in place on a result that nothing else reads.
    return torch.relu_ if op == PostOp("relu") else function(op)


def _storing(operands: Operands, dtype: str) -> list[Step]:
    wanted = operands.dtype("dst")
    scale, zero_point = operands.single("dst_scale", 1), operands.single("dst_zero_point", 0)
    steps = [_linear(1 / scale, zero_point)] * (scale != 1 or zero_point != 0)
    if wanted == "s32":
        raise Unsupported("PyTorch has no saturating conversion to s32")
    if wanted not in FLOATS:
        steps.append(lambda x: x.round().clamp_(*INTEGER_RANGES[wanted]))
    return steps + [partial(torch.Tensor.to, dtype=TYPES[wanted])] * (wanted != dtype)


def finished(operands: Operands, operator: Operator, dtype: str, scale: float = 1) -> Operator:
    """With all that follows an operator whose result has this type. `scale` multiplies that."""
    chain = operands.problem.attributes.post_ops
    steps = [_post_op(operands, index, op, dtype) for index, op in enumerate(chain)]
    others = [_linear(scale, 0)] * (scale != 1), _storing(operands, dtype)
    if dtype != "f32" and (any(others) or any(op not in _COMMUTE_WITH_ROUNDING for op in chain)):
        raise Unsupported(f"PyTorch would round to {dtype} before the post-ops, scales or dst")
    steps = [*others[0], *steps, *others[1]]

    def call() -> Tensor:
        x = operator.call()
        for step in steps:
            x = step(x)
        return x

    name = "+".join([operator.name, *(op.kind for op in chain)])
    return Operator(name, call if steps else operator.call)
