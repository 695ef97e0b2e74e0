"""Finds each tensor's shape, node by node, and computes the constants that shapes depend on."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dnnbench.core.arrays import Array
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.sets.importing.onnx_model.expansions import EXPANSIONS, Parts
from dnnbench.sets.importing.onnx_model.graph import Graph, Node, Value
from dnnbench.sets.importing.onnx_model.loading import Model, sizes_of, subgraphs

_LARGEST_KEPT, _LARGEST_SHAPE = 1 << 16, 1 << 10
_WIDEST_ELEMENT = 8
_SHAPE_ARITHMETIC = (
    "Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "Concat", "ConstantOfShape", "CumSum",
    "Div", "Equal", "Expand", "Flatten", "Floor", "Gather", "GatherElements", "GatherND", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Pad",
    "Pow", "Range", "Reciprocal", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "Reshape",
    "Round", "ScatterND", "Slice", "Split", "Sqrt", "Squeeze", "Sub", "Tile", "Transpose",
    "Unsqueeze", "Where",
)  # fmt: skip
_ONNX_DOMAINS = ("", "ai.onnx")
_EXPANDED_OPSET = 21
Scope = MutableMapping[str, str]
"""The name in the graph of each tensor that goes by another in the model."""
Observed = Mapping[str, list[Value]]
"""The outputs that nodes had in a run, by the nodes' names."""


def _known(array: Array) -> Value:
    return Value(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, True, array)


def _captured(proto: Any) -> Iterator[str]:
    """All that its subgraphs read."""
    for node in (node for graph in subgraphs(proto) for node in graph.node):
        yield from (*node.input, *_captured(node))


