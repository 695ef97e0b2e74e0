"""What attention must give.

Each step's error is carried to the result o, weighted by the softmax's weights p. Scores and
exponentials that are off by d allow sum(p d (|v| + |o|)). The sums of p v and of p have the
bound of a sum, of at most 4,096 keys or an eighth of them. Weights that are rounded to 16 bits
allow u16 (4 sqrt(sum((p v)^2)) + 2 |o|). Since p adds up to 1, none of these grows much with the
length. The gradients' bounds carry the same errors on through their products.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from dnnbench.core.arrays import Array, Tensors, slices
from dnnbench.core.dtypes import TYPES
from dnnbench.core.expected import Expected, joined
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32, Interval
from dnnbench.core.pieces import Piece
from dnnbench.ops.sdpa.fill import fill
from dnnbench.ops.sdpa.positions import seen_ranges
from dnnbench.ops.sdpa.spec import SdpaProblem
from dnnbench.reference.bounds import FPMATH_ROUNDOFF, sum_radius
from dnnbench.reference.memory_bound import part, stored
from dnnbench.reference.postops import RELATIVE_TOLERANCE

__all__ = ["fill", "reference"]

_SCORES_AT_ONCE, _FEWEST_ROWS = 1 << 17, 16
# As in a softmax; and for the scale and the mask, and each time that a maximum is taken off.
_EXP_TOLERANCE, _ROUNDINGS = 2e-6, 4
# Independent roundings, each within e, pass this many times the root of their e^2 once in 10^11.
_DEVIATIONS = 4
# Sums over the keys may err as one chain of this many terms does, or a share of a longer one.
_LONGEST_CHAIN, _FEWEST_CHAINS = 4096, 8
_SMALL_DOUBT = 0.01
_HALF_OF_SMALLEST_F16 = 2.0**-25


def _wandering(errors: Array, factors: Array) -> Array:
    """Of a product whose first factor has independent errors, each at most so large."""
    likely = _DEVIATIONS * np.sqrt(np.square(errors) @ np.square(factors))
    return np.asarray(np.minimum(likely, errors @ np.abs(factors)))


@dataclass(frozen=True)
class _Narrowing:
    """The 16-bit rounding that a kernel may give to the first factor of a later product."""

    roundoff: float
    smallest: float

    @staticmethod
    def of(problem: SdpaProblem) -> "_Narrowing":
        types, mode = problem.types[:3], problem.attributes.fpmath
        own = (TYPES[each].roundoff for each in types if each != "f32")
        smallest = _HALF_OF_SMALLEST_F16 * ("f16" in types or mode in ("f16", "any"))
        return _Narrowing(max([FPMATH_ROUNDOFF[mode], *own]), smallest)

    def radius(self, first: Array, second: Array, value: Array) -> Array | float:
        """Equal values round alike, and so do those that vanish."""
        if not self.roundoff:
            return 0.0
        sizes = np.abs(first)
        errors = np.maximum(self.roundoff * sizes, np.minimum(sizes, self.smallest))
        radius = _wandering(errors, second) + self.roundoff * np.abs(value)
        if self.smallest:
            radius += (sizes * (sizes < 4 * self.smallest)) @ np.abs(second)
        return radius


class _Head:
    """Of k and v, in float64, with a row for each key."""

    def __init__(self, inputs: Tensors, batch: int, head: int) -> None:
        self.k = np.ascontiguousarray(inputs["k"][batch, head].T, float)
        self.v = inputs["v"][batch, head].astype(float)
        self.k_sizes, self.v_sizes = np.abs(self.k), np.abs(self.v)


class _Rows:
    """Some queries of the heads that share `head`. `doubts` bound the errors of the `weights`
    before those are divided by their sum."""

    def __init__(self, problem: SdpaProblem, inputs: Tensors, head: _Head, piece: Piece) -> None:
        self._problem, self.head, self.piece = problem, head, piece
        self.narrowing, q = _Narrowing.of(problem), part(inputs, "q", piece)
        self.dims, self.q = q.shape[:-1], q.reshape(-1, q.shape[-1])
        first, end = (each[piece[2], None] for each in seen_ranges(problem))
        self.keys = slice(int(first[0, 0]), int(end[-1, 0]))
        scores, errors = self._scores()
        by_head, places = scores.reshape(*self.dims, -1), np.arange(self.keys.start, self.keys.stop)
        if "mask" in inputs:
            by_head += part(inputs, "mask", (*piece[:3], slice(None)))[..., self.keys]
        if not problem.sees_all:
            np.copyto(by_head, -np.inf, where=(places < first) | (places >= end))
        self._weigh(scores, errors)

    def _scores(self) -> tuple[Array, Array]:
        problem, q, cap = self._problem, self.q * self._problem.scale, self._problem.softcap
        scores, sizes = q @ self.head.k[self.keys].T, np.abs(q) @ self.head.k_sizes[self.keys].T
        errors = sum_radius(scores, sizes, problem.sizes.head_size + _ROUNDINGS)
        if rounding := FPMATH_ROUNDOFF[problem.attributes.fpmath]:
            errors += 3 * rounding * sizes
        self.cap_slopes, self.cap_doubts = np.ones(1), np.zeros(1)
        if cap:
            scores = np.tanh(scores / cap)
            errors += cap * (RELATIVE_TOLERANCE * np.abs(scores) + _ROUNDINGS * ROUNDOFF)
            self.cap_slopes, self.cap_doubts = 1 - np.square(scores), 2 * errors / cap
            scores *= cap
        return scores, errors

    def _weigh(self, scores: Array, errors: Array) -> None:
        highest = scores.max(-1, keepdims=True, initial=-np.inf)
        self.is_empty = highest == -np.inf
        highest[self.is_empty] = 0
        scores -= highest
        weights = np.exp(scores)
        total = weights.sum(-1, keepdims=True) + self.is_empty
        errors -= _ROUNDINGS * ROUNDOFF * np.maximum(scores, -TYPES["f32"].highest)
        errors += _EXP_TOLERANCE + _ROUNDINGS * ROUNDOFF * np.abs(highest)
        if errors.max(initial=0, where=weights > 0) < _SMALL_DOUBT:
            errors *= weights
        else:
            errors = np.exp(np.minimum(scores + errors, 1)) * np.minimum(2 * errors, 1)
        self.weights, self.doubts = weights / total, errors / total
        keys = weights.shape[-1]
        self.terms = min(keys, max(_LONGEST_CHAIN, keys // _FEWEST_CHAINS)) + _ROUNDINGS

    @cached_property
    def sum_doubt(self) -> Array:
        """The relative error of the weights' sum."""
        rounding = sum_radius(np.ones(1), np.ones(1), self.terms) + self.narrowing.roundoff
        return np.asarray(self.doubts.sum(-1, keepdims=True) + rounding)

    @cached_property
    def result(self) -> tuple[Array, Array]:
        """And its radius."""
        v, sizes = self.head.v[self.keys], self.head.v_sizes[self.keys]
        value, magnitude = self.weights @ v, self.weights @ sizes
        radius = sum_radius(value, magnitude, self.terms) + self.doubts @ sizes
        radius += self.sum_doubt * np.abs(value) + self.narrowing.radius(self.weights, v, value)
        radius += SMALLEST_NORMAL_F32 * self.terms * (1 + sizes.max(initial=0))
        if self._problem.attributes.accumulation != "strict":
            radius += self.narrowing.roundoff * math.sqrt(len(v)) * 2 * magnitude
        return value, radius * ~self.is_empty


