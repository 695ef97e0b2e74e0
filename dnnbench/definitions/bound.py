"""How far a kernel's result may be from a definition's. docs/op.md gives the reasons.

The definition runs in f64 for the value, and in f32 on pairs of inputs that are moved a little, to
opposite sides. The smaller of a pair's two changes is the slope. What is left of their sum is the
definition's own rounding error, or a jump, such as that of a rounding or an argmax near a tie.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from numpy.random import Generator

from dnnbench.core.arrays import Array, Tensors, rounded, widened
from dnnbench.core.dtypes import TYPES
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32
from dnnbench.core.pieces import Piece, broadcast_piece, pieces_across
from dnnbench.definitions.calls import outputs_of
from dnnbench.definitions.file import Raised
from dnnbench.definitions.fills import LARGE_ROW, AsDefined, Coarse
from dnnbench.definitions.problem import NARROW_FLOATS, Operand, OpProblem
from dnnbench.reference.bounds import FPMATH_ROUNDOFF

# Far more than any kernel's error, so that every tie within its reach is crossed.
_STEP = 2.0**-13
# Roundings, of the size of the value and its slope: for elementary functions; for each root of a
# term of a sum, which is 13 deviations of a plain loop's error; and in a narrower type.
_ELEMENTARY, _PER_ROOT_OF_TERMS, _NARROW_ROUNDINGS = 16, 4, 4
# The exact fill's large row may saturate a sigmoid, whose absolute error then grows with both of
# its factors while the result hides them. Unless its results are exact, it is for gross errors.
_OF_THE_LARGE_ROW = _ELEMENTARY * LARGE_ROW**2
# The highest of a line's Gaussian values is about this many deviations.
_PEAK = 3
# Few results give few samples of the slope.
_FOR_FEW_SAMPLES = 20
# Such a value in a user's array is a mark, as in a mask.
_SENTINEL = 1e4
_SPARE_BITS = 0xF
# Of a larger output only the value and the radius are kept, and not the two ends.
_MOST_KEPT = 1 << 20


def _moved(problem: OpProblem, inputs: Tensors, step: float, seed: int) -> Tensors:
    random: Generator = np.random.Generator(np.random.SFC64(seed))
    moved = dict(inputs)
    for each in (each for each in problem.shape.inputs if each.is_float):
        values = inputs[each.name]
        moved[each.name] = result = np.empty(values.shape, np.float32)
        for piece in pieces_across(values.shape):
            part = widened(values[piece])
            share = 2 * random.random(part.shape, np.float32) - 1
            share += np.copysign(np.float32(0.5), share)
            share *= each.is_drawn or np.abs(part) < _SENTINEL
            result[piece] = part * (1 + np.float32(step) * share)
    return moved


def _line_peaks(values: Array) -> list[Array]:
    """The highest along each axis."""
    return [values.max(axis, keepdims=True) for axis in range(values.ndim)]


def _pooled(peaks: list[Array], piece: Piece) -> Array:
    return reduce(np.maximum, (each[broadcast_piece(piece, each.shape)] for each in peaks))


@dataclass
class _Evidence:
    """Of one output. An integer's `slope` and `rest` are its highest fall and rise."""

    operand: Operand
    value: Array
    is_exact: bool
    slope: Array
    rest: Array
    free: Array

    @staticmethod
    def of(operand: Operand, exact: Array) -> "_Evidence":
        value = exact.astype(np.float32 if operand.is_float else np.int32)
        is_exact = exact.dtype == np.float64 and np.array_equal(value, exact)
        is_exact = is_exact and not (value.view(np.int32) & _SPARE_BITS).any()
        slope, rest = np.zeros_like(value), np.zeros_like(value)
        return _Evidence(operand, value, is_exact, slope, rest, np.zeros(value.shape, bool))

    def add(self, first: Array, second: Array) -> None:
        for piece in pieces_across(self.value.shape):
            value = self.value[piece]
            runs = [each[piece].astype(value.dtype) for each in (first, second)]
            one, other = (each - value for each in runs)
            if self.operand.is_float:
                slope, rest = np.minimum(np.abs(one), np.abs(other)), np.abs(one + other)
                if not (is_finite := np.isfinite(rest)).all():
                    for each in runs:
                        is_alike = (each == value) | (np.isnan(each) & np.isnan(value))
                        self.free[piece] |= ~is_finite & ~is_alike
                    slope[~is_finite] = rest[~is_finite] = 0
            else:
                slope, rest = -np.minimum(one, other), np.maximum(one, other)
            np.maximum(self.slope[piece], slope, out=self.slope[piece])
            np.maximum(self.rest[piece], rest, out=self.rest[piece])

    def radius(self, roundoff: float, step: float) -> Array:
        """It takes the memory of `slope`."""
        radius, peaks = self.slope, _line_peaks(self.slope)
        for piece in pieces_across(radius.shape):
            size = np.nan_to_num(np.abs(self.value[piece]), posinf=0)
            slope = (radius[piece] + _pooled(peaks, piece) / _PEAK) / step
            radius[piece] = roundoff * size + roundoff * slope + SMALLEST_NORMAL_F32
        # A jump says nothing of its neighbours, unless most of them jump too.
        sample = self.rest.reshape(-1)[:: 1 + self.rest.size // 4099]
        usual = 8 * np.quantile(sample, 0.75)
        is_rounding = self.rest <= usual
        for piece in pieces_across(radius.shape):
            is_rounding[piece] |= 2 * self.rest[piece] <= radius[piece]
        peaks = [
            self.rest.max(axis, keepdims=True, initial=0, where=is_rounding)
            for axis in range(radius.ndim)
        ]
        for piece in pieces_across(radius.shape):
            radius[piece] += 2 * (self.rest[piece] + _pooled(peaks, piece))
        return radius


def _parts(
    value: Array, below: Array, above: Array, free: Array | None, dtype: str
) -> Iterator[tuple[Piece, Expected]]:
    for piece in pieces_across(value.shape):
        ends = value[piece], value[piece] - below[piece], value[piece] + above[piece]
        middle, low, high = (widened(rounded(each, dtype)) for each in ends)
        yield piece, Expected(middle, low, high, None if free is None else free[piece])


def _exact(problem: OpProblem, inputs: Tensors) -> Tensors:
    try:
        return outputs_of(problem.shape, inputs, "float64")
    except Raised:  # PyTorch does not mix its own casts to f32 with inputs in f64.
        return outputs_of(problem.shape, inputs)


def _bounded(problem: OpProblem, inputs: Tensors) -> dict[str, Expected]:
    is_coarse = isinstance(inputs, Coarse)
    pairs = 1 if is_coarse else 2
    signature, narrow = problem.shape, FPMATH_ROUNDOFF[problem.roundoff_mode]
    exact, step = _exact(problem, inputs), max(_STEP, 2 * narrow)
    found = {each.name: _Evidence.of(each, exact.pop(each.name)) for each in signature.outputs}
    for seed in range(pairs):
        first, second = (
            outputs_of(signature, _moved(problem, inputs, each, seed)) for each in (step, -step)
        )
        for name, each in found.items():
            each.add(first.pop(name), second.pop(name))
    if signature.is_torch and problem.fpmath == problem.types[0] in NARROW_FLOATS:
        for name, own in outputs_of(signature, inputs, TYPES[problem.fpmath].storage).items():
            found[name].add(own, found[name].value)
    expected = {}
    while found:
        name, each = found.popitem()
        below, above = each.slope, each.rest
        if each.operand.is_float:
            inexact = (
                _PER_ROOT_OF_TERMS * math.sqrt(signature.terms) + _OF_THE_LARGE_ROW * is_coarse
            )
            roundings = _ELEMENTARY + inexact * (not each.is_exact)
            roundoff = ROUNDOFF * roundings * (1 + _FOR_FEW_SAMPLES / pairs**2 / each.value.size)
            below = above = each.radius(roundoff + _NARROW_ROUNDINGS * narrow, step)
        free, dtype = each.free if each.free.any() else None, problem.tensors[name].dtype
        parts = partial(_parts, each.value, below, above, free, dtype)
        expected[name] = joined(parts, each.value.shape, _MOST_KEPT)
    return dict(reversed(expected.items()))


def expected(problem: OpProblem, inputs: Tensors) -> dict[str, Expected]:
    try:
        return _bounded(problem, inputs)
    except Raised:
        if isinstance(inputs, AsDefined):
            raise
    # Such as a matrix that is no longer positive definite.
    zeros = {e.name: np.zeros(problem.tensors[e.name].dims, "f4") for e in problem.shape.outputs}
    return {name: Expected(each, each, each, each == 0) for name, each in zeros.items()}
