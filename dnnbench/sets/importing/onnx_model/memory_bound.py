"""Pooling, softmax, reductions, resizing, and changes of layout and type."""

import math

from onnx import TensorProto

from dnnbench.core.descriptor import show_dims, show_pair
from dnnbench.core.dtypes import INTEGER_RANGES
from dnnbench.core.errors import Unsupported
from dnnbench.core.tags import spell_tag
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_model import resizing
from dnnbench.sets.importing.onnx_model.elementwise import function_problem
from dnnbench.sets.importing.onnx_model.functions import axes_of
from dnnbench.sets.importing.onnx_model.layer import Layer, Reader, forward_problem
from dnnbench.sets.importing.onnx_model.quantized_tensors import quantized_by
from dnnbench.sets.importing.onnx_model.quantizers import note_rounding, quantizer_options
from dnnbench.sets.importing.onnx_model.requantizing import (
    integer_result,
    linear,
    take_if_alike,
    take_requantization,
)
from dnnbench.sets.importing.onnx_model.windows import image_descriptor, pooling

_REDUCTIONS = {
    "ReduceSum": "sum", "ReduceMean": "mean", "ReduceMin": "min", "ReduceMax": "max",
    "ReduceProd": "mul", "ReduceL1": "norm_lp_sum:1", "ReduceL2": "norm_lp_sum:2",
    "ReduceSumSquare": "norm_lp_power_p_sum:2",
}  # fmt: skip
_OF_ONE_ELEMENT = {"ReduceL1": "abs", "ReduceL2": "abs", "ReduceSumSquare": "square"}
_TRUNCATES = "in integers ONNX truncates the result, and a problem rounds it"


def _types(layer: Layer) -> tuple[str, str]:
    return layer.graph.dtype(layer.operands["src"]), layer.graph.dtype(layer.result)


def pool(layer: Layer) -> Problem:
    descriptor, algorithm, adds_zeros = pooling(layer.node, layer.dims())
    chain = take_requantization(layer, adds_zeros)
    return forward_problem(
        "pool", descriptor, dt=":".join(_types(layer)), alg=algorithm, attr_post_ops=chain,
        tag="axb" if layer.attributes.get("channels_last") else "",
    )  # fmt: skip


def softmax(layer: Layer) -> Problem:
    """Before opset 13, it sums over all dimensions from its axis on. The driver cannot scale its
    input, so a DequantizeLinear before it stays a layer."""
    node, dims, scales, chain = layer.node, layer.dims(), "", ""
    axis = layer.attributes.get("axis", -1 if node.opset >= 13 else 1) % len(dims)
    dims = dims if node.opset >= 13 else (*dims[:axis], math.prod(dims[axis:]))
    if integers := integer_result(layer):
        layer.take_quantization()
        note_rounding(layer, integers.zero_point)
        scales = f"dst:common:{integers.scale:g}"
        chain = linear(1, integers.zero_point * integers.scale)
    source, result = _types(layer)
    return forward_problem(
        "softmax", show_dims(dims), sdt=source, ddt=result, axis=str(axis), alg=node.op,
        attr_scales=scales, attr_post_ops=chain,
    )  # fmt: skip


def reduction(layer: Layer) -> Problem | None:
    op, source, axes = layer.node.op, layer.dims(), axes_of(layer.graph, layer.node)
    if axes is None:
        raise Unsupported("its axes are not constants")
    result = tuple(1 if dim in axes else size for dim, size in enumerate(source))
    if result == source:
        return function_problem(layer, _OF_ONE_ELEMENT[op]) if op in _OF_ONE_ELEMENT else None
    algorithm, _, power = _REDUCTIONS[op].partition(":")
    dtype, descriptor = layer.graph.dtype(layer.result), show_pair((source, result), "")
    if dtype in INTEGER_RANGES and op in ("ReduceMean", "ReduceL2"):
        raise Unsupported(_TRUNCATES)
    return forward_problem("reduction", descriptor, alg=algorithm, p=power, sdt=dtype, ddt=dtype)


def resampling(layer: Layer) -> Problem:
    algorithm, result = (
        resizing.algorithm_of(layer.graph, layer.node),
        layer.graph.dims(layer.result),
    )
    if algorithm == "linear" and _types(layer)[1] in INTEGER_RANGES:
        raise Unsupported(_TRUNCATES)
    outputs = zip(("od", "oh", "ow")[2 - len(result) :], result[2:], strict=False)
    descriptor = image_descriptor(layer.dims()) + "".join(f"{key}{size}" for key, size in outputs)
    chain = take_requantization(layer)
    first, second = _types(layer)
    return forward_problem(
        "resampling", descriptor, alg=algorithm, sdt=first, ddt=second, attr_post_ops=chain
    )


def transpose(layer: Layer) -> Problem | None:
    dims = layer.dims()
    order = layer.attributes.get("perm", range(len(dims))[::-1])
    take_if_alike(layer)
    if (moved := [dim for dim in order if dims[dim] > 1]) == sorted(moved):
        return None
    dtype, tag = _types(layer)[0], spell_tag(order, ())
    return forward_problem("reorder", show_dims(dims), sdt=dtype, ddt=dtype, dtag=tag)


def _refuse_saturation(layer: Layer) -> None:
    if _types(layer)[1].startswith("f8") and layer.attributes.get("saturate", 1):
        raise Unsupported("it saturates in fp8, and a reorder overflows")


def cast(layer: Layer) -> Problem | None:
    source, result = _types(layer)
    codes = [layer.graph.value(name).code for name in (layer.node.inputs[0], layer.result)]
    if codes[0] != codes[1] == TensorProto.BOOL:
        raise Unsupported("a reorder does not compare with zero, as a Cast to bool does")
    if source == result:
        return None
    if result in INTEGER_RANGES:
        if source not in INTEGER_RANGES:
            raise Unsupported(_TRUNCATES)
        (low, high), (lowest, highest) = INTEGER_RANGES[source], INTEGER_RANGES[result]
        if codes[0] != TensorProto.BOOL and (low < lowest or high > highest):
            raise Unsupported("a Cast to narrower integers wraps around, and a reorder saturates")
    _refuse_saturation(layer)
    return forward_problem("reorder", show_dims(layer.dims()), sdt=source, ddt=result)


def quantization(layer: Layer) -> Problem:
    _refuse_saturation(layer)
    (source, result), side = _types(layer), "dst" if layer.node.op == "QuantizeLinear" else "src"
    tensor = quantized_by(layer.graph, layer.node)
    options = quantizer_options(layer, {side: tensor}, lambda _, mask: str(mask))
    return forward_problem("reorder", show_dims(layer.dims()), sdt=source, ddt=result, **options)


def quantized_view(layer: Layer) -> None:
    """Between DequantizeLinear and QuantizeLinear, it works on the integers."""
    take_if_alike(layer)


READERS: dict[str, Reader] = {
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), pool),
    **dict.fromkeys(("Softmax", "LogSoftmax"), softmax),
    **dict.fromkeys(_REDUCTIONS, reduction),
    **dict.fromkeys(("Resize", "Upsample"), resampling),
    **dict.fromkeys(("Cast", "CastLike"), cast),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), quantization),
    "Transpose": transpose,
}
