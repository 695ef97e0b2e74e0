"""Collects the plain nodes that stand for one of the model's."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto

from dnnbench.core.layout import Dims
from dnnbench.models.reading.graph import Graph, Node, Value, known

LEFT_OUT = "LeftOut"


class Parts:
    """With `gives`, a part makes that output of the whole. `stated` are the outputs as the model
    declares them, or as a run has shown them."""

    def __init__(
        self, graph: Graph, whole: Node, record: Callable[[Node, list[Value] | None], None],
        stated: Sequence[Value],
    ) -> None:  # fmt: skip
        self.graph, self.whole, self._record, self._numbers = graph, whole, record, count()
        self.attributes, self.stated = whole.attributes, stated

    def inputs(self, *positions: int) -> list[str]:
        return list(map(self.whole.input, positions))

    def picked(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.attributes.items() if name in names}

    def _name(self, gives: int | None) -> str:
        outputs = self.whole.outputs
        output = "" if gives is None or gives >= len(outputs) else outputs[gives]
        return output or f"{self.whole.output}#{next(self._numbers)}"

    def add(
        self, op: str, *inputs: str, gives: int | None = None, value: Value | None = None,
        **attributes: Any,
    ) -> str:  # fmt: skip
        """Without a `value`, its result is inferred."""
        whole, output = self.whole, self._name(gives)
        node = Node(op, list(inputs), [output], attributes, whole.name, whole.kind, whole.opset)
        self._record(node, [value] if value else None)
        return output

    def annotated(self, name: str, **attributes: Any) -> str:
        """Gives its node attributes that a reader knows, and ONNX's operator lacks."""
        self.graph.producers[name].attributes |= attributes
        return name

    def constant(self, number: float) -> str:
        name = self._name(None)
        self.graph.values[name] = known(np.array(number, np.float32))
        return name

    def alike(self, op: str, *inputs: str, code: int = 0, **keywords: Any) -> str:
        """Its result has the shape of its first input."""
        first = self.graph.value(inputs[0])
        return self.add(op, *inputs, value=Value(code or first.code, first.dims), **keywords)

    def refused(self, name: str, reason: str) -> str:
        """The node that makes this tensor is listed as left out."""
        self.graph.producers[name].refusal = reason
        return name

    def left_out(self, name: str, reason: str) -> str:
        """This tensor after a step that no driver has."""
        return self.refused(self.alike(LEFT_OUT, name), reason)

    def addressed(
        self, op: str, name: str, dims: Dims, gives: int | None = None, **attributes: Any
    ) -> str:
        """A move that a fused kernel makes by the way that it reads or writes."""
        value = Value(self.graph.value(name).code, dims)
        result = self.add(op, name, gives=gives, value=value, **attributes)
        self.graph.producers[result].is_addressing = True
        return result

    def view(self, name: str, dims: Dims, gives: int | None = None) -> str:
        return self.addressed("Reshape", name, dims, gives)

    def permuted(self, name: str, order: Sequence[int], gives: int | None = None) -> str:
        dims = tuple(self.graph.dims(name)[dim] for dim in order)
        return self.addressed("Transpose", name, dims, gives, perm=list(order))

    def sliced(self, name: str, axis: int, start: int, size: int) -> str:
        dims = list(self.graph.dims(name))
        if not 0 <= start <= start + size <= dims[axis]:
            raise ValueError("the part lies outside the tensor")
        dims[axis] = size
        return self.addressed("Slice", name, tuple(dims), axis=axis, start=start)

    def finish(self, name: str) -> None:
        self.alike("Identity", name, gives=0)

    def dequantized(self, values: str, scale: str, zero_point: str, **attributes: Any) -> str:
        code = self.graph.value(scale).code or TensorProto.FLOAT
        inputs = values, scale, zero_point
        return values and self.alike("DequantizeLinear", *inputs, code=code, **attributes)

    def quantized(self, name: str, scale: str, zero_point: str) -> str:
        code = self.graph.value(zero_point or self.whole.inputs[0]).code
        return self.alike("QuantizeLinear", name, scale, zero_point, code=code)

    def plus(self, name: str, addend: str) -> str:
        return self.add("Add", name, addend) if addend else name

    def swapped(self, name: str) -> str:
        *batch, rows, columns = range(len(self.graph.dims(name)))
        return self.add("Transpose", name, perm=[*batch, columns, rows])
