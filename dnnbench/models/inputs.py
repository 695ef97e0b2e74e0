"""Where each input's values come from: the user, the shapes, or a random draw."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype

from dnnbench.core.arrays import Array
from dnnbench.core.digests import digest_of, mark_of
from dnnbench.core.errors import InputError, at
from dnnbench.core.layout import Dims
from dnnbench.models.file import bytes_of
from dnnbench.models.given import Given, read_arrays
from dnnbench.models.graphs import all_nodes, attributes_of
from dnnbench.models.problem import Input, ModelProblem, escaped
from dnnbench.models.shapes import Model

RANDOM_OPERATORS = frozenset(
    ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli",
     "Multinomial")
)  # fmt: skip
_THRESHOLDS = re.compile(
    "Bernoulli|Multinomial|ArgM|TopK|NonMax|NonZero|Round|Floor|Ceil|Sign|Greater|Less|Hardmax|Quantize|QLinear|MoE"
)
_LENGTH = re.compile(r"(?P<of>.*?)[_.]?(?:len|lens|length|lengths)", re.IGNORECASE)
_ANY_SEQUENCE = ("", "seq", "sequence", "input", "src", "source")
_PASS_INDICES_ON = ("Reshape", "Unsqueeze", "Squeeze", "Flatten", "Identity", "Cast")
_NOT_NUMBERS = (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING)


def _check_fits(values: Array, code: int) -> None:
    """Floats are rounded to the input's type. Integers must fit it."""
    with np.errstate(all="ignore"):
        result = values.astype(tensor_dtype_to_np_dtype(code))
    if result.dtype.kind in "biu" and not np.array_equal(result, values):
        unfit = values[result != values].flat[0]
        raise InputError(f"it takes {result.dtype}, which cannot hold {unfit}")


def _table_rows(model: Model, name: str) -> int | None:
    """Of the smallest embedding that this input is looked up in."""
    graph, aliases, rows = model.file.proto.graph, {name}, []
    tables = {each.name: each.dims for each in graph.initializer if each.dims}
    for node in all_nodes(graph):
        first, *others = map(str, [*node.input, "", ""])
        if node.op_type == "DequantizeLinear" and first in tables:
            tables[node.output[0]] = tables[first]
        elif node.op_type in _PASS_INDICES_ON and first in aliases:
            aliases.update(node.output)
        elif node.op_type.startswith("Gather") and first in tables and others[0] in aliases:
            rows.append(tables[first][attributes_of(node).get("axis", 0)])
        elif node.op_type == "EmbedLayerNormalization" and first in aliases:
            rows += tables.get(others[1], ())[:1]
    return min(rows, default=None)


def _length_of(model: Model, name: str, dims: Dims) -> int | None:
    """For an input that says how much of another one is used: all of it."""
    if name in model.symbols and math.prod(dims) == 1:
        return model.symbols[name]
    if not (match := _LENGTH.fullmatch(name)):
        return None
    shaped = {other: d for other, d in model.input_dims.items() if d and len(d) > 1}
    if match["of"] in shaped:
        shaped = {match["of"]: shaped[match["of"]]}
    elif match["of"].lower() not in _ANY_SEQUENCE or not dims:
        return None
    sizes = set[int]()
    for other, own in shaped.items():
        if math.prod(dims) == own[0]:
            stated = zip(own[1:], (model.stated[other] or own)[1:], strict=True)
            sizes.update([size for size, was in stated if isinstance(was, str)] or own[1:])
    return sizes.pop() if len(sizes) == 1 else None


def _first_position(model: Model, count: int) -> int:
    """A mask covers the cached tokens too."""
    masks = (dims for name, dims in model.input_dims.items() if "mask" in name.lower() and dims)
    return max(0, max((dims[-1] for dims in masks), default=count) - count)


def _not_given(model: Model, name: str, code: int, dims: Dims) -> Input:
    dtype, lower = tensor_dtype_to_np_dtype(code), name.lower()
    if dtype.kind not in "biu":
        return Input(name, code, dims, *(("constant", (1,)) if "mask" in lower else ("normal", ())))
    if "mask" in lower:
        return Input(name, code, dims, "derived", (1,))
    if "position" in lower and dims and dtype.kind != "b":
        return Input(name, code, dims, "positions", (_first_position(model, dims[-1]),))
    if dtype.kind != "b" and (length := _length_of(model, name, dims)) is not None:
        return Input(name, code, dims, "derived", (length,))
    rows = _table_rows(model, name) or (dtype.itemsize == 1 and dtype.kind != "b" and 128)
    return Input(name, code, dims, *(("indices", (rows,)) if rows else ("constant", (1,))))


