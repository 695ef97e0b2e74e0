"""What a convolution must give, with the bounds of its rounding errors."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import Array, Tensors, widened
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import ROUNDOFF, Interval
from dnnbench.core.pieces import Piece, pieces
from dnnbench.ops.conv import winograd_bounds
from dnnbench.ops.conv.fill import fill
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.ops.conv.sums import data_sums, weight_sums, weights_by_tap
from dnnbench.reference.bounds import (
    LARGEST_EXACT_SUM,
    are_powers_of_two,
    are_small_integers,
    bias_gradient,
    largest,
    product_radius,
)
from dnnbench.reference.postops import apply_chain, quantized
from dnnbench.spec.window import ConvShape

__all__ = ["fill", "reference"]


def reference(problem: ConvProblem, inputs: Tensors) -> dict[str, Expected]:
    if problem.result == "diff_wei":
        return _backward_weights(problem, inputs)
    spec = problem.tensors[problem.result]
    if spec.elements == 0:
        return {spec.name: Expected.exactly(np.zeros(spec.dims, np.float32))}
    return {spec.name: joined(lambda: _parts(problem, inputs), spec.dims)}


def _margin(problem: ConvProblem) -> int:
    return winograd_bounds.margin(problem) if problem.algorithm == "wino" else 0


def _parts(problem: ConvProblem, inputs: Tensors) -> Iterator[tuple[Piece, Expected]]:
    fusion, shape = problem.fusion, problem.shape
    first = DataPass(fusion.first if fusion else problem, inputs)
    if fusion:
        renamed = {own: inputs[name] for own, name in fusion.names.items() if name in inputs}
        second = DataPass(fusion.second, renamed)
    data, elements = (
        inputs[problem.factors[0]],
        sum(map(math.prod, (shape.src_dims, shape.dst_dims))),
    )
    for piece in pieces(problem.tensors[problem.result].dims, elements):
        between = second.cropped(piece)[1] if fusion else piece
        part = first.expected(data[first.cropped(between)[1]], between)
        if fusion:
            value = part.value.astype(float)
            doubt = np.maximum(part.high - value, value - part.low)
            doubt[~np.isfinite(value) & (np.isnan(value) | (part.low == part.high))] = 0
            if part.free is not None:
                doubt[part.free] = np.inf
            part = second.expected(part.value, piece, doubt if doubt.any() else None)
        yield piece, part


class DataPass:
    """Forward or backward data, for a piece of the result at a time."""

    def __init__(self, problem: ConvProblem, inputs: Tensors) -> None:
        self.problem, self.inputs = problem, inputs
        self.weights = weights_by_tap(problem.shape, inputs["wei"], float)
        if "wei_zero_point" in inputs:
            self.weights -= inputs["wei_zero_point"].astype(float)
        self.has_whole_weights = are_small_integers(inputs["wei"])
        self.largest_weight = largest(self.weights)

    def _per_channel(self, name: str, default: float) -> Array | float:
        if name not in self.inputs:
            return default
        return self.inputs[name].astype(float).reshape(-1, *[1] * len(self.problem.shape.axes))

    def cropped(self, piece: Piece) -> tuple[ConvShape, Piece]:
        return self.problem.shape.cropped(piece, self.problem.is_forward, _margin(self.problem))

    def _magnitudes(self, shape: ConvShape, data: Array) -> Array:
        return data_sums(shape, np.abs(data), np.abs(self.weights), self.problem.is_forward)

    def expected(self, data: Array, piece: Piece, doubt: Array | None = None) -> Expected:
        """`data` is what the piece reads, and `doubt` how far the kernel's own may be from it."""
        problem, (shape, _) = self.problem, self.cropped(piece)
        dtype = problem.tensors[problem.result].dtype
        wide = data.astype(float) - self._per_channel("src_zero_point", 0.0)
        centred = wide - problem.padding if problem.padding else wide
        sums = data_sums(shape, centred, self.weights, problem.is_forward)
        if problem.padding:
            everywhere = problem.padding * self.weights.sum(axis=(0, 3))
            sums += everywhere.reshape(-1, *[1] * len(problem.shape.axes))
        bias = self._per_channel("bias", 0.0)
        is_scaled = not problem.is_float or bool(problem.attributes.scales)
        if problem.is_float:
            x = self._float_result(shape, wide, sums, np.asarray(0.0 if is_scaled else bias))
        else:
            # Sums of s16 products can overflow, and wrap around as the instructions do.
            whole = sums.astype(np.int64).astype(np.int32)
            if dtype == "s32" and len(problem.tensors) == 3 and not problem.attributes.post_ops:
                return Expected.exactly(whole)
            x = Interval.point(whole.astype(float))
        if doubt is not None:
            x = x.widened(self._magnitudes(shape, doubt) * 2)
            x = x.freed(self._magnitudes(shape, np.isinf(doubt).astype(float)) > 0)
        inverse = 1 / np.asarray(self._per_channel("dst_scale", 1.0))
        if is_scaled:
            # A kernel may fold this scale into the earlier steps, which then round.
            x = replace(x, strict=are_powers_of_two(inverse))
            scale = self._per_channel("src_scale", 1.0) * self._per_channel("wei_scale", 1.0)
            x = x.affine(scale, bias)
        x = apply_chain(problem.attributes.post_ops, x, self.inputs, piece)
        if "dst_scale" in self.inputs or "dst_zero_point" in self.inputs:
            x = quantized(x, inverse, self._per_channel("dst_zero_point", 0.0), self.inputs)
        return x.stored_as("s8" if dtype == "bin" else dtype)

    def _float_result(self, shape: ConvShape, data: Array, sums: Array, bias: Array) -> Interval:
        problem, x = self.problem, Interval.point(sums + bias)
        if (
            problem.algorithm != "wino"
            and self.has_whole_weights
            and are_small_integers(data, bias)
            and self._largest_sum(shape, data) < LARGEST_EXACT_SUM
        ):
            return x
        magnitude = self._magnitudes(shape, data) + np.abs(bias)
        radius = product_radius(problem, x.value, magnitude, problem.terms + 1, self.largest_weight)
        if problem.algorithm != "wino":
            return x.widened(radius)
        scale = winograd_bounds.data_scale(problem, shape, data, self.weights)
        own = winograd_bounds.radius(problem, scale) + 2 * ROUNDOFF * np.abs(bias)
        return x.widened(np.maximum(own, radius)).freed(~np.isfinite(own))

    def _largest_sum(self, shape: ConvShape, data: Array) -> float:
        roughly = self.problem.terms * largest(data) * self.largest_weight
        return roughly if roughly < LARGEST_EXACT_SUM else largest(self._magnitudes(shape, data))


