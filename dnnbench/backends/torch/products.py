"""Convolution, deconvolution, matmul and inner product."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from dnnbench.backends.torch import quantized
from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import finished
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.ip.problem import IpProblem
from dnnbench.primitives.matmul.problem import MatmulProblem

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_GRADIENTS = ("diff_src", "diff_wei", "diff_bias")


def _window(problem: ConvProblem) -> tuple[list[int], list[int], list[int], list[int]]:
    """Strides, padding, dilations, and the further outputs of a deconvolution."""
    is_transposed = problem.driver == "deconv"
    axes = (problem.shape.mirrored if is_transposed else problem.shape).axes
    further = [axis.padding - axis.right_padding for axis in axes]
    if any(not 0 <= n < axis.stride for n, axis in zip(further, axes, strict=True)):
        raise Unsupported("PyTorch pads both sides of an image alike")
    return (
        [axis.stride for axis in axes], [axis.padding for axis in axes],
        [axis.dilation + 1 for axis in axes], [n * is_transposed for n in further],
    )  # fmt: skip


def _filters(problem: ConvProblem, weights: Tensor, data: Tensor) -> Tensor:
    """In PyTorch's order, and laid out like the data."""
    shape = problem.shape
    weights = weights.reshape(shape.groups, shape.group_oc, shape.group_ic, *shape.kernel)
    weights = (weights.transpose(1, 2) if problem.driver == "deconv" else weights).flatten(0, 1)
    layout = _CHANNELS_LAST.get(data.ndim) if data.stride(1) == 1 else None
    return weights.contiguous(memory_format=layout or torch.contiguous_format)


def _conv_backward(problem: ConvProblem, operands: Operands) -> Operator:
    shape, (strides, padding, dilations, further) = problem.shape, _window(problem)
    operands.float_type("src", "wei", "diff_dst", *_GRADIENTS)
    gradient, is_transposed = operands["diff_dst"], problem.driver == "deconv"
    src, weights = (
        operands[name] if name in problem.tensors else operands.zeros(f"diff_{name}")
        for name in ("src", "wei")
    )
    backward = partial(
        torch.ops.aten.convolution_backward.default, gradient, src,
        _filters(problem, weights, gradient), [shape.oc], strides, padding, dilations,
        is_transposed, further, shape.groups, [name in problem.tensors for name in _GRADIENTS],
    )  # fmt: skip

    def call() -> dict[str, Tensor]:
        found = dict(zip(_GRADIENTS, backward(), strict=True))
        if is_transposed and "diff_wei" in problem.tensors:
            found["diff_wei"] = found["diff_wei"].unflatten(0, (shape.groups, -1)).transpose(1, 2)
        return found

    return Operator("convolution_backward", call)


def conv(problem: ConvProblem, operands: Operands) -> Operator:
    if problem.fusion:
        raise Unsupported("the dw post-op is not mapped to PyTorch")
    if not problem.is_forward:
        return _conv_backward(problem, operands)
    (strides, padding, dilations, further), groups = _window(problem), problem.shape.groups
    src, is_transposed = operands["src"], problem.driver == "deconv"
    weights = _filters(problem, operands["wei"], src)
    if problem.factor_type == "int8" and not is_transposed:
        return quantized.conv(operands, weights, (strides, padding, dilations, groups))
    dtype = operands.float_type("src", "wei")
    arguments = src, weights, operands.constant("bias", dtype), strides, padding, dilations
    more = is_transposed, further, groups
    kernel = torch._C._select_conv_backend(*arguments, *more).name.lower()
    operator = Operator(f"convolution:{kernel}", partial(torch.convolution, *arguments, *more))
    return finished(operands, operator, dtype)


def _linear(operands: Operands, src: Tensor, weights: Callable[[], Tensor]) -> Operator:
    """`weights` gives them with a row for each output, as a Linear layer has them."""
    if operands.problem.factor_type == "int8":
        return quantized.linear(operands, src, weights())
    if operands.dtype("wei") not in FLOATS:
        return quantized.under_floats(operands, src)
    operands.refuse("src_scale", "wei_scale")
    dtype = operands.float_type("src", "wei")
    bias = operands.constant("bias", dtype)
    call = partial(functional.linear, src, weights(), None if bias is None else bias.ravel())
    return finished(operands, Operator("linear", call), dtype)


def matmul(problem: MatmulProblem, operands: Operands) -> Operator:
    *batch, _, columns = problem.dims[1]
    bias = problem.tensors.get("bias")
    by_column = not bias or bias.elements == bias.dims[-1] == columns
    if problem.has_constant_weights and math.prod(batch) == 1 and by_column:
        return _linear(
            operands, operands["src"], lambda: operands["wei"].reshape(-1, columns).T.contiguous()
        )
    dtype, factors = operands.float_type("src", "wei"), (operands["src"], operands["wei"])
    scale = operands.single("src_scale", 1) * operands.single("wei_scale", 1)
    if not bias:
        return finished(operands, Operator("matmul", partial(torch.matmul, *factors)), dtype, scale)
    if dtype != "f32" or scale != 1:
        raise Unsupported("PyTorch adds such a bias apart, which is mapped for f32 without scales")
    addend = operands.constant("bias", dtype)
    return finished(
        operands, Operator("matmul+add", lambda: torch.matmul(*factors).add_(addend)), dtype
    )


def ip(problem: IpProblem, operands: Operands) -> Operator:
    def matrix(name: str) -> Tensor:
        """A copy would not follow later changes."""
        try:
            return operands[name].view(problem.tensors[name].dims[0], -1)
        except RuntimeError:
            raise Unsupported(f"{name}: PyTorch flattens only images in the order abx") from None

    if problem.is_forward:
        if "wei" in problem.activations and operands.dtype("wei") not in FLOATS:
            raise Unsupported("PyTorch packs integer weights, so they need --wtag=any")
        return _linear(operands, matrix("src"), partial(matrix, "wei"))
    operands.float_type("src", "wei", "diff_dst", *_GRADIENTS)
    gradient = operands["diff_dst"]
    if problem.result == "diff_src":
        return Operator("mm", partial(torch.mm, gradient, matrix("wei")))
    product = partial(torch.mm, gradient.T, matrix("src"))
    if "diff_bias" not in problem.tensors:
        return Operator("mm", product)
    return Operator("mm+sum", lambda: {"diff_wei": product(), "diff_bias": gradient.sum(0)})


OPERATORS: dict[str, Callable[[Any, Operands], Operator]] = {
    "conv": conv, "deconv": conv, "matmul": matmul, "ip": ip
}  # fmt: skip
