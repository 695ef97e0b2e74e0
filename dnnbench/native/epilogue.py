"""Turns scales, zero points and a post-op chain into the data that the C epilogue reads."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, Tensors, pixel_offsets
from dnnbench.core.dtypes import BYTES, INTEGER_RANGES, c_type, item_bytes
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.postops import Chain, PostOp, operand_names
from dnnbench.core.tensor import TensorSpec
from dnnbench.native.program import Fields, Place, Program
from dnnbench.native.reorders import readable
from dnnbench.spec.layer import ProductProblem

# A tail's vectors read this far past the last channel.
_CHANNEL_SLACK = 128
_SAFE_TO_ROUND, _LARGEST_BYTE_PRODUCT = 2**30, 255 * 255


def per_channel(program: Program, name: str, values: Array, dtype: Any = np.float32) -> int:
    """Rows of one value per channel."""
    padded = np.zeros(values.size + _CHANNEL_SLACK, dtype)
    padded[: values.size] = values.ravel()
    return program.constant(name, padded)


def gives_f32(problem: ProductProblem) -> bool:
    """Whether integer sums go to f32, for which the microkernel has a build of its own."""
    return problem.sum_type == "s32" and problem.tensors[problem.result].dtype == "f32"


def _largest_sum(problem: ProductProblem) -> float:
    """Of an integer problem's. Zero points may be anything."""
    is_bounded = problem.factor_type in ("int8", "binary") and not problem.attributes.zero_points
    return min(problem.terms * _LARGEST_BYTE_PRODUCT if is_bounded else math.inf, 2**31)


@dataclass(frozen=True)
class Affine:
    """value * scale + shift, with one of each per channel."""

    scale: Array
    shift: Array

    @property
    def is_identity(self) -> bool:
        return bool((self.scale == 1).all() and not self.shift.any())


@dataclass(frozen=True)
class Finishing:
    """All that happens to a sum: `before`, the chain, then `after`. Float sums have neither,
    unless they are scaled. `can_give_bf16` says that the kernel's short epilogue can, and
    `can_give_f32` that it can from integer sums."""

    problem: ProductProblem
    chain: Chain
    operands: Mapping[str, TensorSpec]
    before: Affine | None = None
    after: Affine | None = None
    can_give_bf16: bool = False
    can_give_f32: bool = False

    @staticmethod
    def of(problem: ProductProblem, inputs: Tensors) -> "Finishing":
        chain, specs = problem.attributes.post_ops, problem.tensors
        if problem.sum_type == "f32" and not problem.attributes.scales:
            return Finishing(problem, chain, specs)

        def given(name: str, default: float) -> Array:
            values = inputs.get(name, np.array(default)).astype(float)
            return np.broadcast_to(values, specs[problem.result].dims[1])

        before = Affine(given("src_scale", 1) * given("wei_scale", 1), given("bias", 0))
        after = Affine(1 / given("dst_scale", 1), given("dst_zero_point", 0))
        return Finishing(problem, chain, specs, before, after)


def _pixel_tensor(place: Place, pixels: Array | int) -> Fields:
    layout, item = place.layout, item_bytes(place.dtype)
    return {
        "data": place.buffer,
        "pixels": pixels,
        "channel_block": layout.channel_block,
        "block_stride": layout.strides[1] * item,
        "type": c_type(place.dtype),
    }


def _channel_tensor(program: Program, name: str, values: Array) -> Fields:
    layout = Layout.from_tag((1, len(values)), "axb")
    return _pixel_tensor(Place(per_channel(program, name, values), layout, "f32"), 0)


def _operand(program: Program, spec: TensorSpec, dims: Dims, order: Array) -> Fields:
    place = readable(program, spec, "axb")
    pixels: Array | int = 0
    if spec.elements > spec.dims[1]:
        pixels = pixel_offsets(place.layout, dims)[order] * item_bytes(spec.dtype)
    return {**_pixel_tensor(place, pixels), **({"channel_block": 0} if spec.dims[1] == 1 else {})}


def _sum_and_clamp(chain: Chain) -> tuple[PostOp, dict[str, Any]] | None:
    """If the chain is at most a sum and then only clamps: the sum, and the fields that say so."""
    sums = bool(chain) and chain[0].name == "sum"
    low, high = -np.inf, np.inf
    for op in chain[sums:]:
        if op.kind not in ("clip", "relu") or (op.kind == "relu" and op.alpha):
            return None
        bounds = (op.alpha, op.beta) if op.kind == "clip" else (0, np.inf)
        low, high = np.clip([low, high], *bounds).tolist()
    fields = {"sums": sums, "clamps": (low, high) != (-np.inf, np.inf), "low": low, "high": high}
    return chain[0] if sums else PostOp("sum"), fields


