"""Integer products, through the operators that PyTorch's quantization and torchao lower to."""

from functools import partial
from typing import Any

import numpy as np
import torch

from dnnbench.backends.torch.operands import TYPES, Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import finished
from dnnbench.core.dtypes import BYTES
from dnnbench.core.errors import Unsupported
from dnnbench.core.postops import PostOp


def per_column(operands: Operands, columns: int) -> Tensor:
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


def pointwise(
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


def check_signed(operands: Operands) -> None:
    operands.refuse("wei_zero_point")
    if operands.dtype("wei") != "s8":
        raise Unsupported("PyTorch's integer products take weights in s8")
