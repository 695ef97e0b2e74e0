"""A graph without the nodes that only change how a tensor is stored, such as Q, DQ and Cast. A
model and its quantized form have nearly the same skeleton."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import onnx
from onnx import TensorProto, helper

from dnnbench.models.graphs import GraphIndex, attributes_of, tensors_read

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
DYNAMIC_QUANTIZE = "DynamicQuantizeLinear"
MAKES_NO_TENSOR = re.compile(
    "Sequence(?!At|Length)(?<!FromSequence)(?<!ReverseSequence)|^Optional$"
)
FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_QUANTIZED_FORM = re.compile("^(QLinear|DynamicQuantize|Q(?=Gemm|Att))|(Integer(ToFloat)?|NBits)$")
# Each of their inputs is followed by its scale and its zero point.
_TAKES_SCALES = re.compile(f"^(QLinear|QGemm|{DEQUANTIZE})")
KEEP_THE_SCALE = (
    "MaxPool", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Resize", "Split", "Pad",
)  # fmt: skip


@dataclass(frozen=True)
class Probe:
    """A tensor that is compared. One of integers has the names of its `scale` and zero point, and
    is read and written as floats. `code` is ONNX's number of those values' type, or 0."""

    name: str
    code: int
    scale: tuple[str, ...] = ()


class Operation(NamedTuple):
    """What makes a value: the float form of an operator, which result it is, and from what."""

    op: str
    result: int
    inputs: tuple[str, ...]


def _types(model: Any) -> dict[str, int]:
    """Inference stops at operators that are not ONNX's own."""
    try:
        graph = onnx.shape_inference.infer_shapes(model).graph
    except onnx.shape_inference.InferenceError:
        graph = model.graph
    described = (*graph.value_info, *graph.input, *graph.output)
    types = {each.name: each.type.tensor_type.elem_type for each in described}
    return types | {each.name: each.data_type for each in graph.initializer}


class Skeleton:
    """A value goes by the name of the first tensor that holds it. `values` has the value of each
    tensor, `operations` what makes each value, and `readers` the values that are made from it."""

    def __init__(self, model: Any) -> None:
        graph = model.graph
        self.model, self.index, self._types = model, GraphIndex(graph), _types(model)
        self.stored = {each.name: each for each in graph.initializer} | {
            node.output[0]: attributes_of(node)["value"]
            for node in graph.node
            if node.op_type == "Constant" and "value" in attributes_of(node)
        }
        self.inputs = [each.name for each in graph.input if each.name not in self.stored]
        self.outputs = [each.name for each in graph.output]
        self.values = {name: name for name in self.inputs}
        self.operations: dict[str, Operation] = {}
        self.readers = defaultdict[str, list[str]](list)
        self._scales: dict[str, tuple[str, ...]] = {}
        self._parameters, self._sizes = set(self.index.constants), set[str]()
        for node in reversed(graph.node):
            self._find_scales(node)
        for node in graph.node:
            self._add(node)
        self._outputs = {self.values.get(name): name for name in self.outputs}

    def _find_scales(self, node: Any) -> None:
        if node.op_type in KEEP_THE_SCALE and node.output[0] in self._scales:
            self._scales[node.input[0]] = self._scales[node.output[0]]
        for place, name in enumerate(node.input if _TAKES_SCALES.match(node.op_type) else ()):
            pair = [self.stored.get(each) for each in node.input[place + 1 : place + 3]]
            is_pair = len(pair) == 2 and all(t is not None and math.prod(t.dims) == 1 for t in pair)
            if is_pair and name not in self.index.constants:
                self._scales[name] = tuple(node.input[place + 1 : place + 3])

    def _producer(self, name: str) -> Any:
        return self.index.nodes.get(self.index.producers.get(name, ""), onnx.NodeProto())

    def _only_recodes(self, node: Any, variables: list[str]) -> bool:
        """The integers of a product become floats through a Cast, a Mul, and a bias's Add."""
        if len(variables) != 1 or variables[0] != node.input[0]:
            return False
        before, source = self._producer(node.input[0]), self._producer(self.values[node.input[0]])
        if node.op_type == "Cast":
            is_real = before.op_type.endswith("Integer") or self.is_float(node.input[0])
            return is_real and attributes_of(node)["to"] in FLOATS
        if node.op_type == "Mul":
            return bool(before.op_type == "Cast" and source.op_type.endswith("Integer"))
        if node.op_type == "Add":
            return (before.op_type, source.op_type) == ("Mul", "ConvInteger")
        return node.op_type in (QUANTIZE, DEQUANTIZE, DYNAMIC_QUANTIZE, "Identity")

    def _add(self, node: Any) -> None:
        read, results = tensors_read(node), [name for name in node.output if name]
        variables = [name for name in read if name in self.values]
        is_integer = not any(self.is_float(name) or name in self._scales for name in results)
        if self._parameters.issuperset(read) and not node.op_type.startswith("Random"):
            self._parameters.update(results)
        elif node.op_type in ("Shape", "Size") or (is_integer and not variables):
            self._sizes.update(results)
        elif self._only_recodes(node, variables):
            self.values[results[0]] = self.values[variables[0]]
            self._parameters.update(results[1:])
        else:
            op = _QUANTIZED_FORM.sub("", node.op_type)
            inputs = tuple(self.values[name] for name in variables)
            for place, name in enumerate(results):
                self.values[name], self.operations[name] = name, Operation(op, place, inputs)
                for each in dict.fromkeys(inputs):
                    self.readers[each].append(name)

    def is_float(self, name: str) -> bool:
        """Or may be."""
        op = self._producer(name).op_type
        if code := self._types.get(name):
            return code in FLOATS
        is_integer = name in self._scales or op.endswith("Integer") or op.startswith("Q")
        return not is_integer and not MAKES_NO_TENSOR.search(op)

    def probe_of(self, name: str) -> Probe:
        if scale := self._scales.get(name):
            return Probe(name, self.stored[scale[0]].data_type, scale)
        return Probe(name, self._types.get(name, 0))

    def probe(self, value: str) -> Probe | None:
        """The form in which later layers get the value. None if it is no real number."""
        name = self._outputs.get(value, value)
        while name not in self.outputs and len(readers := self.index.readers[name]) == 1:
            reader = self.index.nodes[readers[0]]
            is_rounded = self._producer(name).op_type == QUANTIZE and name in self._scales
            is_recoded = self.values.get(reader.output[0]) == value
            if is_rounded or not is_recoded or reader.op_type == DYNAMIC_QUANTIZE:
                break
            if reader.op_type == QUANTIZE and not self._leads_to_floats(reader.output[0]):
                break
            name = reader.output[0]
        return self.probe_of(name) if name in self._scales or self.is_float(name) else None

    def _leads_to_floats(self, name: str) -> bool:
        readers = self.index.operators(self.index.readers[name])
        return name in self._scales or readers == [DEQUANTIZE]

    def is_read_by(self, name: str, op: str) -> bool:
        return op in self.index.operators(self.index.readers[name])


def float_name(probe: Probe) -> str:
    return f"{probe.name}/as_floats" if probe.scale else probe.name


def converter(op: str, source: str, result: str, *scale: str, **attributes: Any) -> Any:
    return helper.make_node(op, [source, *scale], [result], f"{result}/{op}", **attributes)
