"""A definition's inputs. Those given as shapes are drawn, and arrays keep their range."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, Tensors, numpy_type
from dnnbench.core.errors import BadDefinition
from dnnbench.definitions.file import definition_of
from dnnbench.definitions.problem import Operand, OpProblem, Signature
from dnnbench.reference.data import Source

_LARGEST_EXACT = 3
# A tiny row shows a wrong epsilon. A large one passes 89, where exp overflows.
_TINY_ROW, LARGE_ROW, _LARGE_MEAN = 2.0**-10, 32, 30
_SMALLEST_STRUCTURED = 16


class AsDefined(dict[str, Array]):
    """Inputs like those that the file gives. The definition may refuse any others."""


class Coarse(dict[str, Array]):
    """Those of the exact fill. They meet a tie or keep well away from it."""


def structure_of(values: Array) -> str:
    if values.size < _SMALLEST_STRUCTURED or values.min() == values.max():
        return ""
    if values.ndim > 1 and min(values.shape[-2:]) ** 2 >= _SMALLEST_STRUCTURED:
        if not np.tril(values, -1).any():
            return "upper"
        if not np.triu(values, 1).any():
            return "lower"
        if np.array_equal(values, values.swapaxes(-1, -2)):
            return "symmetric"
    is_sorted = values.shape[-1] > 2 and (values[..., 1:] >= values[..., :-1]).all()
    return "sorted" if is_sorted else ""


def restore_structure(signature: Signature, inputs: Tensors) -> None:
    for each in (each for each in signature.inputs if each.role == "activation"):
        values = inputs[each.name]
        if each.structure == "sorted":
            inputs[each.name] = np.sort(values)
        elif each.structure == "symmetric":
            is_upper = np.triu(np.ones(values.shape[-2:], bool))
            inputs[each.name] = np.where(is_upper, values, values.swapaxes(-1, -2))
        elif each.structure:
            inputs[each.name] = (np.triu if each.structure == "upper" else np.tril)(values)


def _drawn(source: Source, fill: str, has_odd_rows: bool, seed: int) -> Array:
    if fill == "exact":
        values = source.small_integers(_LARGEST_EXACT)
    else:
        values = source.gaussian(mean=_LARGE_MEAN * (fill == "hard" and has_odd_rows))
    rows = values.reshape(-1, values.shape[-1])
    if has_odd_rows and len(rows) > 2:
        odd = np.random.default_rng(seed).choice(len(rows), 2, replace=False)
        rows[odd[0]] *= rows.dtype.type(1 if fill == "exact" else _TINY_ROW)
        rows[odd[1]] *= rows.dtype.type(1 if fill == "real" else LARGE_ROW)
    return values


def _on_a_grid(values: Array) -> Array:
    """With few digits, so that sums of them are exact, and within their own range."""
    finite = values[np.isfinite(values)]
    if not finite.any():
        return values
    step = 2.0 ** (math.frexp(float(np.abs(finite).max()))[1] - _LARGEST_EXACT)
    lowest, highest = math.ceil(finite.min() / step), math.floor(finite.max() / step)
    if lowest >= highest:
        return values
    return np.where(
        np.isfinite(values), np.rint(values / step).clip(lowest, highest) * step, values
    )


def as_stored(values: Array, operand: Operand, dtype: str) -> Array:
    stored = values.astype(numpy_type(dtype), "C", copy=False).reshape(operand.shape or (1,))
    if not operand.is_float and not np.array_equal(stored.reshape(values.shape), values):
        raise BadDefinition(f"{operand.name} has integers that do not fit {dtype}")
    return stored


def filled(
    problem: OpProblem, fill: str, seed: int, given: Mapping[str, Any] | None = None
) -> Tensors:
    operands = problem.shape.inputs
    inputs: Tensors = {"real": AsDefined, "exact": Coarse}.get(fill, dict)()
    if given is None and not all(each.is_drawn for each in operands):
        given = definition_of(problem.shape).inputs(seed)
    for each in operands:
        spec = problem.tensors[each.name]
        if each.is_drawn:
            has_odd_rows = each.shape == operands[0].shape
            inputs[each.name] = _drawn(Source(spec, seed), fill, has_odd_rows, seed)
            continue
        values = (given or {}).get(each.name)
        if not isinstance(values, np.ndarray) or values.shape != each.shape:
            raise BadDefinition(f"the input {each.name} has another shape each time")
        if fill == "exact" and each.is_float and each.role == "activation":
            values = _on_a_grid(values.astype(np.float32))
        inputs[each.name] = as_stored(values, each, spec.dtype)
    return inputs
