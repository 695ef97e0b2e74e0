"""Writes integer operators as plain ones between DequantizeLinear and QuantizeLinear."""

import math

import numpy as np
from onnx import TensorProto

from dnnbench.core.errors import Unsupported
from dnnbench.core.values import ceil_div
from dnnbench.models.reading.graph import Value
from dnnbench.models.reading.parts import LEFT_OUT, Parts
from dnnbench.models.reading.windows import CONV_ATTRIBUTES, POOL_ATTRIBUTES

_INT8_ACCURACY, _STEPS_OF_U8 = 4, 255
_ROUNDED_BLOCKS = (32, 64, 128, 256)
_FLOAT_ACTIVATIONS = (
    "MatMulNBits with accuracy_level 4 may round its activations to 8 bits; "
    "its problem keeps float activations"
)


def _channels_first(parts: Parts, name: str) -> str:
    if not parts.attributes.get("channels_last"):
        return name
    last = len(parts.graph.dims(name)) - 1
    return parts.permuted(name, (0, last, *range(1, last)))


def _finish_image(parts: Parts, result: str, scale: str, zero_point: str) -> None:
    result = parts.annotated(result, **parts.picked("channels_last"))
    integers = parts.quantized(result, scale, zero_point)
    if parts.attributes.get("channels_last"):
        parts.permuted(integers, (0, *range(2, len(parts.graph.dims(result))), 1), gives=0)
    else:
        parts.finish(integers)


def _factors(parts: Parts, first: list[str], second: list[str], axes: tuple[int, int]) -> list[str]:
    """Each is values, a scale and a zero point. A vector of those runs along its axis."""
    pairs = zip((first, second), axes, strict=True)
    return [parts.dequantized(*each, axis=axis) for each, axis in pairs]


def _integer_bias(parts: Parts, position: int) -> list[str]:
    """It is added to the sums, and so has the product of both scales."""
    if not (bias := parts.whole.input(position)):
        return []
    return [parts.dequantized(bias, parts.add("Mul", *parts.inputs(1, 4)), "", axis=-1)]


def conv(parts: Parts) -> None:
    data = [_channels_first(parts, parts.whole.inputs[0]), *parts.inputs(1, 2)]
    inputs = *_factors(parts, data, parts.inputs(3, 4, 5), (1, 0)), *_integer_bias(parts, 8)
    result = parts.add("Conv", *inputs, **parts.picked(*CONV_ATTRIBUTES))
    _finish_image(parts, result, *parts.inputs(6, 7))


def pair(op: str, parts: Parts) -> None:
    factors = _factors(parts, parts.inputs(0, 1, 2), parts.inputs(3, 4, 5), (-2, -1))
    parts.finish(parts.quantized(parts.add(op, *factors), *parts.inputs(6, 7)))


def single(op: str, parts: Parts) -> None:
    data = parts.dequantized(_channels_first(parts, parts.whole.inputs[0]), *parts.inputs(1, 2))
    result = parts.add(op, data, **parts.picked("alpha", *POOL_ATTRIBUTES))
    _finish_image(parts, result, *parts.inputs(3, 4))


def softmax(parts: Parts) -> None:
    """Before opset 13, it sums over all dimensions from its axis on."""
    (data,), given = parts.inputs(0), parts.attributes
    dims = parts.graph.dims(data)
    axis = given.get("axis", -1) % len(dims)
    if given["opset"] < 13:
        data = parts.view(data, (*dims[:axis], math.prod(dims[axis:])))
    result = parts.add("Softmax", parts.dequantized(data, *parts.inputs(1, 2)), axis=axis)
    parts.view(parts.quantized(result, *parts.inputs(3, 4)), dims, gives=0)


def gemm(parts: Parts) -> None:
    """Its alpha scales the bias too."""
    given = parts.picked("alpha", "transA", "transB")
    axes = given.get("transA", 0), 1 - given.get("transB", 0)
    factors = _factors(parts, parts.inputs(0, 1, 2), parts.inputs(3, 4, 5), axes)
    inputs = *factors, *_integer_bias(parts, 6)
    result = parts.add("Gemm", *inputs, beta=given.get("alpha", 1.0), **given)
    scale, zero_point = parts.inputs(7, 8)
    parts.finish(parts.quantized(result, scale, zero_point) if scale else result)


