"""Its inputs, and what it must give."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.expected import Expected
from dnnbench.core.interval import ROUNDOFF, SMALLEST_NORMAL_F32, Interval
from dnnbench.core.pieces import broadcast_piece, pieces_across
from dnnbench.core.postops import PostOp
from dnnbench.ops.reduction.spec import ReductionProblem
from dnnbench.reference import postops
from dnnbench.reference.bounds import LARGEST_EXACT_SUM, are_powers_of_two, sum_radius
from dnnbench.reference.memory_bound import (
    Filling,
    expected_result,
    through_f32,
)

_JOINS = {"mul": np.multiply, "min": np.fmin, "max": np.fmax}


def _reduced(
    problem: ReductionProblem, src: Array, join: np.ufunc, term: Callable[[Array], Array]
) -> Array:
    result = np.full(problem.shape[1], np.nan if join.identity is None else join.identity, float)
    for piece in pieces_across(src.shape):
        own = broadcast_piece(piece, result.shape)
        terms = term(src[piece].astype(float))
        result[own] = join(result[own], join.reduce(terms, problem.reduced, keepdims=True))
    return result


def _extreme(problem: ReductionProblem, src: Array) -> Interval:
    """A NaN may win or be passed over, and an infinity may lose against the start."""
    value = _reduced(problem, src, _JOINS[problem.algorithm], np.asarray)
    has_nan = _reduced(problem, src, np.add, np.isnan) > 0
    x = through_f32(value) if problem.types[0] == "s32" else Interval.point(value)
    return x.freed(has_nan | (value == (np.inf if problem.algorithm == "min" else -np.inf)))


def _sums(problem: ReductionProblem, src: Array, count: int) -> Interval:
    power = problem.p if problem.is_norm else 1
    magnitude = _reduced(problem, src, np.add, lambda x: np.abs(x) ** power)
    value = magnitude if problem.is_norm else _reduced(problem, src, np.add, np.asarray)
    is_whole = not _reduced(problem, src, np.add, lambda x: x != np.rint(x)).any()
    if is_whole and power in (1, 2) and magnitude.max() < LARGEST_EXACT_SUM:
        return Interval.point(value)
    radius = sum_radius(value, magnitude, count + 1)
    if power not in (1, 2):
        radius += 2 * postops.RELATIVE_TOLERANCE * magnitude + count * SMALLEST_NORMAL_F32
    return Interval.point(value).widened(radius)


def _whole(problem: ReductionProblem, src: Array) -> Interval:
    algorithm, count = problem.algorithm, src.size // math.prod(problem.shape[1])
    if algorithm in ("min", "max"):
        return _extreme(problem, src)
    if algorithm == "mul":
        value = _reduced(problem, src, np.multiply, np.asarray)
        rounding = _reduced(problem, src, np.add, lambda x: np.abs(np.frexp(x)[0]) != 0.5)
        return Interval.point(value).widened(rounding * ROUNDOFF * np.abs(value))
    x = _sums(problem, src, count)
    if algorithm == "mean":
        return replace(x, strict=are_powers_of_two(count)).affine(1 / count)
    if not problem.is_norm:
        return x
    epsilon = np.array(problem.epsilon)
    x = postops.with_operands("max" if algorithm.endswith("max") else "add", x, epsilon, epsilon)
    if "power" in algorithm or problem.p == 1:
        return x
    return postops.eltwise(PostOp("pow", 1, 1 / problem.p), x.mapped(lambda v: np.maximum(v, 0)))


def reference(problem: ReductionProblem, inputs: Tensors) -> dict[str, Expected]:
    whole = _whole(problem, inputs["src"])
    return expected_result(problem, inputs, lambda piece: whole.moved(lambda v: v[piece]))


def fill(problem: ReductionProblem, filling: Filling) -> None:
    source, results = filling.sources["src"], math.prod(problem.shape[1])
    count, is_float = source.spec.elements // results, source.spec.dtype in FLOATS
    if problem.algorithm == "mul":
        # No order of multiplication may overflow.
        values = source.choices(-1, 1, 1).astype(np.float32)
        if is_float and not filling.is_exact:
            values *= np.exp(source.random.standard_normal(values.shape) / max(count / 8, 2))
        else:
            values = np.where(source.random.random(values.shape) < 2 / (count + 2), 2, values)
        filling.values["src"] = source.typed(np.where(values == 0, 1, values))
    elif filling.is_hard_float("src"):
        signs = 1 - 2 * filling.by_line("src", problem.reduced, 2)
        filling.values["src"] = source.typed(signs * source.gaussian(mean=8).astype(np.float32))
    elif problem.algorithm in ("min", "max") and not filling.is_exact:
        filling.give_one_sign("src", problem.reduced, 1 if problem.algorithm == "min" else -1)
    filling.add_specials("src", results // 4)
