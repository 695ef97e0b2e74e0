"""How much memory a problem may take. The factors are bounds over measured peaks."""

import math

from dnnbench.core.pieces import MOST_ELEMENTS_KEPT, piece_share
from dnnbench.core.settings import Settings
from dnnbench.core.tensor import TensorSpec
from dnnbench.models.problem import ModelProblem
from dnnbench.spec.problem import Problem

# A product's tables have a few entries for each pixel, and planning them takes a few more.
_PER_PIXEL = 128
# Packed weights may be wider than the given ones, and are made through copies.
_PER_PACKED, _WINOGRAD_GROWTH = 8, 4
# Packing holds an input once more, with integers at twice their width.
_PER_COPIED = 2
# A value, its two bounds, whether it is free and whether it is wrong.
_PER_EXPECTED = 14
# A timed call's output is copied, and a failure needs the value and whether it is wrong.
_PER_DIAGNOSED = 5
# The new inputs of a later call, and the copies through which they are made.
_COPIES_OF_ACTIVATIONS = 2
# The reference's float64 copies: of the weights, and of the piece of the data that it works on.
_PER_WEIGHT, _PER_ELEMENT_OF_A_PIECE, _PER_UNCUT = 24, 64, 96
# A fill may draw its values in a wider type.
_PER_DRAWN = 6
# A runtime holds weights as they were read, as it parsed them, and packed.
_COPIES_OF_A_MODEL = 3


def _backend_bytes(problem: Problem, data: list[TensorSpec], weights: int) -> int:
    specs = problem.tensors.values()
    stored = sum(spec.bytes * spec.layout().size // max(1, spec.elements) for spec in specs)
    copies = sum(
        max(spec.bytes, spec.elements * _PER_COPIED) if not spec.is_written else spec.bytes
        for spec in data
        if not spec.is_written or not spec.is_any
    )
    pixels = max(spec.elements // max(1, math.prod(spec.dims[1:2])) for spec in data)
    packed = weights * _PER_PACKED * (1 + _WINOGRAD_GROWTH * problem.may_transform_weights)
    return stored + copies + packed + pixels * _PER_PIXEL * bool(weights)


def model_bytes(problem: ModelProblem, runtimes: int) -> int:
    """Only a run can tell what its activations take."""
    if problem.format == "gguf":
        return runtimes * problem.file_bytes  # It is mapped, and at most repacked.
    return _COPIES_OF_A_MODEL * runtimes * max(problem.file_bytes, problem.touched_bytes)


def memory_needed(problem: Problem, settings: Settings, backends: int) -> int:
    specs = problem.tensors.values()
    inputs = [spec for spec in specs if spec.is_read]
    data = [spec for spec in specs if spec.is_data]
    weights = sum(spec.elements for spec in specs if spec.name.endswith("wei"))
    given = sum(max(spec.bytes, spec.elements) for spec in inputs)
    needed = given + backends * _backend_bytes(problem, data, weights)
    if backends > 1 or settings.times:
        needed += given  # On its way to a backend's own process.
    # These are never held at once.
    passing = [0]
    if settings.checks or any(spec.dtype in ("bf16", "f16") for spec in inputs):
        passing.append(_PER_DRAWN * max(spec.elements for spec in inputs))
    if settings.checks or settings.times:
        fresh = sum(max(s.bytes, s.elements) for s in inputs if s.name in problem.activations)
        passing.append(_COPIES_OF_ACTIVATIONS * fresh)
    if settings.checks or settings.dump:
        elements = sum(spec.elements for spec in data)
        piece = int(elements * max(piece_share(spec.dims, elements) for spec in data))
        for count in (spec.elements for spec in specs if spec.is_written):
            passing.append(count * _PER_DIAGNOSED)
            needed += count * _PER_EXPECTED * (count <= MOST_ELEMENTS_KEPT)
        if (first := problem.first_uncut_dim) is not None:
            needed += _PER_UNCUT * max(math.prod(spec.dims[first:]) for spec in data)
        needed += weights * _PER_WEIGHT + piece * _PER_ELEMENT_OF_A_PIECE
    return needed + max(passing)
