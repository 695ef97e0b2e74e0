"""Inputs for a batch normalization. docs/checking.md says what each fill is for."""

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.primitives.bnorm.problem import BnormProblem
from dnnbench.primitives.bnorm.reference import Normalization
from dnnbench.primitives.data import Source
from dnnbench.primitives.statistics import LARGE_MEAN, real_lines

_FEWEST_CHANNELS_FOR_SPECIALS = 4


def _mirrored(source: Source) -> Array:
    """Pairs of values around a whole mean, so that every sum of the statistics is exact."""
    by_channel = np.moveaxis(source.small_integers(8), 1, 0)
    values = by_channel.reshape(len(by_channel), -1).astype(np.int8)
    half = values.shape[1] // 2
    values[:, half : values.shape[1] - half] = 0
    values[:, values.shape[1] - half :] = -source.random.permutation(values[:, :half], axis=1)
    values += source.random.integers(-2, 3, (len(values), 1), np.int8)
    return source.typed(np.moveaxis(values.reshape(by_channel.shape), 0, 1))


def _source_values(problem: BnormProblem, source: Source, kind: str) -> Array:
    dims = problem.shape.dims
    if kind == "exact":
        return _mirrored(source)
    if problem.dtype == "s8":
        return source.real()
    if kind == "real":
        values = source.random.standard_normal(dims, np.float32)
        finds_statistics = problem.is_forward and "G" not in problem.flags
        real_lines(source, np.moveaxis(values, 1, 0), finds_statistics)
        return source.typed(values)
    values = source.gaussian(mean=LARGE_MEAN[problem.dtype])
    # A special value spoils its whole channel, so they keep to the last two.
    if dims[1] >= _FEWEST_CHANNELS_FOR_SPECIALS and problem.is_forward:
        source.with_subnormals(values, (slice(None), slice(1)))
        source.with_specials(values[:, -2], 1)
        source.with_specials(values[:, -1], 3)
    return values


def _fill_statistics(
    problem: BnormProblem, inputs: Tensors, sources: dict[str, Source], kind: str
) -> None:
    if kind == "exact":
        inputs["mean"] = sources["mean"].small_integers(2)
        # With epsilon these are squares of powers of two, so that the normalization is exact.
        squares = sources["variance"].choices(1, 4, 16)
        inputs["variance"] = np.maximum(
            squares - np.float32(problem.shape.epsilon), np.float32(0.25)
        )
    else:
        own = Normalization(problem, inputs).statistics
        inputs["mean"] = np.nan_to_num(own.mean.ravel(), posinf=0, neginf=0).astype(np.float32)
        variance = np.nan_to_num(own.variance.ravel(), nan=1)
        inputs["variance"] = (variance + sources["variance"].uniform(0.01, 0.1)).astype(np.float32)


def settle_the_mask(problem: BnormProblem, inputs: Tensors) -> None:
    """Where rounding could decide whether the ReLU passes a value, no gradient comes in."""
    if problem.is_forward or not problem.has_mask:
        return
    normalization = Normalization(problem, inputs)
    for piece in normalization.parts:
        result = normalization.before_relu(piece)
        inputs["diff_dst"][piece][(result.low <= 0) & (result.high > 0)] = 0


def fill(problem: BnormProblem, kind: str, seed: int) -> Tensors:
    specs, is_exact = problem.tensors.values(), kind == "exact"
    sources = {spec.name: Source(spec, seed) for spec in specs if spec.role == "input"}
    inputs = {"src": _source_values(problem, sources["src"], kind)}
    if "mean" in sources:
        _fill_statistics(problem, inputs, sources, kind)
    for name in sources.keys() - inputs.keys():
        source = sources[name]
        if name == "scale" and is_exact:
            inputs[name] = source.choices(-2, 0.5, 1, 2)
        elif name == "scale":
            inputs[name] = source.gaussian(40 if problem.dtype == "s8" else 1)
        else:
            inputs[name] = source.small_integers(4) if is_exact else source.real()
    settle_the_mask(problem, inputs)
    return inputs