def integer_product(op: str, parts: Parts) -> None:
    first, second = ([parts.whole.input(n), "", parts.whole.input(n + 2)] for n in (0, 1))
    factors = _factors(parts, first, second, (1, 0) if op == "Conv" else (-2, -1))
    result = parts.add(op, *factors, **parts.picked(*CONV_ATTRIBUTES))
    parts.alike("Cast", result, code=TensorProto.INT32, gives=0)


def integer_to_float(parts: Parts) -> None:
    factors = _factors(parts, parts.inputs(0, 2, 4), parts.inputs(1, 3, 5), (-2, -1))
    parts.finish(parts.plus(parts.add("MatMul", *factors), *parts.inputs(6)))


def dynamically_quantized(parts: Parts, is_whole: bool = True) -> list[str]:
    """The values, and the scale and zero point that come from their range."""
    (data,), gives = parts.inputs(0), (0, 1, 2) if is_whole else (None,) * 3
    low, high = (
        parts.add(op, parts.add(f"Reduce{op}", data, keepdims=0), parts.constant(0))
        for op in ("Min", "Max")
    )
    span, code = parts.add("Sub", high, low), TensorProto.UINT8
    step = parts.add("Div", span, parts.constant(_STEPS_OF_U8))
    is_zero = parts.add("Equal", span, parts.constant(0))
    scale = parts.add("Where", is_zero, parts.constant(1), step, gives=gives[1])
    zero = parts.alike("QuantizeLinear", parts.add("Neg", low), scale, code=code, gives=gives[2])
    return [
        parts.alike("QuantizeLinear", data, scale, zero, code=code, gives=gives[0]),
        scale,
        zero,
    ]


def dynamic_matmul(parts: Parts) -> None:
    data = dynamically_quantized(parts, is_whole=False)
    product = parts.add("MatMul", *_factors(parts, data, parts.inputs(1, 2, 3), (-2, -1)))
    parts.finish(parts.plus(product, *parts.inputs(4)))


def _why_not_n_bits(parts: Parts) -> str:
    graph, given = parts.graph, parts.attributes
    packed, scale, zero_point, groups = parts.inputs(1, 2, 3, 4)
    if (bits := given.get("bits", 4)) not in (4, 8):
        return f"weights of {bits} bits are not implemented"
    if zero_point and graph.value(zero_point).code != TensorProto.UINT8:
        return "zero points that are floats are not implemented"
    if not all(graph.is_constant(each) for each in (packed, scale, zero_point) if each):
        return "packed weights that the model computes are not implemented"
    order = graph.value(groups).array
    if groups and (order is None or (order != np.arange(order.size) // given["block_size"]).any()):
        return "its g_idx scatters the rows that share a scale"
    return ""


def matmul_n_bits(parts: Parts) -> None:
    """Without zero points, the middle of the range stands for 0, as in a signed type."""
    graph, given = parts.graph, parts.attributes
    data, packed, scale, zero_point, bias = parts.inputs(0, 1, 2, 3, 5)
    rows, columns, block = (given[name] for name in ("K", "N", "block_size"))
    if reason := _why_not_n_bits(parts):
        value = Value(graph.value(data).code, (*graph.dims(data)[:-1], columns))
        parts.refused(parts.add(LEFT_OUT, *parts.whole.inputs, gives=0, value=value), reason)
        return
    if graph.dims(data)[-1] != rows:
        raise Unsupported(f"its K is {rows}, but its input has {graph.dims(data)[-1]} columns")
    is_int8 = given.get("accuracy_level") == _INT8_ACCURACY
    rounds = is_int8 and block in _ROUNDED_BLOCKS and rows % block == 0 and rows > block
    if is_int8 and not rounds:
        graph.remarks.add(_FLOAT_ACTIVATIONS)
    code = TensorProto.DataType.Value(f"{'U' * bool(zero_point)}INT{given.get('bits', 4)}")
    blocks = ceil_div(rows, block)

    def unpacked(name: str, length: int) -> str:
        return name and parts.add("Unpack", name, value=Value(code, (columns, length)))

    weights = parts.dequantized(
        unpacked(packed, rows), parts.view(scale, (columns, blocks)), unpacked(zero_point, blocks),
        axis=1, block_size=block,
    )  # fmt: skip
    product = parts.add("MatMul", data, parts.swapped(weights))
    parts.finish(parts.plus(parts.annotated(product, src_quant="q8" * rounds), bias))
