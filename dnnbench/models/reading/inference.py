"""Finds each tensor's shape, node by node, and computes the constants that shapes depend on."""

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dnnbench.core.arrays import Array
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.models.file import LARGEST_KEPT
from dnnbench.models.graphs import ONNX_DOMAINS, attributes_of, captured, opset_of, subgraphs
from dnnbench.models.reading.expansions import Expansion, expansion_of
from dnnbench.models.reading.graph import (
    FURTHER_OUTPUT,
    MISFIT,
    RESHAPES,
    Graph,
    Node,
    Value,
    known,
)
from dnnbench.models.reading.parts import LEFT_OUT, Parts
from dnnbench.models.reading.windows import axes_of_window, result_dims
from dnnbench.models.shapes import Model, sizes_of

_LARGEST_SHAPE = 1 << 10
_WIDEST_ELEMENT = 8
_SHAPE_ARITHMETIC = (
    "Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "Concat", "ConstantOfShape", "CumSum",
    "Div", "Equal", "Expand", "Floor", "Gather", "GatherElements", "GatherND", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Pad",
    "Pow", "Range", "Reciprocal", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "Round",
    "ScatterND", "Sign", "Slice", "Split", "Sqrt", "Sub", "Tile", "Transpose", "Where", "Xor",
)  # fmt: skip
_WINDOWS = ("MaxPool", "AveragePool", "LpPool", "ConvTranspose")
# Some versions of these have no inference, and a scatter's other inputs may depend on data.
_SHAPED_AS_FIRST = (
    "BatchNormalization", "GroupNormalization", "PRelu", "Scatter", "ScatterElements", "ScatterND"
)  # fmt: skip
_INFERRING_OPSET = 16
_EXPANDED_OPSET = 21
Scope = MutableMapping[str, str]
"""The name in the graph of each tensor that goes by another in the model."""
Observed = Mapping[str, list[Value]]
"""The outputs that nodes had in a run, by the nodes' names."""


class Inference:
    def __init__(self, model: Model, observed: Observed) -> None:
        self._model, self._observed, self.graph = model, observed, Graph()
        self._opset = opset_of(model.file.proto)
        main, scope = model.file.proto.graph, dict[str, str]()
        self._declared = {each.name: each for each in (*main.value_info, *main.output)}
        for name, each in model.inputs.items():
            self.graph.values[name] = Value(each.type.tensor_type.elem_type, model.input_dims[name])
        self._walk(main, scope, "")
        self.graph.outputs = {scope.get(each.name, each.name) for each in main.output}

    def _stored(self, tensor: Any) -> Value:
        elements = math.prod(tensor.dims)
        is_small = 0 <= elements <= LARGEST_KEPT
        array = self._model.file.array_of(tensor, elements * _WIDEST_ELEMENT) if is_small else None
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
            elif proto.op_type == "Identity":
                scope[proto.output[0]] = inputs[0]
            elif proto.op_type == "Dropout" and not self._trains(inputs):
                scope[proto.output[0]] = inputs[0]
                for mask in filter(None, proto.output[1:]):
                    dims = self.graph.value(inputs[0]).dims
                    scope[mask] = prefix + mask
                    self.graph.values[scope[mask]] = Value(onnx.TensorProto.BOOL, dims, True)
            else:
                inputs += [scope.get(name, name) for name in captured(proto)]
                outputs = [name and prefix + name for name in proto.output]
                scope.update(zip(proto.output, outputs, strict=True))
                self._add(proto, inputs, outputs)

    def _trains(self, inputs: list[str]) -> bool:
        """Of a Dropout, whose third input says so."""
        return any(self.graph.scalar(name) != 0 for name in inputs[2:] if name)

    def _inline(self, proto: Any, which: str, scope: Scope, prefix: str) -> None:
        branch = helper.get_node_attr_value(proto, which)
        inner = ChainMap(dict[str, str](), scope)
        self._walk(branch, inner, f"{prefix}{proto.output[0]}/")
        results = (inner.get(each.name, each.name) for each in branch.output)
        scope.update(zip(proto.output, results, strict=True))

    def _add(self, proto: Any, inputs: list[str], outputs: list[str]) -> None:
        kind, is_own = proto.op_type, proto.domain in ONNX_DOMAINS
        op = kind if is_own else f"{proto.domain}.{kind}"
        node = Node(op, inputs, outputs, attributes_of(proto), proto.name, kind, self._opset)
        if op == "Dropout":
            node.refusal = "dropout in training is not implemented"
        if expansion := expansion_of(node):
            node.refusal = self._expand(node, expansion)
            if not node.refusal:
                return
        self._record(node, self._inferred(node, proto))

    def _expand(self, node: Node, expansion: Expansion) -> str:
        """Adds its parts, or else returns why not."""
        graph, before, stated = self.graph, len(self.graph.nodes), self._stated(node)
        parts = Parts(graph, node, self._add_part, stated)
        try:
            for name in filter(None, node.inputs):
                graph.dims(name)
            expansion(parts)
        except (Unsupported, LookupError, ValueError, TypeError, ArithmeticError) as error:
            graph.truncate(before)
            return str(error) if isinstance(error, Unsupported) else MISFIT
        for position, name in enumerate(node.outputs):
            if name and name not in graph.producers:
                parts.add(LEFT_OUT, *node.inputs, gives=position, value=stated[position])
                parts.refused(name, FURTHER_OUTPUT)
        return ""

    def _add_part(self, node: Node, values: list[Value] | None) -> None:
        node.opset = _EXPANDED_OPSET
        if values is None:
            proto = helper.make_node(node.op, node.inputs, node.outputs, **node.attributes)
            values = self._inferred(node, proto)
            if not values or values[0].dims is None:
                raise Unsupported(MISFIT)
        self._record(node, values)

    def _record(self, node: Node, values: Iterable[Value]) -> None:
        graph, found = self.graph, iter(values)
        is_constant = all(graph.is_constant(name) for name in node.inputs if name)
        is_constant &= not node.op.startswith("Random")
        origins = (graph.obscured_by[name] for name in node.inputs if name in graph.obscured_by)
        origin = next(origins, node.kind)
        for name, stated in zip(node.outputs, self._stated(node), strict=True):
            value = next(found, Value())
            value = value if value.dims is not None or not stated.code else stated
            graph.values[name] = replace(value, is_constant=is_constant or value.is_constant)
            if name and value.dims is None:
                graph.obscured_by[name] = origin
        graph.values.pop("", None)
        graph.add(node)

    def _stated(self, node: Node) -> list[Value]:
        """Its outputs as a run has shown them, or else as the model declares them."""
        observed = iter(self._observed.get(node.name, ()) if node.op.endswith(node.kind) else ())
        return [
            (next(observed, None) if name else None) or self._as_declared(name)
            for name in node.outputs
        ]

    def _as_declared(self, name: str) -> Value:
        if name not in self._declared or self._model.resized:
            return Value()
        declared = self._declared[name]
        return Value(declared.type.tensor_type.elem_type, self._model.dims_of(sizes_of(declared)))

    def _inferred(self, node: Node, proto: Any) -> list[Value]:
        given = [self.graph.value(name) for name in node.inputs]
        if node.op == "Constant":
            return [self._constant(node)]
        if node.op in ("Shape", "Size") and (dims := given[0].dims) is not None:
            part = dims[node.attributes.get("start", 0) : node.attributes.get("end")]
            return [known(np.array(part if node.op == "Shape" else math.prod(dims), np.int64))]
        if subgraphs(proto):
            return []
        by_name = {name: value for name, value in zip(proto.input, given, strict=True) if name}
        values = _by_schema(node, proto, by_name)
        if node.op == "Reshape" and values:
            self._check_reshape(node, given[0].dims, values[0].dims)
        if node.op in _WINDOWS and values:
            return _windowed(node, given, values)
        if node.op in ("Resize", "Upsample") and values and (sizes := values[0].dims) is not None:
            return [Value(values[0].code, result_dims(self.graph, node, sizes))]
        if node.op in RESHAPES and values and (array := given[0].array) is not None:
            return values if values[0].dims is None else [known(array.reshape(values[0].dims))]
        is_small = all(v.dims is not None and math.prod(v.dims) <= LARGEST_KEPT for v in values)
        arrays = {name: each.array for name, each in by_name.items() if each.array is not None}
        if node.op in _SHAPE_ARITHMETIC and values and is_small and len(arrays) == len(by_name):
            return _computed(node, proto, arrays) or values
        return values

    def _check_reshape(self, node: Node, before: Dims | None, after: Dims | None) -> None:
        if before is not None and after is not None and math.prod(before) != math.prod(after):
            raise InputError(
                f"{self._model.file.path}: the node {node.name} reshapes {list(before)} to "
                f"{list(after)}. The model was exported for other sizes; give those with --shape, "
                "or export it with dynamic axes"
            )

    def _constant(self, node: Node) -> Value:
        ((form, content),) = node.attributes.items()
        if form == "value":
            return self._stored(content)
        if form.startswith(("value_float", "value_int")):
            return known(np.array(content, np.float32 if "float" in form else np.int64))
        return Value(is_constant=True)