def _input(model: Model, given: Given, name: str, code: int, dims: Dims) -> Input:
    if name in given.values:
        with at(f"--input {name}"):
            values, count = given.values[name], math.prod(dims)
            if len(values) not in (1, count):
                raise InputError(f"it is {list(dims)}, and takes {count} values, not {len(values)}")
            _check_fits(np.array(values), code)
        return Input(name, code, dims, "values", values)
    if name in given.arrays:
        with at(f"--inputs {given.inputs}: {name}"):
            _check_fits(given.arrays[name], code)
        return Input(name, code, dims, "file")
    return _not_given(model, name, code, dims)


def _refusals(model: Model) -> Iterator[str]:
    for file in sorted(model.file.external_files):
        if not file.is_file():
            yield f"its weights in {file.name} are missing; put that file beside the model"
    for name, described in model.inputs.items():
        code = described.type.tensor_type.elem_type
        if code in _NOT_NUMBERS or code not in onnx.helper.get_all_tensor_dtypes():
            yield f"its input {name} is no tensor of numbers"
        elif model.input_dims[name] is None:
            yield f"its input {name} has no shape; give one with --shape {name}=SIZExSIZE..."


def _words(model: Model, given: Given) -> Iterator[str]:
    yield from model.shape_words()
    yield from [f"--inputs={escaped(given.inputs or '')}"] * bool(given.arrays)
    for name in filter(given.values.__contains__, model.inputs):
        shown = (repr(value).removesuffix(".0") for value in given.values[name])
        yield f"--input={escaped(name)}={','.join(shown)}"


def whole_problem(model: Model, given: Given, typed: str) -> ModelProblem:
    file, refusal, inputs = model.file, next(_refusals(model), None), list[Input]()
    for name, dims in () if refusal else model.input_dims.items():
        code = model.inputs[name].type.tensor_type.elem_type
        inputs.append(_input(model, given, name, code, dims or ()))
    files = [each for each in (file.path, *file.external_files) if each.is_file()]
    folders = [each.parent for each in file.external_files] or [file.path.parent.resolve()]
    inputs_digest = digest_of([Path(given.inputs)] if given.inputs else [])
    return ModelProblem(
        typed, file.path.absolute(), Path(os.path.commonpath(folders)), tuple(inputs),
        Path(given.inputs).absolute() if given.inputs else None,
        tuple(each.name for each in file.proto.graph.output), tuple(_words(model, given)),
        tuple(model.symbols.items()), sum(each.stat().st_size for each in files),
        file.touched_bytes() + sum(bytes_of(each.code, each.dims) for each in inputs),
        draws_noise=not RANDOM_OPERATORS.isdisjoint(file.operators),
        has_thresholds=any(map(_THRESHOLDS.search, file.operators)),
        has_functions=file.has_functions, digest=mark_of(file.digest, inputs_digest),
        refusal=refusal, resized=next(iter(model.resized), None),
    )  # fmt: skip


def _drawn(each: Input, generator: np.random.Generator) -> Array:
    if each.recipe == "normal":
        return generator.standard_normal(each.dims, np.float32)
    if each.recipe == "indices":
        return generator.integers(int(each.numbers[0]), size=each.dims)
    if each.recipe == "positions":
        return np.broadcast_to(np.arange(each.dims[-1]) + each.numbers[0], each.dims)
    values = np.array(each.numbers)
    return np.full(each.dims, values[0]) if values.size == 1 else values.reshape(each.dims)


def feeds_of(problem: ModelProblem, seed: int = 0) -> dict[str, Array]:
    """An input's values do not depend on the recipes of the others."""
    is_read = any(each.recipe == "file" for each in problem.inputs)
    arrays = read_arrays(problem.inputs_path) if problem.inputs_path and is_read else {}
    feeds = {}
    for number, each in enumerate(problem.inputs):
        generator = np.random.default_rng((seed, number))
        values = arrays.get(each.name) if each.recipe == "file" else _drawn(each, generator)
        if values is None or np.shape(values) != each.dims:
            raise InputError(f"{problem.inputs_path} has changed since the run began")
        feeds[each.name] = np.array(values, tensor_dtype_to_np_dtype(each.code), order="C")
    return feeds