def _all_rows(problem: SdpaProblem, inputs: Tensors, batch: int, shared: int) -> Iterator[_Rows]:
    sizes, head = problem.sizes, _Head(inputs, batch, shared)
    heads = slice(shared * sizes.group, (shared + 1) * sizes.group)
    count = max(_FEWEST_ROWS, _SCORES_AT_ONCE // sizes.keys)
    for queries in slices(sizes.queries, max(1, count // sizes.group)):
        yield _Rows(problem, inputs, head, (slice(batch, batch + 1), heads, queries, slice(None)))


def _heads(problem: SdpaProblem) -> Iterator[tuple[int, int]]:
    return product(range(problem.sizes.batch), range(problem.sizes.kv_heads))


def _forward(problem: SdpaProblem, inputs: Tensors) -> Iterator[tuple[Piece, Expected]]:
    for rows in (each for head in _heads(problem) for each in _all_rows(problem, inputs, *head)):
        value, radius = (each.reshape(*rows.dims, -1) for each in rows.result)
        # Libraries differ on whether a mask hides NaN.
        is_open = rows.is_empty & np.isnan(rows.q).any(-1, keepdims=True)
        free = np.broadcast_to(is_open.reshape(*rows.dims, 1), value.shape)
        result = Interval.point(value).widened(radius).freed(free)
        yield rows.piece, stored(result, problem.types[3])


def _product(rows: _Rows, first: Array, errors: Array, second: Array) -> Array:
    """Its value, the sum of its terms' sizes, and its radius but for the sum's own roundings."""
    value, sizes = first @ second, np.abs(second)
    radius = errors @ sizes + rows.narrowing.radius(first, second, value)
    return np.stack([value, np.abs(first) @ sizes, radius])


def _gradients(problem: SdpaProblem, rows: _Rows, diff_dst: Array) -> list[Array]:
    """What these rows add to those of q, k and v."""
    k, v, weights = rows.head.k[rows.keys], rows.head.v[rows.keys], rows.weights
    (result, radius), sizes, terms = rows.result, np.abs(diff_dst), v.shape[-1] + _ROUNDINGS
    diff_weights, means = diff_dst @ v.T, (diff_dst * result).sum(-1, keepdims=True)
    # The means come from the result as it was stored.
    radius = radius + TYPES[problem.types[3]].roundoff * np.abs(result) + rows.narrowing.smallest
    mean_errors = (sizes * radius).sum(-1, keepdims=True)
    if rows.narrowing.roundoff or problem.types[3] != "f32":
        likely = 2 * np.sqrt(np.square(sizes * radius).sum(-1, keepdims=True))
        mean_errors = np.minimum(mean_errors, likely + rows.sum_doubt * np.abs(means))
    differences, magnitude = diff_weights - means, sizes @ rows.head.v_sizes[rows.keys].T
    doubts = rows.doubts + weights * (rows.sum_doubt - rows.narrowing.roundoff)
    errors = weights * (sum_radius(diff_weights, magnitude, terms) + mean_errors)
    errors += (doubts + weights * rows.cap_doubts) * np.abs(differences)
    slopes, errors = problem.scale * weights * differences * rows.cap_slopes, problem.scale * errors
    return [
        _product(rows, slopes, errors, k),
        _product(rows, slopes.T, errors.T, rows.q),
        _product(rows, weights.T, doubts.T, diff_dst),
    ]


def _backward(problem: SdpaProblem, inputs: Tensors) -> dict[str, Expected]:
    sizes, (q_dims, _, v_dims) = problem.sizes, problem.shape
    shapes = q_dims, (*v_dims[:-1], sizes.head_size), v_dims
    q, k, v = (np.zeros((3, *dims)) for dims in shapes)
    for head in _heads(problem):
        for rows in _all_rows(problem, inputs, *head):
            diff_dst = part(inputs, "diff_dst", rows.piece).reshape(-1, sizes.value_size)
            for_q, for_k, for_v = _gradients(problem, rows, diff_dst)
            q[(slice(None), *rows.piece)] = for_q.reshape(3, *rows.dims, -1)
            k[(slice(None), *head, rows.keys)] += for_k
            v[(slice(None), *head, rows.keys)] += for_v

    def finished(name: str, sums: Array, terms: int) -> Expected:
        value, magnitude, radius = sums
        radius += sum_radius(value, magnitude, terms + _ROUNDINGS) + terms * SMALLEST_NORMAL_F32
        return stored(Interval.point(value).widened(radius), problem.tensors[name].dtype)

    rows_in_all = sizes.group * sizes.queries
    return {
        "diff_q": finished("diff_q", q, sizes.keys),
        "diff_k": finished("diff_k", k.swapaxes(-1, -2), rows_in_all),
        "diff_v": finished("diff_v", v, rows_in_all),
    }


def reference(problem: SdpaProblem, inputs: Tensors) -> dict[str, Expected]:
    if problem.is_empty:
        outputs = (spec for spec in problem.tensors.values() if spec.is_written)
        return {spec.name: Expected.exactly(np.zeros(spec.dims, np.float32)) for spec in outputs}
    if not problem.is_forward:
        return _backward(problem, inputs)
    return {"dst": joined(lambda: _forward(problem, inputs), problem.result_dims)}