def keeps_zero(chain: Chain) -> bool:
    """Whether it is known to give zero for a sum and an old value of zero."""
    if not (form := _sum_and_clamp(chain)):
        return False
    summed, fields = form
    return fields["low"] <= 0 <= fields["high"] and not summed.beta and math.isfinite(summed.alpha)


def folded_floats(chain: Chain, dtype: str, can_give_bf16: bool = False) -> Fields | None:
    """The short epilogue of float sums, where the chain has that form."""
    if not (form := _sum_and_clamp(chain)):
        return None
    summed, fields = form
    gives_bf16 = dtype == "bf16" and can_give_bf16 and summed.dtype in ("", dtype)
    if summed.beta or not (gives_bf16 or dtype == "f32"):
        return None
    return {**fields, "sum_scale": summed.alpha, "gives_bf16": gives_bf16}


def _folded(program: Program, finishing: Finishing, dtype: str) -> Fields | None:
    before, chain, after = finishing.before, finishing.chain, finishing.after
    if before is None or after is None:
        return folded_floats(chain, dtype, finishing.can_give_bf16)
    if not (form := _sum_and_clamp(chain)) or finishing.problem.sum_type != "s32":
        return None
    if finishing.can_give_f32 and after.is_identity and (short := folded_floats(chain, dtype)):
        rows = {"scale": before.scale, "shift": before.shift}
        return {**short, **{n: per_channel(program, f"the {n}s", row) for n, row in rows.items()}}
    if dtype not in BYTES:
        return None
    if np.ptp(after.shift) or np.ptp(after.scale) or not np.isfinite(after.scale[0]):
        return None
    (summed, fields), scale, shift = form, after.scale[0], after.shift[0]
    clamp = np.array([fields["low"], fields["high"]])
    low, high = np.sort(np.rint(np.clip(clamp * scale + shift, *INTEGER_RANGES[dtype])))
    largest = _largest_sum(finishing.problem) * np.abs(before.scale) + np.abs(before.shift)
    largest = largest.max() + abs(summed.alpha) * (256 + abs(summed.beta))
    flip = 128 if (summed.dtype or dtype) == "s8" else 0
    return fields | {
        "scale": per_channel(program, "the folded scales", before.scale * scale),
        "shift": per_channel(program, "the folded shifts", before.shift * scale + shift),
        "sum_scale": summed.alpha * scale,
        "lowest_byte": int(low),
        "highest_byte": int(high),
        "may_overflow": not largest * abs(scale) + abs(shift) < _SAFE_TO_ROUND,
        "old_flip": flip,
        "old_zero": int(np.clip(flip + summed.beta, *INTEGER_RANGES["s32"])),
    }


def build_epilogue(
    program: Program,
    finishing: Finishing,
    dst: Place,
    order: Array,
    panels_table: Callable[[bool], Array],
    pixels: Array | None = None,
) -> Fields:
    """The fields `epilogue` and `panels`. `order` lists the output's pixels as the kernel numbers
    them, and `panels_table` is told whether there is a short epilogue."""
    if pixels is None:
        pixels = pixel_offsets(dst.layout)[order] * item_bytes(dst.dtype)
    short = _folded(program, finishing, dst.dtype) or {}
    panels = panels_table(bool(short))
    epilogue: dict[str, Any] = {"dst": _pixel_tensor(dst, pixels), "folded": short}
    if panels["is_short"].all():
        return {"panels": panels, "epilogue": epilogue}
    if not short:
        program.notes.append(
            "The results take a second pass: only scales, sum and a clamp stay in registers, "
            "into f32, into bf16 where the ISA has it, or from integers into 8 bits."
        )

    def scale_shift(affine: Affine | None) -> list[Fields]:
        if affine is None or affine.is_identity:
            return []
        scales = _channel_tensor(program, "the scales", affine.scale)
        shifts = _channel_tensor(program, "the shifts", affine.shift)
        return [{"kind": "OP_SCALE_SHIFT", "operand": scales, "second": shifts}]

    ops = scale_shift(finishing.before)
    for index, op in enumerate(finishing.chain):
        fields = {"kind": f"OP_{op.kind.upper()}", "alpha": op.alpha, "beta": op.beta}
        if op.name == "sum":
            fields["operand"] = _pixel_tensor(replace(dst, dtype=op.dtype or dst.dtype), pixels)
        for field, name in zip(("operand", "second"), operand_names(index), strict=True):
            if spec := finishing.operands.get(name):
                fields[field] = _operand(program, spec, dst.layout.dims, order)
        ops.append(fields)
    ops += scale_shift(finishing.after)
    epilogue |= {
        "sum_type": c_type(finishing.problem.sum_type),
        "ops": ops,
        "op_count": len(ops),
        "finish": program.function(program.unit("ukernel/epilogue.c"), "epilogue_finish"),
    }
    return {"panels": panels, "epilogue": epilogue}
