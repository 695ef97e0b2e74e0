"""An ONNX model's graph, with its shapes inferred."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from dnnbench.core.arrays import Array
from dnnbench.core.errors import InputError, Unsupported, at, shorten
from dnnbench.core.layout import Dims
from dnnbench.core.values import parse_integer

_TYPES = {
    "FLOAT": "f32", "FLOAT16": "f16", "BFLOAT16": "bf16", "DOUBLE": "f64", "INT32": "s32",
    "INT8": "s8", "UINT8": "u8",
}  # fmt: skip
Node = Any


def _free_inputs(graph: Any) -> dict[str, Any]:
    """Their shapes, by name. Old models list their weights as inputs too."""
    given = {each.name for each in graph.initializer}
    return {
        each.name: each.type.tensor_type.shape for each in graph.input if each.name not in given
    }


def _set_shape(graph: Any, text: str) -> None:
    inputs, (name, _, value) = _free_inputs(graph), text.rpartition("=")
    sizes = [parse_integer(size.strip(), 1) for size in value.lower().replace(",", "x").split("x")]
    symbols = [dim for shape in inputs.values() for dim in shape.dim if dim.dim_param]
    named = [dim for dim in symbols if dim.dim_param == name]
    if named and len(sizes) == 1:
        for dim in named:
            dim.dim_value = sizes[0]
        return
    if name not in inputs and (name or len(inputs) != 1):
        known = ", ".join(dict.fromkeys([*inputs, *(dim.dim_param for dim in symbols)]))
        raise InputError(f"expected INPUT=1x3x224x224 or SYMBOL=8; the model has {known}")
    shape = inputs[name or next(iter(inputs))]
    if len(shape.dim) not in (0, len(sizes)):
        raise InputError(f"this input has {len(shape.dim)} dimensions")
    del shape.dim[:]
    for size in sizes:
        shape.dim.add().dim_value = size


def _load(path: Path, shapes: Sequence[str]) -> Any:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # protobuf's errors have no common base.
        raise InputError(f"{path} is not an ONNX model: {shorten(str(error))}") from None
    for text in (text for each in shapes for text in _separate(each)):
        with at(f"--shape {text}"):
            _set_shape(model.graph, text)
    for name, shape in _free_inputs(model.graph).items():
        if any(dim.dim_value <= 0 for dim in shape.dim):
            sizes = ", ".join(
                str(dim.dim_param or max(dim.dim_value, 0) or "?") for dim in shape.dim
            )
            raise InputError(
                f"the input {name} is [{sizes}]; give its sizes with --shape {name}=SIZExSIZE..., "
                "or a symbol's with --shape SYMBOL=SIZE"
            )
    if shapes:
        del model.graph.value_info[:]
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except Exception as error:
        raise InputError(f"cannot infer the shapes of {path}: {error}") from None


def _separate(text: str) -> list[str]:
    """`a=1,b=2` is two settings, and `a=1,3,8,8` is one."""
    parts = text.split(",")
    return parts if all("=" in part for part in parts) else [text]


class Graph:
    def __init__(self, path: Path, shapes: Sequence[str]) -> None:
        graph = _load(path, shapes)
        self.nodes: list[Node] = list(graph.node)
        self._producers = {name: node for node in self.nodes for name in node.output}
        self._consumers: dict[str, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self._consumers[name].append(node)
        for output in graph.output:
            self._consumers[output.name].append(None)
        self._initializers = {each.name: each for each in graph.initializer}
        described = (*graph.input, *graph.value_info, *graph.output)
        self._types = {each.name: each.type.tensor_type for each in described}

    def dims(self, name: str) -> Dims:
        if name in self._initializers:
            return tuple(self._initializers[name].dims)
        known = self._types.get(name)
        if (
            not known
            or not known.HasField("shape")
            or any(d.dim_value <= 0 for d in known.shape.dim)
        ):
            raise Unsupported("the shape of an input cannot be inferred")
        return tuple(dim.dim_value for dim in known.shape.dim)

    def dtype(self, name: str) -> str:
        known = self._initializers.get(name) or self._types.get(name)
        code = getattr(known, "data_type", 0) or getattr(known, "elem_type", 0)
        kind = next(
            (each for each, number in onnx.TensorProto.DataType.items() if number == code), ""
        )
        if kind not in _TYPES:
            raise Unsupported(f"data type {kind.lower() or code} is not implemented")
        return _TYPES[kind]

    def producer(self, name: str) -> Node | None:
        """Exporters pass a repeated tensor through Identity."""
        for _ in self.nodes:
            node = self._producers.get(name)
            if node is None or node.op_type != "Identity":
                return node
            name = node.input[0]
        return None

    @cached_property
    def _constants(self) -> set[str]:
        """Nodes come in the order of their dependencies."""
        known = {"", *self._initializers}
        for node in self.nodes:
            if known.issuperset(node.input):
                known.update(node.output)
        return known

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    def only_consumer(self, name: str) -> Node | None:
        return self._consumers[name][0] if len(self._consumers[name]) == 1 else None

    def constant(self, name: str) -> Array | None:
        """None if it is computed, or lies in another file."""
        for _ in self.nodes:
            node = self._producers.get(name)
            if node is None or node.op_type not in ("Identity", "Cast"):
                break
            name = node.input[0]
        tensor = self._initializers.get(name)
        if node := self._producers.get(name):
            tensor = attributes_of(node).get("value") if node.op_type == "Constant" else None
        if tensor is None or tensor.data_location == onnx.TensorProto.EXTERNAL:
            return None
        values: Array = onnx.numpy_helper.to_array(tensor)
        return values.ravel()


def attributes_of(node: Node) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def input_of(node: Node, position: int) -> str:
    """Empty for an optional input that is left out."""
    return str(node.input[position]) if position < len(node.input) else ""
