"""Finds a task that a wrong kernel could pass."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from dnnbench.core.arrays import Array, Tensors, rounded, widened
from dnnbench.core.expected import Expected
from dnnbench.definitions.calls import outputs_of
from dnnbench.definitions.file import Raised
from dnnbench.definitions.problem import Operand, OpProblem

# A share of a result's RMS. It is below what bf16 resolves.
_HARDLY = 1e-3
# Each costs a run of the definition. Further inputs are tried together.
_MOST_TRIALS, _FEWEST_TO_VARY = 4, 8


def _norm(values: Array) -> float:
    return float(np.sqrt(np.square(values, dtype=float).sum(where=np.isfinite(values))))


def _of_the_result(name: str, expected: Expected) -> str | None:
    low, high, finite, size, total, squares = -np.inf, np.inf, 0, 0, 0.0, 0.0
    for _, part in expected.parts():
        counts = np.isfinite(part.value) & (True if part.free is None else ~part.free)
        low = float(part.low[counts].astype(float).max(initial=low))
        high = float(part.high[counts].astype(float).min(initial=high))
        finite, size = finite + int(counts.sum()), size + counts.size
        total += float(part.value.sum(dtype=float, where=counts))
        squares += _norm(part.value[counts]) ** 2
    if 10 * finite < size:
        return f"{name} is nearly all NaN or infinity"
    if size < _FEWEST_TO_VARY:
        return None
    if low <= 0 <= high:
        return f"{name} is zero, or within its rounding error of that"
    is_flat = squares - total**2 / finite < _HARDLY**2 * squares
    return f"{name} is nearly constant" if low <= high or is_flat else None


def _redrawn(operand: Operand, values: Array) -> Array:
    random, values = np.random.default_rng(0), widened(values)
    if operand.is_drawn:
        return random.standard_normal(values.shape, np.float32)
    return np.asarray(values.take(random.integers(0, values.size, values.shape, np.uint32)))


def _hardly_changes(output: Array, expected: Expected) -> bool:
    change = size = 0.0
    has_passed = True
    for piece, part in expected.parts():
        got = widened(output[piece])
        if (np.isfinite(got) != np.isfinite(part.value)).any():
            return False
        change += _norm(got - part.value.astype(float)) ** 2
        size += _norm(part.value) ** 2
        has_passed = has_passed and bool(part.passes(got).all())
    return has_passed or change < _HARDLY**2 * size


def _idle_inputs(
    problem: OpProblem, inputs: Tensors, expected: Mapping[str, Expected]
) -> Iterator[str]:
    fed = [each for each in problem.shape.inputs if each.role == "activation"]
    fed = [each for each in fed if inputs[each.name].size >= _FEWEST_TO_VARY]
    groups = [[each] for each in fed[: _MOST_TRIALS - 1]] + [fed[_MOST_TRIALS - 1 :]]
    for group in filter(None, groups):
        changed = {each.name: _redrawn(each, inputs[each.name]) for each in group}
        if all(np.array_equal(each, inputs[name]) for name, each in changed.items()):
            continue
        with suppress(Raised):
            outputs = outputs_of(problem.shape, inputs | changed)
            stored = {n: rounded(each, problem.tensors[n].dtype) for n, each in outputs.items()}
            if all(_hardly_changes(stored[name], each) for name, each in expected.items()):
                yield from changed


def weakness(problem: OpProblem, inputs: Tensors, expected: Mapping[str, Expected]) -> str | None:
    found = [text for name, each in expected.items() if (text := _of_the_result(name, each))]
    if len(found) < len(expected) and (idle := list(_idle_inputs(problem, inputs, expected))):
        found.append(f"the result hardly depends on {', '.join(idle)}")
    return "; ".join(found) or None
