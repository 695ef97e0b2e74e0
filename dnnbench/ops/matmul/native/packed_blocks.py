"""Weights of a few bits in the panels of matmul/blocks_api.h.

All block types share this form, which is as large as the file's. So a type is a few macros of
matmul/blocks.h, and not a kernel.
"""

import math
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, Tensors, spread
from dnnbench.core.dtypes import TYPES, c_type
from dnnbench.core.values import ceil_div
from dnnbench.ops.matmul.blocks import Blocks, decoded
from dnnbench.ops.matmul.spec import LARGEST_BLOCK, SMALLEST_BLOCK, MatmulProblem

_STEP_VALUES, _LOW_BITS = 4, 4
# Codes of 4 bits are unsigned, and those of 8 signed.
CODE_SHIFTS = {"s4": 8, "u8": -128}
_SCALE_TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}


def superblock_of(problem: MatmulProblem) -> int:
    return math.gcd(problem.weight_group, LARGEST_BLOCK)


def as_blocks(problem: MatmulProblem, inputs: Tensors) -> Blocks:
    """Plain integers too, with their scales and zero points."""
    dtype, weights = problem.types[1], inputs["wei"]
    if problem.has_blocks:
        return decoded(weights, dtype)
    *batch, terms, columns = weights.shape
    dims = (*batch, terms // superblock_of(problem), columns)

    def by_superblock(values: Array) -> Array:
        return np.broadcast_to(spread(values, dims), dims).swapaxes(-1, -2)

    scales = inputs.get("wei_scale", np.ones((1,) * len(dims), np.float16))
    scales = scales if scales.dtype.name in _SCALE_TYPES else scales.astype(np.float32)
    zeros = inputs.get("wei_zero_point", np.zeros((1,) * len(dims), int)).astype(int)
    shift, bits = CODE_SHIFTS.get(dtype, 0), TYPES[dtype].bits
    codes, zeros = (weights.view(np.uint8) + np.uint8(shift % 256)).swapaxes(-1, -2), zeros + shift
    bias = 8 if bits == _LOW_BITS and (zeros == 8).all() else 0
    rest = by_superblock(zeros) if (zeros != bias).any() else None
    return Blocks(codes, bits, by_superblock(scales), bias, suboffsets=rest)


def macros_of(blocks: Blocks) -> dict[str, Any]:
    """As blocks.h describes them."""
    terms, largest = blocks.codes.shape[-1], max(map(abs, blocks.table), default=blocks.bias)
    is_whole_byte = blocks.bits == 8 or largest > 64
    kinds = ("NO_OFFSETS", "ZERO_POINTS"), ("FLOAT_OFFSETS", "OFFSETS_WITH_BYTES")
    return {
        "bits": blocks.bits,
        "has_table": bool(blocks.table),
        "reach": 128 if is_whole_byte else largest,
        "group": SMALLEST_BLOCK
        if blocks.subscales is None
        else terms // blocks.subscales.shape[-1],
        "superblock": terms // blocks.scales.shape[-1],
        "scales": c_type(_SCALE_TYPES[blocks.scales.dtype.name]),
        "subscales": blocks.subscales is not None,
        "offsets": kinds[blocks.offsets is not None][blocks.suboffsets is not None],
    }


def _planes(codes: Array, bits: int) -> Array:
    """A word for each plane of each block."""
    steps = np.ascontiguousarray(codes).view(np.uint32).reshape(-1, SMALLEST_BLOCK // _STEP_VALUES)
    if bits == 8:
        return steps
    planes, high_bits = np.zeros((len(steps), bits), np.uint32), bits - _LOW_BITS
    planes[:, :_LOW_BITS] = steps[:, 0::2] & 0x0F0F0F0F | (steps[:, 1::2] & 0x0F0F0F0F) << 4
    for step in range(steps.shape[1] * bool(high_bits)):
        plane, bit = divmod(step * high_bits, 8)
        planes[:, _LOW_BITS + plane] |= (steps[:, step] >> _LOW_BITS & 0x03030303) << bit
    return planes


def packed(blocks: Blocks, width: int) -> Array:
    """By matrix, panel, superblock and byte. Columns past the last are zeros."""
    *_, columns, superblocks = blocks.scales.shape
    matrices, panels = blocks.scales.size // (columns * superblocks), ceil_div(columns, width)

    def interleaved(values: Array) -> Array:
        rows = values.reshape(matrices, columns, superblocks, -1).view(f"u{values.itemsize}")
        padded = np.pad(rows, ((0, 0), (0, panels * width - columns), (0, 0), (0, 0)))
        by_panel = np.moveaxis(padded.reshape(matrices, panels, width, superblocks, -1), 2, -1)
        flat = np.ascontiguousarray(by_panel).reshape(matrices, panels, superblocks, -1)
        return flat.view(np.uint8)

    floats = (each for each in (blocks.scales, blocks.offsets) if each is not None)
    bytes_ = (e.astype(np.int8) for e in (blocks.subscales, blocks.suboffsets) if e is not None)
    parts = _planes(blocks.codes, blocks.bits), *floats, *bytes_
    return np.concatenate([interleaved(each) for each in parts], -1)
