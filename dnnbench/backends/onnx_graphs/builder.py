"""Collects the nodes of a problem's model. Floats are computed in one type, between casts."""

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from dnnbench.backends.memory import Memory
from dnnbench.core.arrays import Array, Tensors, numpy_type, rounded
from dnnbench.core.dtypes import BYTES, FLOATS, TYPES
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.quantization import ADDED_AFTER_ROUNDING
from dnnbench.core.tags import resolve_tag
from dnnbench.spec.problem import Problem

OLD_DST = "old_dst"
_OPSET, _IR_VERSION = 21, 10
_LARGEST_MODEL = 2**31 - 2**20
_NIBBLES = {"s4": ml_dtypes.int4, "u4": ml_dtypes.uint4}
_CODES = {
    "f32": "FLOAT", "bf16": "BFLOAT16", "f16": "FLOAT16", "s32": "INT32", "s8": "INT8",
    "u8": "UINT8", "s4": "INT4", "u4": "UINT4", "bool": "BOOL",
}  # fmt: skip


def type_code(dtype: str) -> int:
    if dtype not in _CODES:
        raise Unsupported(f"data type {dtype} is not mapped to ONNX")
    return int(onnx.TensorProto.DataType.Value(_CODES[dtype]))


def _order(layout: Layout) -> list[int]:
    """Of the dimensions in memory."""
    is_plain = layout.coincides_with(Layout.from_tag(layout.dims, "abx"))
    return list(
        range(len(layout.dims)) if is_plain else resolve_tag(layout.tag, len(layout.dims))[0]
    )


