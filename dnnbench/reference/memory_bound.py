"""What their fills and references share: the attributes, and results that come in pieces."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, Tensors, spread
from dnnbench.core.dtypes import FLOATS, TYPES
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32, Interval, Operand
from dnnbench.core.layout import Dims
from dnnbench.core.pieces import Piece, broadcast_piece, pieces_across
from dnnbench.reference.bounds import are_powers_of_two
from dnnbench.reference.data import Source
from dnnbench.reference.postops import apply_chain, fill_epilogue, quantized
from dnnbench.spec.memory_bound import MemoryBoundProblem

_MOST_SPECIALS = 300


class Filling:
    """Every input with ordinary values. A driver replaces those that need others."""

    def __init__(self, problem: MemoryBoundProblem, kind: str, seed: int) -> None:
        self.kind, self.is_exact, self.is_hard = kind, kind == "exact", kind == "hard"
        specs = (spec for spec in problem.tensors.values() if spec.is_read)
        self.sources = sources = {spec.name: Source(spec, seed) for spec in specs}
        self.values = fill_epilogue(problem.attributes.post_ops, sources, self.is_exact, 1)
        for name, each in problem.attributes.quantizers():
            source = sources[name]
            if each.is_single:
                self.values[name] = source.typed(np.full(1, each.value))
            elif name.endswith("zero_point"):
                self.values[name] = source.small_integers(4)
            else:
                self.values[name] = (
                    source.choices(0.5, 1, 2) if self.is_exact else source.uniform(0.3, 2)
                )
        for name in sources.keys() - self.values.keys():
            self.values[name] = (
                sources[name].small_integers(8) if self.is_exact else sources[name].real()
            )

    def is_hard_float(self, name: str) -> bool:
        return self.is_hard and self.sources[name].spec.dtype in ("f64", *FLOATS)

    def add_specials(self, name: str, count: int) -> None:
        """Infinities and NaN, if the fill is hard and the type has them."""
        if self.is_hard_float(name):
            self.sources[name].with_specials(self.values[name], min(count, _MOST_SPECIALS))

    def add_nan(self, name: str, count: int) -> None:
        if self.is_hard_float(name):
            values, random = self.values[name], self.sources[name].random
            values.flat[random.integers(0, values.size, min(count, _MOST_SPECIALS))] = np.nan

    def add_subnormals(self, name: str) -> None:
        if self.is_hard_float(name):
            values = self.values[name]
            self.sources[name].with_subnormals(values.reshape(-1), (slice(5, None, 17),))

    def use_every_digit(self) -> None:
        """Values are drawn in f32, which would let a kernel move f64 through that type."""
        for name, source in self.sources.items():
            if source.spec.dtype == "f64" and not (self.is_exact or self.is_hard):
                self.values[name] *= source.uniform(1 - ROUNDOFF, 1)

    def by_line(self, name: str, along: Collection[int], kinds: int) -> Array:
        """A number below `kinds` for each line along these dimensions. All occur, if they can."""
        source = self.sources[name]
        dims = tuple(1 if dim in along else n for dim, n in enumerate(source.spec.dims))
        return (
            source.random.permutation(max(kinds, math.prod(dims)))[: math.prod(dims)].reshape(dims)
            % kinds
        )

    def in_turn(self, name: str, along: Collection[int], kinds: int) -> Array:
        """As `by_line`, but the numbers come in turn, so that few lines get the lowest."""
        dims = [1 if dim in along else n for dim, n in enumerate(self.sources[name].spec.dims)]
        return np.arange(math.prod(dims)).reshape(dims) % kinds

    def give_one_sign(self, name: str, along: Collection[int], sign: int) -> None:
        """To the first line and every fourth, so that no extreme can be sought from zero on."""
        source, values = self.sources[name], self.values[name]
        is_chosen = np.broadcast_to(self.in_turn(name, along, 4) == 0, values.shape)
        if sign > 0 or TYPES[source.spec.dtype].lowest < 0:
            values[is_chosen] = source.typed(sign * (np.abs(values[is_chosen].astype(float)) + 1))


def part(inputs: Tensors, name: str, piece: Piece) -> Array:
    """What a piece of the result reads of a tensor that is broadcast over it."""
    return inputs[name][broadcast_piece(piece, inputs[name].shape)].astype(float)


def parameter(inputs: Tensors, name: str, dims: Dims, piece: Piece, default: float) -> Operand:
    """A scale or zero point."""
    if name not in inputs:
        return default
    values = inputs[name].astype(float)
    return float(values.item()) if values.size == 1 else spread(values, dims, piece)


def through_f32(values: Array) -> Interval:
    """Integers above 2^24 may round."""
    x = Interval.point(values)
    return x.rounded() if np.abs(values).max(initial=0) > 2**24 else x


def stored(x: Interval, dtype: str) -> Expected:
    """The instruction that rounds to bf16 gives zero for a subnormal."""
    if dtype == "bf16":
        tiny = SMALLEST_NORMAL_F32
        low, high = np.where((x.low > 0) & (x.low < tiny), 0, x.low), x.high
        x = replace(x, low=low, high=np.where((high < 0) & (high > -tiny), 0, high))
    return x.stored_as(dtype)


def expected_result(
    problem: MemoryBoundProblem,
    inputs: Tensors,
    compute: Callable[[Piece], Interval],
    whole: Collection[int] = (),
) -> dict[str, Expected]:
    """What flows out. `compute` gives a piece with all of the dimensions in `whole`, before the
    post-ops and the scale and zero point of dst."""
    spec = problem.tensors[problem.ends[1]]

    def finished(piece: Piece) -> Expected:
        x = compute(piece)
        scale = parameter(inputs, "dst_scale", spec.dims, piece, 1.0)
        # A kernel may fold that scale into the earlier steps, which then round.
        x = replace(x, strict=x.strict and are_powers_of_two(scale))
        x = apply_chain(problem.attributes.post_ops, x, inputs, piece)
        if "dst_scale" in inputs or "dst_zero_point" in inputs:
            zero_point = parameter(inputs, "dst_zero_point", spec.dims, piece, 0.0)
            x = quantized(x, 1 / scale, zero_point, inputs)
        return stored(x, spec.dtype)

    def parts() -> Iterator[tuple[Piece, Expected]]:
        return ((piece, finished(piece)) for piece in pieces_across(spec.dims, whole))

    return {spec.name: joined(parts, spec.dims)}


def scaled_as_src(x: Interval, inputs: Tensors) -> Interval:
    """In a softmax or a normalization, the scale of src multiplies the result."""
    return x.affine(float(inputs["src_scale"].item())) if "src_scale" in inputs else x


def filled(
    problem: MemoryBoundProblem, kind: str, seed: int, fill: Callable[[Any, Filling], None]
) -> Tensors:
    filling = Filling(problem, kind, seed)
    if not problem.is_empty:
        fill(problem, filling)
        filling.use_every_digit()
    return filling.values


def all_zeros(problem: MemoryBoundProblem) -> dict[str, Expected]:
    outputs = (spec for spec in problem.tensors.values() if spec.is_written)
    return {spec.name: Expected.exactly(np.zeros(spec.dims, np.float32)) for spec in outputs}
