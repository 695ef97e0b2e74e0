"""Convolution, deconvolution, matmul and inner product. Integers are dequantized first, in the form
that runtimes turn into their integer kernels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.core.arrays import Array
from dnnbench.core.dtypes import BYTES, FLOATS, TYPES
from dnnbench.core.errors import Unsupported
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.conv.shape import ConvShape
from dnnbench.primitives.ip.problem import IpProblem
from dnnbench.primitives.matmul.problem import MatmulProblem


def window_attributes(shape: ConvShape) -> dict[str, Any]:
    axes = shape.axes
    return {
        "kernel_shape": shape.kernel,
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation + 1 for axis in axes],
        "pads": [axis.padding for axis in axes] + [max(0, axis.right_padding) for axis in axes],
    }


def weight_parameters(graph: Builder, columns: int, groups: int = 1) -> tuple[Array, Array]:
    """Their scales and zero points: one, one for each column, or a row of those for each group."""
    dtype = graph.dtype("wei")
    pair = (
        graph.inputs.get("wei_scale", np.ones(1)),
        graph.inputs.get("wei_zero_point", np.zeros(1)),
    )
    scales, zero_points = (
        each.reshape(each.shape[-2:] if groups > 1 else -1).astype(np.float32) for each in pair
    )
    if not TYPES[dtype].lowest <= zero_points.min() <= zero_points.max() <= TYPES[dtype].highest:
        raise Unsupported(f"in ONNX the zero points of the weights must fit {dtype}")
    dims = (groups, columns) if groups > 1 else (columns,) * (scales.size + zero_points.size > 2)
    try:
        both = [np.broadcast_to(each if dims else each[0], dims) for each in (scales, zero_points)]
    except ValueError:
        raise Unsupported("in ONNX the weights' scales and zero points vary alike") from None
    return both[0], both[1]


def _dequantized(graph: Builder, weights: Array, axis: int, groups: int = 1) -> str:
    """`axis` is that of the outputs. Groups lie along the first."""
    dtype = graph.dtype("wei")
    scales, zero_points = weight_parameters(graph, weights.shape[axis], groups)
    inputs = graph.constant(weights, dtype), graph.constant(scales)
    integers = zero_points.astype(np.int16).astype(weights.dtype)
    grouping = {"axis": 0, "block_size": len(weights) // groups} if groups > 1 else {"axis": axis}
    return graph.dequantized_weights((*inputs, graph.constant(integers, dtype)), grouping)


def _is_integer(graph: Builder) -> bool:
    src, wei = graph.dtype("src"), graph.dtype("wei")
    if src in BYTES and wei in BYTES:
        return True
    if src not in FLOATS or wei not in (*FLOATS, *BYTES, "s4", "u4"):
        raise Unsupported(f"ONNX has no product of {src} and {wei}")
    return False


def _plus_bias(graph: Builder, value: str, dims: tuple[int, ...] | None = None) -> str:
    if "bias" not in graph.inputs:
        return value
    bias = graph.float_values("bias")
    kept = tuple(np.trim_zeros(np.array(bias.shape) - 1, "f") + 1)
    return graph.add("Add", value, graph.constant(bias.reshape(dims or kept)))


def conv(problem: ConvProblem, graph: Builder) -> None:
    shape, op = problem.shape, "ConvTranspose" if problem.driver == "deconv" else "Conv"
    if problem.fusion:
        raise Unsupported("the dw post-op is not mapped to ONNX")
    weights = graph.inputs["wei"].reshape(shape.groups, shape.group_oc, -1, *shape.kernel)
    attributes = window_attributes(shape) | {"group": shape.groups}
    if op == "ConvTranspose":
        weights, axes = weights.swapaxes(1, 2), shape.mirrored.axes
        attributes |= window_attributes(shape.mirrored)
        attributes["output_padding"] = [max(0, -axis.right_padding) for axis in axes]
    weights = weights.reshape(-1, *weights.shape[2:])
    if not _is_integer(graph):
        bias = [graph.floats("bias")] if "bias" in graph.inputs else []
        finish(
            graph, graph.add(op, graph.floats("src"), graph.constant(weights), *bias, **attributes)
        )
    elif not graph.integer_product(op, attributes, weights):
        factors = graph.floats("src", "src"), _dequantized(graph, weights, op == "ConvTranspose")
        product = graph.add(op, *factors, **attributes)
        graph.has_dequantized_factors = True
        finish(graph, _plus_bias(graph, product, (-1, *[1] * len(shape.axes))))


def _groups(graph: Builder) -> int:
    """Of the weights' scales and zero points, along K."""
    given = [graph.inputs[name] for name in ("wei_scale", "wei_zero_point") if name in graph.inputs]
    if any(math.prod(each.shape[:-2]) > 1 for each in given):
        raise Unsupported("in ONNX the weights' scales are the same for all of a batch")
    return max((each.shape[-2] for each in given if each.ndim > 1), default=1)


def _multiply(graph: Builder, weights: Array | None) -> None:
    """`weights` are None unless they are constants, which a runtime packs only as one matrix."""
    if weights is not None and math.prod(weights.shape[:-2]) == 1:
        weights = weights.reshape(weights.shape[-2:])
    is_integer, groups = _is_integer(graph), _groups(graph)
    if groups > 1 and (is_integer or weights is None or weights.ndim > 2):
        raise Unsupported("in ONNX, groups of scales are for one constant matrix under floats")
    if is_integer and graph.integer_product("MatMul", {}, weights):
        return
    if weights is None:
        second = graph.floats("wei", "wei")
    elif graph.dtype("wei") in FLOATS:
        scales = graph.inputs.get("wei_scale")
        if scales is not None and scales.size > 1:
            raise Unsupported("in ONNX, float weights have no scales")
        second = graph.constant(weights)
    else:
        second = _dequantized(graph, weights, weights.ndim - 1, groups)
    is_float = weights is not None and graph.dtype("wei") in FLOATS
    scale = graph.single("wei_scale", 1) if is_float else 1
    scale *= 1 if is_integer else graph.single("src_scale", 1)
    first = flat(graph, graph.floats("src", "src" * is_integer))
    graph.has_dequantized_factors = is_integer
    finish(graph, _plus_bias(graph, graph.linear(graph.add("MatMul", first, second), scale)))


def flat(graph: Builder, src: str) -> str:
    is_image = graph.problem.driver == "ip" and len(graph.problem.tensors["src"].dims) > 2
    return graph.add("Flatten", src) if is_image else src


def matmul(problem: MatmulProblem, graph: Builder) -> None:
    _multiply(graph, graph.inputs["wei"] if problem.has_constant_weights else None)


def ip(problem: IpProblem, graph: Builder) -> None:
    if "wei" in problem.activations:
        raise Unsupported("an inner product is mapped to ONNX with --wtag=any; matmul takes others")
    _multiply(graph, graph.inputs["wei"].reshape(problem.shape.oc, -1).T)


OPERATORS: dict[str, Callable[[Any, Builder], None]] = {
    "conv": conv, "deconv": conv, "matmul": matmul, "ip": ip
}  # fmt: skip
