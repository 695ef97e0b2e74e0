"""Matrix multiplication in PyTorch."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from dnnbench.backends.torch.operands import TYPES, Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import finished
from dnnbench.backends.torch.quantized import check_signed, per_column, pointwise
from dnnbench.core.arrays import Array
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.ops.matmul.grouped import torch as grouped
from dnnbench.ops.matmul.grouped.spec import GroupedProblem
from dnnbench.ops.matmul.spec import MatmulProblem

_GROUP_SIZES, _COLUMNS_OF_A_TILE, _MIDDLE_NIBBLE = (32, 64, 128, 256), 16, 8
_ROWS_AT_ONCE = 16


def _of_integers(operands: Operands, src: Tensor, weights: Tensor) -> Operator:
    check_signed(operands)
    packed = torch.ops.onednn.qlinear_prepack(weights, src.shape)
    return pointwise("qlinear_pointwise", operands, src, packed, per_column(operands, len(weights)))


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


def _under_floats(operands: Operands, src: Tensor) -> Operator:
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
        check_signed(operands)
        if rows % _ROWS_AT_ONCE:
            # It does not look, and reads past the ends.
            raise Unsupported(
                f"under 8-bit weights, PyTorch needs K in multiples of {_ROWS_AT_ONCE}"
            )
        per_column(operands, columns)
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


def linear(operands: Operands, src: Tensor, weights: Callable[[], Tensor]) -> Operator:
    """`weights` gives them with a row for each output, as a Linear layer has them."""
    if operands.problem.factor_type == "int8":
        return _of_integers(operands, src, weights())
    if operands.dtype("wei") not in FLOATS:
        return _under_floats(operands, src)
    operands.refuse("src_scale", "wei_scale")
    dtype = operands.float_type("src", "wei")
    bias = operands.constant("bias", dtype)
    call = partial(functional.linear, src, weights(), None if bias is None else bias.ravel())
    return finished(operands, Operator("linear", call), dtype)


def operator(problem: MatmulProblem, operands: Operands) -> Operator:
    if problem.has_blocks or problem.rounds_activations:
        raise Unsupported("PyTorch is mapped without block weights and --src-quant")
    if isinstance(problem, GroupedProblem):
        return grouped.operator(problem, operands)
    *batch, _, columns = problem.shape[1]
    bias = problem.tensors.get("bias")
    by_column = not bias or bias.elements == bias.dims[-1] == columns
    if problem.has_constant_weights and math.prod(batch) == 1 and by_column:
        return linear(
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
