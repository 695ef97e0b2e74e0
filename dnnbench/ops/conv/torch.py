"""Convolution and deconvolution in PyTorch."""

from functools import partial
from typing import Any

import torch

from dnnbench.backends.torch.operands import Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import finished
from dnnbench.backends.torch.quantized import check_signed, per_column, pointwise
from dnnbench.core.errors import Unsupported
from dnnbench.ops.conv.spec import ConvProblem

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


def _of_integers(operands: Operands, weights: Tensor, window: tuple[Any, ...]) -> Operator:
    check_signed(operands)
    src, scales = operands["src"], per_column(operands, len(weights))
    quantization = operands.single("src_scale", 1), int(operands.single("src_zero_point", 0))
    packed = torch.ops.onednn.qconv_prepack(
        weights.contiguous(), scales, *quantization, *window, src.shape
    )
    return pointwise("qconv_pointwise", operands, src, packed, scales, *window)


def operator(problem: ConvProblem, operands: Operands) -> Operator:
    if problem.fusion:
        raise Unsupported("the dw post-op is not mapped to PyTorch")
    if not problem.is_forward:
        return _conv_backward(problem, operands)
    (strides, padding, dilations, further), groups = _window(problem), problem.shape.groups
    src, is_transposed = operands["src"], problem.driver == "deconv"
    weights = _filters(problem, operands["wei"], src)
    if problem.factor_type == "int8" and not is_transposed:
        return _of_integers(operands, weights, (strides, padding, dilations, groups))
    dtype = operands.float_type("src", "wei")
    arguments = src, weights, operands.constant("bias", dtype), strides, padding, dilations
    more = is_transposed, further, groups
    kernel = torch._C._select_conv_backend(*arguments, *more).name.lower()
    operator = Operator(f"convolution:{kernel}", partial(torch.convolution, *arguments, *more))
    return finished(operands, operator, dtype)