def _windowed(node: Node, given: list[Value], values: list[Value]) -> list[Value]:
    """As runtimes have them. ONNX's inference errs on ceil_mode, and on SAME's output_padding."""
    if (data := given[0].dims) is None or (inferred := values[0].dims) is None:
        return values
    try:
        kernel = node.attributes.get("kernel_shape") or (given[1].dims or ())[2:]
        dims = inferred[:2] + tuple(axis.output for axis in axes_of_window(node, data[2:], kernel))
    except (InputError, LookupError, ValueError, ArithmeticError):
        return values
    return [Value(each.code, dims) for each in values]


def _schema(node: Node) -> Any:
    """An old version may have no inference, where a later one means the same."""
    schema = onnx.defs.get_schema(node.op, node.opset)
    if schema.has_type_and_shape_inference_function or node.opset >= _INFERRING_OPSET:
        return schema
    return onnx.defs.get_schema(node.op, _INFERRING_OPSET)


def _by_schema(node: Node, proto: Any, given: Mapping[str, Value]) -> list[Value]:
    if node.op in _SHAPED_AS_FIRST:
        first = next(iter(given.values()))
        return [Value(first.code, first.dims)]
    if any(each.dims is None for each in given.values()):
        return []
    if node.op in ("GreaterOrEqual", "LessOrEqual"):
        # Some releases of ONNX define these only through other operators.
        with suppress(ValueError):
            dims = np.broadcast_shapes(*(each.dims or () for each in given.values()))
            return [Value(onnx.TensorProto.BOOL, dims)]
    types = {name: helper.make_tensor_type_proto(v.code, v.dims) for name, v in given.items()}
    data = {
        name: numpy_helper.from_array(each.array)
        for name, each in given.items()
        if each.array is not None and each.array.size <= _LARGEST_SHAPE
    }
    try:
        found = onnx.shape_inference.infer_node_outputs(
            _schema(node), proto, types, data,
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

    # Only within a graph does it heed the opset.
    inputs, outputs = (
        list(map(helper.make_empty_tensor_value_info, n)) for n in (arrays, proto.output)
    )
    graph = helper.make_graph([proto], node.op, inputs, outputs)
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, arrays)
        return [known(np.asarray(each)) for each in results]
    except Exception:  # Its operators raise errors of many kinds.
        return []