def _backward_weights(problem: ConvProblem, inputs: Tensors) -> dict[str, Expected]:
    shape, (src, diff_dst) = problem.shape, (inputs[name] for name in problem.factors)
    sums, magnitudes = np.zeros(shape.wei_dims), np.zeros(shape.wei_dims)
    terms = np.zeros((2, *[1] * sums.ndim))
    is_winograd = problem.algorithm == "wino"
    for piece in pieces(shape.dst_dims, (src.size + diff_dst.size) // 4):
        part, read = shape.cropped(piece, True, _margin(problem))
        values, gradients = src[read].astype(float), diff_dst[piece].astype(float)
        sums += weight_sums(part, values, gradients)
        magnitudes += weight_sums(
            part, np.abs(values, out=values), np.abs(gradients, out=gradients)
        )
        if is_winograd:
            terms = terms + winograd_bounds.weights_terms(problem, part, values, gradients)
    x = Interval.point(sums)
    is_exact = are_small_integers(src, diff_dst) and largest(magnitudes) < LARGEST_EXACT_SUM
    if is_winograd or not is_exact:
        factor = largest(widened(inputs["diff_dst"]))
        radius = product_radius(problem, sums, magnitudes, problem.terms + 1, factor)
        if is_winograd:
            scale = winograd_bounds.scale_of(*terms)
            radius = np.maximum(radius, winograd_bounds.radius(problem, scale))
            x = x.freed(~np.isfinite(radius))
        x = x.widened(radius)
    return {"diff_wei": x.stored_as(problem.types[1]), **bias_gradient(problem, inputs)}
