"""Integer products, through the operators that PyTorch's quantization and torchao lower to."""

from functools import partial
from typing import Any

import numpy as np
import torch

from dnnbench.backends.torch.operands import TYPES, Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import finished
from dnnbench.core.arrays import Array
from dnnbench.core.dtypes import BYTES
from dnnbench.core.errors import Unsupported
from dnnbench.core.postops import PostOp

_GROUP_SIZES, _COLUMNS_OF_A_TILE, _MIDDLE_NIBBLE = (32, 64, 128, 256), 16, 8

_ROWS_AT_ONCE = 16


def _per_column(operands: Operands, columns: int) -> Tensor:
    scales = operands.inputs.get("wei_scale", np.ones(1))
    if scales.size not in (1, columns) or scales.size != scales.shape[-1]:
        raise Unsupported("PyTorch's operator takes one scale for each output")
    return torch.tensor(scales.astype(np.float32)).ravel().expand(columns).contiguous()


def _fused(op: PostOp) -> tuple[str, list[float], str] | None:
    if op.kind == "clip":
        return "hardtanh", [op.alpha, op.beta], ""
    if op.kind.startswith("gelu"):
        return "gelu", [], "tanh" if op.kind == "gelu_tanh" else "none"
    return ("relu", [], "") if op == PostOp("relu") else None


def _pointwise(
    name: str, operands: Operands, src: Tensor, packed: Tensor, scales: Tensor, *window: Any
) -> Operator:
    """One activation is fused. After any other chain, the product is taken in f32."""
    chain, dtype = operands.problem.attributes.post_ops, operands.dtype("dst")
    fused = ("none", [], "") if not chain else _fused(chain[0]) if len(chain) == 1 else None
    is_whole = fused and dtype in BYTES and not (window and fused[0] == "gelu")
    result: tuple[Any, ...] = (1.0, 0, torch.float32, "none", [], "")
    if fused and is_whole:
        scale, zero_point = operands.single("dst_scale", 1), operands.single("dst_zero_point", 0)
        result = (scale, int(zero_point), TYPES[dtype], *fused)
    bias = operands.constant("bias", "f32")
    call = partial(
        getattr(torch.ops.onednn, name).default, src, operands.single("src_scale", 1),
        int(operands.single("src_zero_point", 0)), packed, scales,
        torch.zeros(len(scales), dtype=torch.int64), None if bias is None else bias.ravel(),
        *window, *result,
    )  # fmt: skip
    return Operator(name, call) if is_whole else finished(operands, Operator(name, call), "f32")


def _check_signed(operands: Operands) -> None:
    operands.refuse("wei_zero_point")
    if operands.dtype("wei") != "s8":
        raise Unsupported("PyTorch's integer products take weights in s8")


def conv(operands: Operands, weights: Tensor, window: tuple[Any, ...]) -> Operator:
    _check_signed(operands)
    src, scales = operands["src"], _per_column(operands, len(weights))
    quantization = operands.single("src_scale", 1), int(operands.single("src_zero_point", 0))
    packed = torch.ops.onednn.qconv_prepack(
        weights.contiguous(), scales, *quantization, *window, src.shape
    )
    return _pointwise("qconv_pointwise", operands, src, packed, scales, *window)


def linear(operands: Operands, src: Tensor, weights: Tensor) -> Operator:
    _check_signed(operands)
    packed = torch.ops.onednn.qlinear_prepack(weights, src.shape)
    return _pointwise(
        "qlinear_pointwise", operands, src, packed, _per_column(operands, len(weights))
    )


def _nibble_product(operands: Operands, weights: Array) -> tuple[Any, ...]:
    """It computes (nibble - 8) * scale + offset."""
    rows, columns = weights.shape
    scales = operands.inputs.get("wei_scale", np.ones((1, 1))).astype(np.float32)
    zero_points = operands.inputs.get("wei_zero_point", np.zeros((1, 1))).astype(np.float32)
    groups = max(each.shape[-2] for each in (scales, zero_points))
    size = next((n for n in _GROUP_SIZES[::-1] if rows // groups % n == 0), 0)
    if not size or columns % _COLUMNS_OF_A_TILE or operands.dtype("src") != "f32":
        raise Unsupported("4-bit weights are mapped under f32, in groups of 32 by 16 columns")
    shift = _MIDDLE_NIBBLE * (operands.dtype("wei") == "s4")
    scales, zero_points = (
        np.broadcast_to(
            each.reshape(each.shape[-2:]).repeat(rows // size // each.shape[-2], 0),
            (rows // size, columns),
        )
        for each in (scales, zero_points)
    )
    parameters = np.stack([scales, (_MIDDLE_NIBBLE - shift - zero_points) * scales], -1)
    nibbles = torch.tensor(weights.T.astype(np.int32) + shift).contiguous()
    packed = torch._convert_weight_to_int4pack_for_cpu(nibbles, 1)
    return packed, size, torch.tensor(parameters)


def under_floats(operands: Operands, src: Tensor) -> Operator:
    """Weights of 8 or 4 bits under float activations."""
    dtype, weights = operands.float_type("src"), operands.inputs["wei"]
    rows, columns = weights.shape[-2:]
    weights = weights.reshape(rows, columns)
    operands.refuse("src_scale")
    if not src.is_contiguous():
        raise Unsupported("under integer weights, PyTorch takes src in the order abx")
    if operands.dtype("wei") in ("s4", "u4"):
        name, packed = "_weight_int4pack_mm_for_cpu", _nibble_product(operands, weights)
    else:
        _check_signed(operands)
        if rows % _ROWS_AT_ONCE:
            # It does not look, and reads past the ends.
            raise Unsupported(
                f"under 8-bit weights, PyTorch needs K in multiples of {_ROWS_AT_ONCE}"
            )
        _per_column(operands, columns)
        scales = operands.constant("wei_scale", dtype)
        scales = torch.ones(1, dtype=TYPES[dtype]) if scales is None else scales.ravel()
        name = "_weight_int8pack_mm"
        packed = torch.tensor(weights.T).contiguous(), scales.expand(columns).contiguous()
    product = partial(getattr(torch, name), src.view(-1, rows), *packed)
    dims, bias = operands.problem.tensors["dst"].dims, operands.constant("bias", dtype)
    if bias is not None and dtype != "f32":
        raise Unsupported(f"PyTorch would round to {dtype} before it adds the bias")

    def call() -> Tensor:
        result = product().view(dims)
        return result if bias is None else result.add_(bias)

    return finished(
        operands, Operator(name, product if len(dims) == 2 and bias is None else call), dtype
    )
