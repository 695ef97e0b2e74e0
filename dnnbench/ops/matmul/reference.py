"""Inputs for a matrix multiplication, and what it must give."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from dnnbench.core.arrays import Array, Tensors, slices, spread
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import SMALLEST_NORMAL_F32, Interval
from dnnbench.core.layout import Dims
from dnnbench.core.pieces import Piece, broadcast_piece
from dnnbench.ops.matmul import rounding
from dnnbench.ops.matmul.blocks import decoded
from dnnbench.ops.matmul.fill import BlockFiller, Filler
from dnnbench.ops.matmul.spec import SMALLEST_BLOCK, MatmulProblem
from dnnbench.reference import bounds
from dnnbench.reference.postops import apply_chain, quantized

# A factor's two scales, their product, the bias, and the scaling of a partial sum may each round.
_FURTHER_ROUNDINGS = 5
_RESULTS_AT_ONCE, _FACTORS_AT_ONCE, _FEWEST_COLUMNS = 1 << 18, 1 << 22, 64
_ALL = slice(None)


def reference(problem: MatmulProblem, inputs: Tensors) -> dict[str, Expected]:
    dims = problem.dst_dims
    if problem.is_empty:
        # With K = 0, benchdnn leaves dst as it is, and libraries differ.
        zeros = np.zeros(dims, np.float32)
        return {"dst": replace(Expected.exactly(zeros), free=np.ones(dims, bool))}
    is_rounded = problem.has_blocks or problem.rounds_activations
    product = (_RoundedProduct if is_rounded else _Product)(problem, inputs)

    def parts() -> Iterator[tuple[Piece, Expected]]:
        return ((piece, product.expected(piece)) for piece in _pieces(dims, problem.terms))

    return {"dst": joined(parts, dims)}


def _pieces(dims: Dims, terms: int) -> Iterator[Piece]:
    """Of dst. Those that follow each other mostly share their weights."""
    *batch, rows, columns = dims
    width = min(columns, max(_FEWEST_COLUMNS, _FACTORS_AT_ONCE // terms))
    height = max(1, min(rows, _RESULTS_AT_ONCE // width, _FACTORS_AT_ONCE // terms))
    room = min(_RESULTS_AT_ONCE // (height * width), _FACTORS_AT_ONCE // (terms * (height + width)))
    cuts = [slices(columns, width), slices(rows, height)]
    for size in reversed(batch):
        cuts.insert(0, slices(size, max(1, room)))
        room //= size
    return ((*outer, down, across) for *outer, across, down in itertools.product(*cuts))


class _Factor:
    """A piece of src or wei in float64, less its zero points; with `scaled` times its scales."""

    def __init__(self, name: str, inputs: Tensors, piece: Piece, scaled: bool) -> None:
        whole, self.piece = inputs[name], piece
        self.values, self._offsets = whole[piece].astype(float), None
        self.scales = np.ones(1)
        if f"{name}_zero_point" in inputs:
            self._offsets = spread(inputs[f"{name}_zero_point"], whole.shape, piece)
            self.values -= self._offsets
        self.is_whole = scaled and bounds.are_small_integers(self.values)
        self.largest_unscaled = bounds.largest(self.values)
        if scaled and f"{name}_scale" in inputs:
            self.scales = inputs[f"{name}_scale"].astype(float)
            self.values *= spread(self.scales, whole.shape, piece)
        self._dims = whole.shape

    @cached_property
    def sizes(self) -> Array:
        """A kernel may multiply the zero points apart, so they count as terms of their own."""
        sizes = np.abs(self.values)
        if self._offsets is not None:
            scales = spread(self.scales, self._dims, self.piece) if self.scales.ndim > 1 else 1
            sizes += 2 * np.abs(self._offsets.astype(float) * scales)
        return np.asarray(sizes)

    @cached_property
    def quantum(self) -> float:
        """A power of two of which all values are small multiples, or else 0."""
        is_exact = self.is_whole and bounds.are_powers_of_two(self.scales)
        return float(self.scales.min()) if is_exact else 0

    @property
    def largest_scale(self) -> float:
        return max(1, bounds.largest(self.scales))


class _Product:
    def __init__(self, problem: MatmulProblem, inputs: Tensors) -> None:
        self._problem, self._inputs, self._is_float = problem, inputs, problem.sum_type == "f32"
        self._factors: dict[str, _Factor] = {}

    def _piece_of(self, name: str, piece: Piece) -> Piece:
        own = (*piece[:-1], _ALL) if name == "src" else (*piece[:-2], _ALL, piece[-1])
        return broadcast_piece(own, self._problem.shape[name == "wei"])

    def _factor(self, name: str, piece: Piece) -> _Factor:
        """The last one is kept, since most pieces of dst share their weights."""
        own = self._piece_of(name, piece)
        if name not in self._factors or self._factors[name].piece != own:
            self._factors[name] = _Factor(name, self._inputs, own, self._is_float)
        return self._factors[name]

    def _of_results(self, name: str, piece: Piece, default: float) -> Array | float:
        """A bias, or a parameter that does not vary with K."""
        if name not in self._inputs:
            return default
        return spread(self._inputs[name].astype(float), self._problem.dst_dims, piece)

    def expected(self, piece: Piece) -> Expected:
        problem, bias = self._problem, self._of_results("bias", piece, 0.0)
        src, wei = self._factor("src", piece), self._factor("wei", piece)
        sums = src.values @ wei.values
        if self._is_float:
            x = Interval.point(sums + bias)
            x = x.widened(self._radius(src, wei, np.asarray(bias), x.value))
        else:
            whole = sums.astype(np.int64).astype(np.int32)
            others = {
                name
                for name in problem.tensors
                if not name.endswith(("src_zero_point", "wei_zero_point"))
            }
            if problem.types[2] == "s32" and len(others) == 3 and not problem.attributes.post_ops:
                return Expected.exactly(whole)
            scale = math.prod(self._of_results(f"{n}_scale", piece, 1.0) for n in problem.factors)
            x = Interval.point(whole.astype(float), self._is_strict(piece)).affine(scale, bias)
        return self._finished(x, piece)

    def _is_strict(self, piece: Piece) -> bool:
        """A kernel may fold the scale of dst into the earlier steps, which then round."""
        return bounds.are_powers_of_two(self._of_results("dst_scale", piece, 1.0))

    def _finished(self, x: Interval, piece: Piece) -> Expected:
        problem, x = self._problem, replace(x, strict=self._is_strict(piece))
        inverse = 1 / np.asarray(self._of_results("dst_scale", piece, 1.0))
        x = apply_chain(problem.attributes.post_ops, x, self._inputs, piece)
        if "dst_scale" in self._inputs or "dst_zero_point" in self._inputs:
            x = quantized(x, inverse, self._of_results("dst_zero_point", piece, 0.0), self._inputs)
        return x.stored_as(problem.types[2])

    def _radius(self, src: _Factor, wei: _Factor, bias: Array, value: Array) -> Array:
        problem, quantum = self._problem, min(1, src.quantum * wei.quantum)
        limit = bounds.LARGEST_EXACT_SUM * quantum * bounds.are_small_integers(bias)
        roughly = limit and problem.terms * bounds.largest(src.sizes) * bounds.largest(wei.sizes)
        if roughly + bounds.largest(bias) < limit:
            return np.zeros(1)
        magnitude = src.sizes @ wei.sizes + np.abs(bias)
        if bounds.largest(magnitude) < limit:
            return np.zeros(1)
        is_scaled = bool(problem.attributes.scales)
        terms = problem.terms + (_FURTHER_ROUNDINGS if is_scaled else 1)
        radius = bounds.product_radius(problem, value, magnitude, terms, wei.largest_unscaled)
        # What underflows before it is scaled is lost.
        lost = terms * SMALLEST_NORMAL_F32 * (1 + wei.largest_unscaled) * is_scaled
        return radius + lost * src.largest_scale * wei.largest_scale


class _RoundedProduct(_Product):
    _weights: tuple[Piece, rounding.Weights] | None = None
    _activations: tuple[Piece, rounding.Activations] | None = None

    def _weights_of(self, piece: Piece) -> rounding.Weights:
        if not self._problem.has_blocks:
            factor = self._factor("wei", piece)
            return rounding.Weights(factor.values, factor.sizes, rounding.quantum(factor.scales))
        *batch, _, columns = self._piece_of("wei", piece)
        blocks = decoded(self._inputs["wei"][(*batch, columns)], self._problem.types[1])
        values, offsets = blocks.scaled().swapaxes(-1, -2), blocks.group_offsets
        if offsets is None:
            return rounding.Weights(values, np.abs(values), rounding.quantum(blocks.scales))
        unit, offsets = (
            min(map(rounding.quantum, (blocks.scales, offsets))),
            offsets.swapaxes(-1, -2),
        )
        sizes = np.abs(values) + np.abs(offsets).repeat(SMALLEST_BLOCK, -2)
        return rounding.Weights(values, sizes, unit, offsets)

    def expected(self, piece: Piece) -> Expected:
        """The last piece of each factor is kept."""
        src, wei = self._piece_of("src", piece), self._piece_of("wei", piece)
        if not self._activations or self._activations[0] != src:
            self._activations = src, rounding.Activations(self._problem, self._inputs["src"][src])
        if not self._weights or self._weights[0] != wei:
            self._weights = wei, self._weights_of(piece)
        bias = np.asarray(self._of_results("bias", piece, 0.0))
        x = rounding.product(self._problem, self._activations[1], self._weights[1], bias)
        return self._finished(x, piece)


def fill(problem: MatmulProblem, kind: str, seed: int) -> Tensors:
    is_rounded = (problem.has_blocks or problem.rounds_activations) and not problem.is_empty
    return (BlockFiller if is_rounded else Filler)(problem, kind, seed).inputs()
