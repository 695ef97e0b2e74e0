"""Inside a worker: runs a definition to learn its tensors, and the length of its sums."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.digests import digest_of
from dnnbench.core.errors import BadDefinition, SetupError
from dnnbench.core.host import available_memory
from dnnbench.core.user_code import files_beside
from dnnbench.definitions.calls import outputs_of
from dnnbench.definitions.file import Definition, Raised, load
from dnnbench.definitions.fills import as_stored, filled, structure_of
from dnnbench.definitions.frameworks import is_float
from dnnbench.definitions.problem import Operand, OpProblem, Signature

_NAME = re.compile(r"\w{1,60}", re.ASCII)
_PROBES, _ELEMENTS_PER_PROBE = 16, 4096
# A convolution's sum spans several axes, and is about this long at most.
_LONGEST_OVER_AXES = 4096
_loaded: set[Path] = set()


def survey(path: Path) -> tuple[dict[str, int | None], str]:
    """Its sizes with their defaults, and a mark of its text."""
    sizes = load(path, ()).default_sizes()
    _loaded.add(path)
    return sizes, digest_of([path, *files_beside(path)])


def preload(path: Path) -> None:
    """A worker that replaces another has yet to import the file's libraries."""
    if path not in _loaded:
        survey(path)


def _kind(name: str, values: Array) -> str:
    if not is_float(values) and values.dtype.kind not in "biu":
        raise BadDefinition(f"{name} holds {values.dtype}, and not real numbers")
    return "float" if is_float(values) else values.dtype.name


def _inputs(definition: Definition, given: Mapping[str, Any]) -> tuple[Operand, ...]:
    """Integers are constants, since new values could be no valid indices; unless all inputs are."""
    found = []
    for name, each in given.items():
        if isinstance(each, np.ndarray):
            found.append(
                Operand(name, each.shape, _kind(name, each), "constant", False, structure_of(each))
            )
        elif isinstance(each, tuple | list) and definition.takes_shapes:
            if not all(isinstance(size, int | np.integer) and size >= 0 for size in each):
                raise BadDefinition(f"the shape of {name} is {each}, and not one of whole numbers")
            found.append(Operand(name, tuple(map(int, each)), "float", "constant", True))
    fed = [each for each in found if each.name not in definition.weights]
    changing = [each for each in fed if each.is_float] or fed
    if not changing:
        raise BadDefinition("the definition has no input that is a shape or an array")
    return tuple(replace(e, role="activation") if e in changing else e for e in found)


def _check_operands(signature: Signature) -> None:
    operands = *signature.inputs, *signature.outputs
    names = [each.name for each in operands]
    for each in operands:
        if not _NAME.fullmatch(each.name) or names.count(each.name) > 1:
            raise BadDefinition(f"{each.name!r} cannot name a tensor; give each a name of its own")
        if not math.prod(each.shape):
            raise BadDefinition(f"{each.name} is empty: its shape is {each.shape}")
    if signature.bytes_needed > available_memory():
        raise MemoryError


def _differ(first: Tensors, second: Tensors) -> bool:
    """By more than the order of a threaded sum would explain."""
    return any(
        not np.allclose(each, second[name], 1e-3, 1e-3 * np.nanmax(np.abs(1.0 * each)), True)
        and not np.array_equal(each, second[name], equal_nan=True)
        for name, each in first.items()
    )


def _terms(signature: Signature, inputs: Tensors, outputs: Tensors) -> int:
    """If a result depends on n values, changing a share p of the values leaves (1 - p)^n of the
    results as they were."""
    floats = {e.name: inputs[e.name] for e in signature.inputs if e.is_float} or inputs
    largest = max(each.size for each in floats.values())
    probes, random = min(_PROBES, largest // _ELEMENTS_PER_PROBE + 1), np.random.default_rng(0)
    changed = dict(inputs)
    for name, each in floats.items():
        if is_float(each) and (each.ndim > 1 or each.size == largest):
            changed[name] = values = each.copy()
            values.flat[random.integers(0, each.size, max(1, probes * each.size // largest))] *= (
                0.875
            )
    try:
        again = outputs_of(signature, changed)
    except Raised:
        again = outputs
    share = max(np.mean(again[n].ravel() != each.ravel()) for n, each in outputs.items())
    if share > 0.25 and _differ(outputs, outputs_of(signature, inputs)):
        raise BadDefinition(
            "the definition gives another result each time; pass its random numbers in as an input"
        )
    axes = (extent for each in signature.inputs for extent in each.shape)
    fewest = min(each.size for each in outputs.values())
    longest = max(_LONGEST_OVER_AXES, largest // fewest, *axes)
    if 0 < share < 1:
        return min(longest, math.ceil(-math.log1p(-share) * largest / probes))
    return min(longest, sum(each.size for each in inputs.values()))


def _described(signature: Signature, seed: int) -> Signature:
    definition = load(signature.path, signature.sizes)
    given = definition.inputs(seed)
    operands = _inputs(definition, given)
    numbers = tuple((name, e) for name, e in given.items() if isinstance(e, int | float))
    signature = replace(signature, inputs=operands, numbers=numbers, is_torch=definition.is_torch)
    _check_operands(signature)
    inputs = filled(OpProblem(signature), "real", seed, given)
    del given
    copies = {
        e.name: inputs[e.name].astype("f4" if e.is_float else e.kind).reshape(e.shape)
        for e in operands
    }
    outputs = definition.call(copies)
    results = tuple(Operand(name, e.shape, _kind(name, e)) for name, e in outputs.items())
    if not results:
        raise BadDefinition("the definition returns nothing")
    _check_operands(replace(signature, outputs=results))
    for each in (each for each in results if not each.is_float):
        as_stored(outputs[each.name], each, each.spec("f32").dtype)
    mutated = tuple(
        name
        for name, each in copies.items()
        if not np.array_equal(each.ravel(), inputs[name].ravel(), equal_nan=True)
    )
    del copies
    signature = replace(signature, outputs=results, mutated=mutated, flops=definition.flops())
    outputs = {name: np.atleast_1d(each) for name, each in outputs.items()}
    return replace(signature, terms=_terms(signature, inputs, outputs))


def described(signature: Signature, seed: int) -> Signature:
    """Of one that has only its file and its sizes."""
    try:
        with np.errstate(all="ignore"):
            return _described(signature, seed)
    except (BadDefinition, SetupError) as error:
        return replace(signature, failure=("INVALID_ARGUMENTS", str(error)))
    except MemoryError:
        return replace(signature, failure=("SKIPPED", "Not enough RAM: give a smaller --size"))