class Builder:
    """`layouts` and `shapes` are those of the model's inputs and of its output, dst. A tensor whose
    layout is open gets `open_tag`. A `float_type` other than f32 is for operators without
    numbers of their own, which would be rounded. `runtime` names the backend that will load it."""

    runtime = ""
    # ONNX says so, and ONNX Runtime does. OpenVINO adds the zero point first, as a problem does.
    rounds_before_zero_point = False

    def __init__(
        self, problem: Problem, inputs: Tensors, open_tag: str = "abx", float_type: str = "f32"
    ) -> None:
        self.problem, self.inputs, self.open_tag = problem, inputs, open_tag
        self.float_type = float_type
        self.layouts: dict[str, Layout] = {}
        self.shapes: dict[str, Dims] = {}
        self.rounded_inputs: Tensors = {}
        self.has_dequantized_factors, self.opset = False, _OPSET
        # Further outputs, each with the tensor whose memory it has, and its shape.
        self.written_back: dict[str, tuple[str, Dims]] = {}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """`op` may begin with its domain. Returns the output."""
        domain, _, op = op.rpartition(".")
        name = f"{op}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name], name, None, domain, **attributes))
        return name

    def write_back(self, shapes: dict[str, Dims]) -> None:
        """Gives the last node further outputs, which it writes over these inputs, unchanged."""
        self.written_back = {f"{name}_again": (name, dims) for name, dims in shapes.items()}
        self._nodes[-1].output.extend(self.written_back)

    def further_outputs(self, count: int) -> list[str]:
        """Of the last node."""
        names = [f"{self._nodes[-1].name}_{number}" for number in range(count)]
        self._nodes[-1].output.extend(names)
        return names

    def also_store(self, name: str, value: str) -> None:
        """Makes another output of the last node's value, in floats. Its layout must be plain."""
        layout = self.layouts[name] = self.layout(name)
        if self.dtype(name) != self.float_type:
            self.cast(value, self.dtype(name))
        self._nodes[-1].output[0] = f"{name}_result"
        self.written_back[f"{name}_result"] = name, layout.dims

    def constant(self, values: Array | float | Dims, dtype: str = "") -> str:
        """`dtype` may also be int64, for shapes and axes."""
        dtype = dtype or self.float_type
        stored = _NIBBLES.get(dtype) or (numpy_type(dtype) if dtype in TYPES else dtype)
        name, array = f"constant{len(self._constants)}", np.asarray(values)
        self._constants.append(numpy_helper.from_array(array.astype(stored, copy=False), name))
        return name

    def optional(self, name: str, otherwise: float, size: int) -> str:
        """A vector of the problem's, if it has that."""
        return self.constant(self.inputs.get(name, np.full(size, otherwise)).reshape(size))

    def dtype(self, name: str) -> str:
        return self.problem.tensors[name.replace(OLD_DST, "dst")].dtype

    def layout(self, name: str) -> Layout:
        spec = self.problem.tensors[name]
        layout = spec.layout(self.open_tag)
        if layout.blocks or not layout.is_dense:
            raise Unsupported(f"{name}: ONNX has no blocked layouts, and no gaps between rows")
        return layout

    def _declare(self, name: str) -> list[int]:
        if TYPES[self.dtype(name)].bits < 8:
            raise Unsupported("only constant weights may have 4 bits")
        layout = self.layouts[name] = self.layout(name.replace(OLD_DST, "dst"))
        self.shapes[name] = tuple(layout.dims[dim] for dim in _order(layout))
        return _order(layout)

    def stored(self, name: str) -> str:
        """An input in its own type, and in logical order."""
        if name not in (*self.problem.activations, OLD_DST):
            type_code(self.dtype(name))
            return self.constant(self.inputs[name], self.dtype(name))
        return self.in_logical_order(name, name)

    def in_logical_order(self, name: str, value: str) -> str:
        """`value` is laid out as the model's input of this name."""
        order = self._declare(name)
        back = [order.index(dim) for dim in range(len(order))]
        return value if order == sorted(order) else self.add("Transpose", value, perm=back)

    def dequantized_input(self, name: str, *parameters: str) -> str:
        return self.add("DequantizeLinear", self.stored(name), *parameters)

    def dequantized_weights(self, inputs: tuple[str, ...], grouping: dict[str, int]) -> str:
        return self.add("DequantizeLinear", *inputs, **grouping)

    def single(self, name: str, otherwise: float) -> float:
        """A scale or a zero point."""
        values = self.inputs.get(name, np.array(otherwise))
        if values.size > 1:
            raise Unsupported(f"{name} is mapped to ONNX as one value")
        return float(values.item())

    def zero_point(self, argument: str, dtype: str) -> str:
        value = self.single(f"{argument}_zero_point", 0)
        if not TYPES[dtype].lowest <= value <= TYPES[dtype].highest:
            raise Unsupported(f"in ONNX the zero point of {argument} must fit {dtype}")
        if argument == "dst" and value % 2 and self.rounds_before_zero_point:
            self.rounded_inputs[ADDED_AFTER_ROUNDING] = np.array(value)
        return self.constant(value, dtype)

    def cast(self, value: str, dtype: str) -> str:
        return self.add("Cast", value, to=type_code(dtype))

    def float_values(self, name: str) -> Array:
        """Of a constant. If the float type changes them, the reference is told."""
        if self.float_type not in ("f32", self.dtype(name)):
            self.rounded_inputs[name] = rounded(self.inputs[name], self.float_type)
        return self.rounded_inputs.get(name, self.inputs[name])

    def floats(self, name: str, quantized_as: str = "") -> str:
        """An input in the float type. It has the scale and zero point of `quantized_as`."""
        if name not in (*self.problem.activations, OLD_DST):
            return self.constant(self.float_values(name))
        dtype, scale = self.dtype(name), self.single(f"{quantized_as}_scale", 1)
        if dtype in BYTES:
            zero_point = self.zero_point(quantized_as, dtype)
            return self.dequantized_input(name, self.constant(scale), zero_point)
        value = self.stored(name)
        value = value if dtype == self.float_type else self.cast(value, self.float_type)
        return self.linear(value, scale, -scale * self.single(f"{quantized_as}_zero_point", 0))

    def linear(self, value: str, slope: float, shift: float = 0) -> str:
        value = value if slope == 1 else self.add("Mul", value, self.constant(slope))
        return self.add("Add", value, self.constant(shift)) if shift else value

    def old_dst(self) -> str:
        return self.floats(OLD_DST)

    def integer_product(self, op: str, attributes: dict[str, Any], weights: Array | None) -> bool:
        """A runtime may have operators of its own for the whole problem. Returns whether so."""
        return False

    def store(self, value: str, scale: float = 1) -> None:
        """Makes dst of a value in floats. `scale` is one more that it is divided by."""
        dtype, scale = self.dtype("dst"), scale * self.single("dst_scale", 1)
        if dtype in BYTES:
            zero_point = self.zero_point("dst", dtype)
            value = self.add("QuantizeLinear", value, self.constant(scale), zero_point)
        elif dtype in FLOATS:
            value = self.linear(value, 1 / scale, self.single("dst_zero_point", 0))
            value = value if dtype == self.float_type else self.cast(value, dtype)
        else:
            raise Unsupported(f"ONNX has no saturating conversion to {dtype}")
        self.output(value)

    def output(self, value: str, last_step: Callable[[str], str] | None = None) -> None:
        """The last step is taken in the layout of dst."""
        if (order := self._declare("dst")) != sorted(order):
            value = self.add("Transpose", value, perm=order)
        value = last_step(value) if last_step else value
        if not self._nodes or self._nodes[-1].output[0] != value:
            self.add("Identity", value)
        self._nodes[-1].output[0] = "dst"

    def described(self, name: str) -> Any:
        return helper.make_tensor_value_info(name, type_code(self.dtype(name)), self.shapes[name])

    def model(self) -> Any:
        if (weights := self.problem.tensors.get("wei")) and weights.bytes > _LARGEST_MODEL:
            raise Unsupported("an ONNX model holds at most 2 GiB of weights")
        inputs = [self.described(name) for name in self.shapes if name != "dst"]
        outputs = [self.described("dst")] + [
            helper.make_tensor_value_info(name, type_code(self.dtype(source)), dims)
            for name, (source, dims) in self.written_back.items()
        ]
        graph = helper.make_graph(self._nodes, "problem", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def placed(self, may_overlap: bool) -> tuple[Memory, dict[str, int]]:
        """The memory of the model's inputs and output, and the address of each. Without
        `may_overlap`, the input that dst overwrites is read from a copy."""
        memory, specs = Memory(self.inputs), self.problem.tensors
        for name in (name for name in specs if name in self.layouts):
            memory.tensor(specs[name], self.layouts[name])
        tensors = {name: memory.tensors[name.replace(OLD_DST, "dst")] for name in self.layouts}
        for name in (
            tensors.keys() & {OLD_DST, specs["dst"].shares or ""} if not may_overlap else ()
        ):
            tensors[name] = memory.copy(tensors[name].spec, self.layouts[name])
        return memory, {name: tensor.address for name, tensor in tensors.items()}

    def feeds(self, memory: Memory) -> Tensors:
        """The model's inputs, as they lie in that memory."""
        return {
            name: memory.tensors[name.replace(OLD_DST, "dst")]
            .buffer.bytes.view(numpy_type(self.dtype(name)))[: math.prod(shape)]
            .reshape(shape)
            for name, shape in self.shapes.items()
            if name != "dst"
        }

    def notes(self) -> list[str]:
        types = {self.dtype(name) for name in self.layouts} - {self.float_type}
        notes = ["It computes in f32, and the conversions are timed."] * bool(
            types & set(FLOATS[1:])
        )
        if ADDED_AFTER_ROUNDING in self.rounded_inputs:
            notes.append("It rounds before it adds dst's zero point, and so does the reference.")
        names = " and ".join(name for name in self.rounded_inputs if name in self.inputs)
        return notes + [f"It rounds {names}, and so does the reference."] * bool(names)
