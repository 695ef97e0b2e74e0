"""Writes fused and quantized operators, ONNX Runtime's own too, as plain ones between
DequantizeLinear and QuantizeLinear. So each layer has one form to be read from."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from onnx import TensorProto

from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.sets.importing.onnx_model.graph import Graph, Node, Value

_WINDOW = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
_POOLING = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides")
_GEMM = ("alpha", "beta", "transA", "transB")
_QUICK_GELU_ALPHA = 1.702


class Parts:
    """Collects the nodes that stand for one. With `gives`, a part makes that output of it."""

    def __init__(
        self, graph: Graph, whole: Node, record: Callable[[Node, list[Value] | None], None]
    ) -> None:
        self.graph, self.whole, self._record, self._numbers = graph, whole, record, count()
        self.attributes = whole.attributes
        for name in filter(None, whole.inputs):
            graph.dims(name)

    def inputs(self, *positions: int) -> list[str]:
        return list(map(self.whole.input, positions))

    def picked(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.attributes.items() if name in names}

    def add(
        self, op: str, *inputs: str, gives: int | None = None, value: Value | None = None,
        **attributes: Any,
    ) -> str:  # fmt: skip
        """Without a `value`, its result is inferred."""
        whole = self.whole
        output = "" if gives is None or gives >= len(whole.outputs) else whole.outputs[gives]
        output = output or f"{whole.output}#{next(self._numbers)}"
        node = Node(op, list(inputs), [output], attributes, whole.name, whole.kind, whole.opset)
        self._record(node, [value] if value else None)
        return output

    def alike(self, op: str, *inputs: str, code: int = 0, **keywords: Any) -> str:
        """Its result has the shape of its first input."""
        first = self.graph.value(inputs[0])
        return self.add(op, *inputs, value=Value(code or first.code, first.dims), **keywords)

    def view(self, name: str, dims: Dims, gives: int | None = None, code: int = 0) -> str:
        value = Value(code or self.graph.value(name).code, dims)
        return self.add("Reshape", name, gives=gives, value=value)

    def finish(self, name: str) -> None:
        self.alike("Identity", name, gives=0)

    def dequantized(self, values: str, scale: str, zero_point: str, **attributes: Any) -> str:
        code = self.graph.value(scale).code or TensorProto.FLOAT
        inputs = values, scale, zero_point
        return values and self.alike("DequantizeLinear", *inputs, code=code, **attributes)

    def quantize(self, name: str, scale: str, zero_point: str) -> None:
        code = self.graph.value(zero_point or self.whole.inputs[0]).code
        self.alike("QuantizeLinear", name, scale, zero_point, code=code, gives=0)

    def plus(self, name: str, addend: str) -> str:
        return self.add("Add", name, addend) if addend else name

    def swapped(self, name: str) -> str:
        *batch, rows, columns = range(len(self.graph.dims(name)))
        return self.add("Transpose", name, perm=[*batch, columns, rows])


def _quantized_pair(op: str, parts: Parts) -> None:
    first, second = (parts.dequantized(*parts.inputs(n, n + 1, n + 2)) for n in (0, 3))
    bias = [parts.dequantized(each, "", "") for each in parts.inputs(8) if each]
    result = parts.add(op, first, second, *bias, **parts.picked(*_WINDOW))
    parts.quantize(result, *parts.inputs(6, 7))


def _quantized_single(op: str, parts: Parts) -> None:
    if parts.attributes.get("channels_last"):
        raise Unsupported
    data = parts.dequantized(*parts.inputs(0, 1, 2))
    result = parts.add(op, data, **parts.picked("alpha", "axis", *_POOLING))
    parts.quantize(result, *parts.inputs(3, 4))


def _quantized_gemm(parts: Parts) -> None:
    factors = (parts.dequantized(*parts.inputs(n, n + 1, n + 2)) for n in (0, 3))
    bias = [parts.dequantized(each, "", "") for each in parts.inputs(6) if each]
    result = parts.add("Gemm", *factors, *bias, **parts.picked(*_GEMM))
    scale, zero_point = parts.inputs(7, 8)
    parts.quantize(result, scale, zero_point) if scale else parts.finish(result)


def _quantized_concat(parts: Parts) -> None:
    parts.add("Concat", *parts.whole.inputs[2::3], gives=0, **parts.picked("axis"))


def _integer_product(op: str, parts: Parts) -> None:
    factors = (
        parts.dequantized(parts.whole.input(n), "", parts.whole.input(n + 2)) for n in (0, 1)
    )
    result = parts.add(op, *factors, **parts.picked(*_WINDOW))
    parts.alike("Cast", result, code=TensorProto.INT32, gives=0)


def _integer_to_float(parts: Parts) -> None:
    factors = (parts.dequantized(*parts.inputs(n, n + 2, n + 4)) for n in (0, 1))
    parts.finish(parts.plus(parts.add("MatMul", *factors), *parts.inputs(6)))


def _dynamically_quantized(parts: Parts, is_whole: bool = True) -> tuple[str, str, str]:
    """The values, and the scale and zero point that come from their range."""
    (data,), gives = parts.inputs(0), (0, 1, 2) if is_whole else (None,) * 3
    low, high = (parts.add(op, data, keepdims=0) for op in ("ReduceMin", "ReduceMax"))
    scale = parts.view(high, (), gives[1])
    zero_point = parts.view(low, (), gives[2], TensorProto.UINT8)
    inputs, code = (data, scale, zero_point), TensorProto.UINT8
    return parts.alike("QuantizeLinear", *inputs, code=code, gives=gives[0]), scale, zero_point


def _dynamic_matmul(parts: Parts) -> None:
    data = parts.dequantized(*_dynamically_quantized(parts, is_whole=False))
    product = parts.add("MatMul", data, parts.dequantized(*parts.inputs(1, 2, 3)))
    parts.finish(parts.plus(product, *parts.inputs(4)))


def _matmul_n_bits(parts: Parts) -> None:
    """Without zero points, the middle of the range stands for 0, as in a signed type."""
    data, packed, scale, zero_point, bias = parts.inputs(0, 1, 2, 3, 5)
    rows, columns, block = (parts.attributes[name] for name in ("K", "N", "block_size"))
    kind = f"{'U' * bool(zero_point)}INT{parts.attributes.get('bits', 4)}"
    code, groups = TensorProto.DataType.Value(kind), (ceil_div(rows, block), columns)
    weights = parts.dequantized(
        parts.view(packed, (rows, columns), code=code), parts.view(scale, groups),
        zero_point and parts.view(zero_point, groups, code=code), block_size=block,
    )  # fmt: skip
    parts.finish(parts.plus(parts.add("MatMul", data, weights), bias))


def _activated(parts: Parts, name: str, parameters: list[float]) -> None:
    op = parts.attributes.get("activation", b"Identity").decode()
    keys = ("min", "max") if op == "Clip" else ("alpha", "beta")
    parts.alike(op, name, gives=0, **dict[str, Any](zip(keys, parameters, strict=False)))


def _fused_conv(parts: Parts) -> None:
    result = parts.add("Conv", *filter(None, parts.inputs(0, 1, 2)), **parts.picked(*_WINDOW))
    parameters = parts.attributes.get("activation_params", [])
    _activated(parts, parts.plus(result, *parts.inputs(3)), parameters)


def _fused_gemm(parts: Parts) -> None:
    result = parts.add("Gemm", *parts.whole.inputs, **parts.picked(*_GEMM))
    _activated(parts, result, list(parts.picked("activation_alpha", "activation_beta").values()))


def _fused_matmul(parts: Parts) -> None:
    if any(parts.picked("transBatchA", "transBatchB").values()):
        raise Unsupported
    pairs = zip(parts.inputs(0, 1), ("transA", "transB"), strict=True)
    factors = (parts.swapped(name) if parts.attributes.get(key) else name for name, key in pairs)
    parts.add("MatMul", *factors, gives=0)


def _biased_gelu(approximate: bytes, parts: Parts) -> None:
    parts.alike("Gelu", parts.plus(*parts.inputs(0, 1)), gives=0, approximate=approximate)


def _skip_normalization(op: str, parts: Parts) -> None:
    has_shift = op == "LayerNormalization"
    data, skip, scale, shift, bias = parts.inputs(0, 1, 2, 3, 3 + has_shift)
    total = parts.add("Add", parts.plus(data, bias), skip, gives=3)
    parts.alike(op, total, scale, *[shift] * has_shift, gives=0)


def _sum(parts: Parts) -> None:
    total, *others = parts.whole.inputs
    for addend in others:
        total = parts.plus(total, addend)
    parts.finish(total)


def _attend(parts: Parts, query: str, heads: Dims, length: int, sizes: Dims) -> None:
    """`heads` are those of the queries and of the keys, and `sizes` of a key and of a value."""
    dims = parts.graph.dims(query)
    batch, queries = dims[0], dims[-2]
    outer, rows = (batch, heads[1]), heads[0] // heads[1] * queries
    keys, values = (
        parts.view(query, (*outer, length, size), n + 1) for n, size in enumerate(sizes)
    )
    scores = parts.add("MatMul", parts.view(query, (*outer, rows, sizes[0])), parts.swapped(keys))
    mixed = parts.add("MatMul", parts.add("Softmax", scores, axis=-1), values)
    parts.view(mixed, (*dims[:-1], sizes[1] * (heads[0] if len(dims) == 3 else 1)), gives=0)


def _attention(past: int, parts: Parts) -> None:
    """`past` is the input that has the earlier keys."""
    (query, key, value, earlier), given = parts.inputs(0, 1, 2, past), parts.attributes
    dims = parts.graph.dims
    heads = given.get("num_heads") or given.get("q_num_heads") or dims(query)[1]
    is_split = key and len(dims(key)) == 4
    shared = dims(key)[1] if is_split else given.get("kv_num_heads", heads)
    if parts.whole.op == "com.microsoft.Attention":
        query, key, value = parts.plus(parts.add("MatMul", query, key), value), "", ""
    if key:
        sizes = tuple(dims(each)[-1] // (1 if is_split else shared) for each in (key, value))
    else:
        sizes = (dims(query)[-1] // (heads + 2 * shared),) * 2
    length = dims(key or query)[-2] + (dims(earlier)[-2] if earlier else 0)
    _attend(parts, query, (heads, shared), length, sizes)


def _renamed(op: str, parts: Parts) -> None:
    parts.alike(op, *parts.whole.inputs, gives=0, **parts.attributes)


def _quick_gelu(parts: Parts) -> None:
    alpha = parts.attributes.get("alpha", _QUICK_GELU_ALPHA)
    parts.alike("Swish", *parts.inputs(0), gives=0, alpha=alpha)


EXPANSIONS: dict[str, Callable[[Parts], object]] = {
    **{f"QLinear{op}": partial(_quantized_pair, op) for op in ("Conv", "MatMul", "Add", "Mul")},
    **{
        f"QLinear{op}": partial(_quantized_single, op)
        for op in ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")
    },
    **{f"{op}Integer": partial(_integer_product, op) for op in ("Conv", "MatMul")},
    "QGemm": _quantized_gemm,
    "QLinearConcat": _quantized_concat,
    "MatMulIntegerToFloat": _integer_to_float,
    "DynamicQuantizeLinear": _dynamically_quantized,
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulNBits": _matmul_n_bits,
    "FusedConv": _fused_conv,
    "FusedGemm": _fused_gemm,
    "FusedMatMul": _fused_matmul,
    "Gelu": partial(_renamed, "Gelu"),
    "BiasGelu": partial(_biased_gelu, b"none"),
    "FastGelu": partial(_biased_gelu, b"tanh"),
    "QuickGelu": _quick_gelu,
    "SimplifiedLayerNormalization": partial(_renamed, "RMSNormalization"),
    "SkipLayerNormalization": partial(_skip_normalization, "LayerNormalization"),
    "SkipSimplifiedLayerNormalization": partial(_skip_normalization, "RMSNormalization"),
    "RotaryEmbedding": partial(_renamed, "RotaryEmbedding"),
    "Sum": _sum,
    "Attention": partial(_attention, 4),
    "MultiHeadAttention": partial(_attention, 6),
    "GroupQueryAttention": partial(_attention, 3),
}
