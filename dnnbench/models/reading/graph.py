"""A model as a list of nodes, with what is known of each tensor."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx

from dnnbench.core.arrays import Array
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims

_TYPES = {
    "FLOAT": "f32", "FLOAT16": "f16", "BFLOAT16": "bf16", "DOUBLE": "f64", "INT32": "s32",
    "INT8": "s8", "UINT8": "u8", "BOOL": "u8", "INT4": "s4", "UINT4": "u4",
    "FLOAT8E4M3FN": "f8_e4m3", "FLOAT8E5M2": "f8_e5m2", "FLOAT4E2M1": "f4_e2m1",
}  # fmt: skip
_TYPE_NAMES = {number: name for name, number in onnx.TensorProto.DataType.items()}
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
# They move no data.
VIEWS = (*RESHAPES, "Dropout", "Shape", "Size")
FURTHER_OUTPUT = "its outputs after the first are in no layer"
MISFIT = "its inputs or attributes do not fit together"


@dataclass(frozen=True)
class Value:
    """`code` is ONNX's number of its type. A constant does not depend on the values of the model's
    inputs, and a small one has its `array`."""

    code: int = 0
    dims: Dims | None = None
    is_constant: bool = False
    array: Array | None = None

    def as_type_of(self, other: "Value") -> "Value":
        return Value(other.code, self.dims, self.is_constant)


def known(array: Array) -> Value:
    return Value(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, True, array)


@dataclass(eq=False)
class Node:
    """`name` and `kind` are those of the model's node that it is, or is a part of. A `refusal`
    says why no layer can stand for it. One that `is_addressing` is no work of its own."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    name: str
    kind: str
    opset: int
    position: int = 0
    refusal: str = ""
    is_addressing: bool = False

    def input(self, position: int) -> str:
        """Empty for an optional input that is left out."""
        return self.inputs[position] if position < len(self.inputs) else ""

    def other_input(self, name: str) -> str:
        return self.inputs[self.inputs[0] == name]

    @property
    def output(self) -> str:
        return self.outputs[0]


@dataclass
class Graph:
    """`nodes` are those that have work to do in each call, in the order of their dependencies.
    `obscured_by` has, for a tensor of unknown shape, the operator at which that was lost."""

    values: dict[str, Value] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    outputs: set[str] = field(default_factory=set)
    producers: dict[str, Node] = field(default_factory=dict)
    consumers: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))
    obscured_by: dict[str, str] = field(default_factory=dict)
    remarks: set[str] = field(default_factory=set)

    def value(self, name: str) -> Value:
        return self.values.get(name) or Value()

    def add(self, node: Node) -> None:
        self.producers |= dict.fromkeys(filter(None, node.outputs), node)
        if not all(self.is_constant(name) for name in node.outputs if name):
            node.position = len(self.nodes)
            self.nodes.append(node)
            for name in dict.fromkeys(node.inputs):
                self.consumers[name].append(node)

    def truncate(self, count: int) -> None:
        """Takes back the nodes after the first `count`."""
        for node in self.nodes[count:]:
            for name in dict.fromkeys(node.inputs):
                self.consumers[name].remove(node)
        del self.nodes[count:]

    def derived(self, op: str, name: str, dims: Dims, **attributes: Any) -> str:
        """Names a tensor's values in the arrangement in which a problem takes them."""
        output, value = f"{name}#{len(self.values)}", self.value(name)
        self.values[output] = Value(value.code, dims, value.is_constant)
        self.producers[output] = Node(
            op, [name], [output], attributes, "", op, 0, is_addressing=True
        )
        return output

    def transposed(self, name: str, order: Sequence[int]) -> str:
        dims = tuple(self.dims(name)[dim] for dim in order)
        return self.derived("Transpose", name, dims, perm=list(order))

    def is_read(self, name: str) -> bool:
        return bool(name) and (name in self.outputs or bool(self.consumers[name]))

    def dims(self, name: str) -> Dims:
        if (dims := self.value(name).dims) is None:
            origin = self.obscured_by.get(name, "an input")
            raise Unsupported(f"its shapes follow from {origin}, and were not found without a run")
        return dims

    def elements(self, name: str) -> int:
        return math.prod(self.dims(name))

    def dtype(self, name: str) -> str:
        self.dims(name)
        if (kind := _TYPE_NAMES.get(self.value(name).code, "unknown")) not in _TYPES:
            raise Unsupported(f"data type {kind.lower()} is not implemented")
        return _TYPES[kind]

    def is_float(self, name: str) -> bool:
        return _TYPE_NAMES.get(self.value(name).code) in ("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE")

    def is_byte(self, name: str) -> bool:
        return _TYPE_NAMES.get(self.value(name).code) in ("INT8", "UINT8")

    def is_constant(self, name: str) -> bool:
        return self.value(name).is_constant

    def scalar(self, name: str) -> float | None:
        """Of a constant with one element."""
        array = self.value(name).array
        return None if array is None or array.size != 1 else float(array.item())

    def producer(self, name: str, op: str) -> Node | None:
        node = self.producers.get(name)
        return node if node and node.op == op else None

    def only_consumer(self, name: str) -> Node | None:
        readers = self.consumers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None