class Inference:
    def __init__(self, model: Model, observed: Observed) -> None:
        self._model, self._observed, self.graph = model, observed, Graph()
        imports = model.proto.opset_import
        self._opset = next((o.version for o in imports if o.domain in _ONNX_DOMAINS), 1)
        main, scope = model.proto.graph, dict[str, str]()
        self._declared = {each.name: each for each in (*main.value_info, *main.output)}
        for name, each in model.inputs.items():
            self.graph.values[name] = Value(each.type.tensor_type.elem_type, model.input_dims[name])
        self._walk(main, scope, "")
        self.graph.outputs = {scope.get(each.name, each.name) for each in main.output}

    def _stored(self, tensor: Any) -> Value:
        elements = math.prod(tensor.dims)
        is_small = 0 <= elements <= _LARGEST_KEPT
        array = self._model.array_of(tensor, elements * _WIDEST_ELEMENT) if is_small else None
        return Value(tensor.data_type, tuple(tensor.dims), True, array)

    def _walk(self, graph: Any, scope: Scope, prefix: str) -> None:
        """Two subgraphs may use the same names, so theirs get a prefix."""
        for tensor in graph.initializer:
            scope[tensor.name] = prefix + tensor.name
            self.graph.values[prefix + tensor.name] = self._stored(tensor)
        for proto in graph.node:
            inputs = [scope.get(name, name) for name in proto.input]
            condition = self.graph.scalar(inputs[0]) if proto.op_type == "If" else None
            if condition is not None:
                self._inline(proto, "then_branch" if condition else "else_branch", scope, prefix)
            elif proto.op_type in ("Identity", "Dropout"):
                scope[proto.output[0]] = inputs[0]
            else:
                inputs += [scope.get(name, name) for name in _captured(proto)]
                outputs = [name and prefix + name for name in proto.output]
                scope.update(zip(proto.output, outputs, strict=True))
                self._add(proto, inputs, outputs)

    def _inline(self, proto: Any, which: str, scope: Scope, prefix: str) -> None:
        branch = helper.get_node_attr_value(proto, which)
        inner = ChainMap(dict[str, str](), scope)
        self._walk(branch, inner, f"{prefix}{proto.output[0]}/")
        results = (inner.get(each.name, each.name) for each in branch.output)
        scope.update(zip(proto.output, results, strict=True))

    def _add(self, proto: Any, inputs: list[str], outputs: list[str]) -> None:
        attributes = {each.name: helper.get_attribute_value(each) for each in proto.attribute}
        kind, is_own = proto.op_type, proto.domain in _ONNX_DOMAINS
        op = kind if is_own else f"{proto.domain}.{kind}"
        node = Node(op, inputs, outputs, attributes, proto.name, kind, self._opset)
        if (is_own or proto.domain == "com.microsoft") and kind in EXPANSIONS:
            before = len(self.graph.nodes)
            with suppress(Unsupported, LookupError, ValueError, TypeError, ArithmeticError):
                EXPANSIONS[kind](Parts(self.graph, node, self._add_part))
                return
            if len(self.graph.nodes) > before:
                return
        self._record(node, self._inferred(node, proto))

    def _add_part(self, node: Node, values: list[Value] | None) -> None:
        node.opset = _EXPANDED_OPSET
        if values is None:
            proto = helper.make_node(node.op, node.inputs, node.outputs, **node.attributes)
            values = self._inferred(node, proto)
        self._record(node, values)

    def _record(self, node: Node, values: Iterable[Value]) -> None:
        graph, found = self.graph, iter(values)
        is_constant = all(graph.is_constant(name) for name in node.inputs if name)
        is_constant &= not node.op.startswith("Random")
        observed = iter(self._observed.get(node.name, ()) if node.op.endswith(node.kind) else ())
        for name in node.outputs:
            value, seen = next(found, Value()), next(observed, None) if name else None
            value = value if value.dims is not None else seen or self._as_declared(name, value)
            graph.values[name] = replace(value, is_constant=is_constant or value.is_constant)
        graph.values.pop("", None)
        graph.add(node)

    def _as_declared(self, name: str, otherwise: Value) -> Value:
        if name not in self._declared or self._model.is_resized:
            return otherwise
        declared = self._declared[name]
        return Value(declared.type.tensor_type.elem_type, self._model.dims_of(sizes_of(declared)))

    def _inferred(self, node: Node, proto: Any) -> list[Value]:
        given = [self.graph.value(name) for name in node.inputs]
        if node.op == "Constant":
            return [self._constant(node)]
        if node.op in ("Shape", "Size") and (dims := given[0].dims) is not None:
            part = dims[node.attributes.get("start", 0) : node.attributes.get("end")]
            return [_known(np.array(part if node.op == "Shape" else math.prod(dims), np.int64))]
        if subgraphs(proto):
            return []
        by_name = {name: value for name, value in zip(proto.input, given, strict=True) if name}
        values = _by_schema(node, proto, by_name)
        if node.op == "Reshape" and values:
            self._check_reshape(node, given[0].dims, values[0].dims)
        is_small = all(v.dims is not None and math.prod(v.dims) <= _LARGEST_KEPT for v in values)
        arrays = {name: each.array for name, each in by_name.items() if each.array is not None}
        if node.op in _SHAPE_ARITHMETIC and values and is_small and len(arrays) == len(by_name):
            return _computed(node, proto, arrays) or values
        return values

    def _check_reshape(self, node: Node, before: Dims | None, after: Dims | None) -> None:
        if before is not None and after is not None and math.prod(before) != math.prod(after):
            raise InputError(
                f"{self._model.path}: the node {node.name} reshapes {list(before)} to "
                f"{list(after)}. The model was exported for other sizes; give those with --shape, "
                "or export it with dynamic axes"
            )

    def _constant(self, node: Node) -> Value:
        ((form, content),) = node.attributes.items()
        if form == "value":
            return self._stored(content)
        if form.startswith(("value_float", "value_int")):
            return _known(np.array(content, np.float32 if "float" in form else np.int64))
        return Value(is_constant=True)


def _by_schema(node: Node, proto: Any, given: Mapping[str, Value]) -> list[Value]:
    if any(each.dims is None for each in given.values()):
        return []
    if node.op in ("BatchNormalization", "GroupNormalization", "PRelu"):
        # Some versions of these have no inference.
        first = next(iter(given.values()))
        return [Value(first.code, first.dims)]
    types = {name: helper.make_tensor_type_proto(v.code, v.dims) for name, v in given.items()}
    data = {
        name: numpy_helper.from_array(each.array)
        for name, each in given.items()
        if each.array is not None and each.array.size <= _LARGEST_SHAPE
    }
    try:
        found = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op, node.opset), proto, types, data,
            opset_imports=[helper.make_opsetid("", node.opset)],
        )  # fmt: skip
    except Exception:  # The C++ behind it raises many kinds.
        return []
    values = []
    for tensor in (found.get(name, onnx.TypeProto()).tensor_type for name in proto.output):
        dims = tuple(d.dim_value if d.HasField("dim_value") else -1 for d in tensor.shape.dim)
        is_known = tensor.HasField("shape") and min(dims, default=0) >= 0
        values.append(Value(tensor.elem_type, dims if is_known else None))
    return values


def _computed(node: Node, proto: Any, arrays: Mapping[str, Array]) -> list[Value]:
    from onnx.reference import ReferenceEvaluator  # Slow to import, and often not needed.

    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(proto, opsets={"": node.opset}).run(None, arrays)
        return [_known(np.asarray(each)) for each in results]
    except Exception:  # As many kinds as it has operators.
        return []
