"""What products share. Integers are dequantized first, in the form that runtimes turn into their
integer kernels."""

from typing import Any

import numpy as np

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.arrays import Array
from dnnbench.core.dtypes import BYTES, FLOATS, TYPES
from dnnbench.core.errors import Unsupported
from dnnbench.spec.window import ConvShape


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


def dequantized_weights(graph: Builder, weights: Array, axis: int, groups: int = 1) -> str:
    """`axis` is that of the outputs. Groups lie along the first."""
    dtype = graph.dtype("wei")
    scales, zero_points = weight_parameters(graph, weights.shape[axis], groups)
    inputs = graph.constant(weights, dtype), graph.constant(scales)
    integers = zero_points.astype(np.int16).astype(weights.dtype)
    grouping = {"axis": 0, "block_size": len(weights) // groups} if groups > 1 else {"axis": axis}
    return graph.dequantized_weights((*inputs, graph.constant(integers, dtype)), grouping)


def multiplies_bytes(graph: Builder) -> bool:
    src, wei = graph.dtype("src"), graph.dtype("wei")
    if src in BYTES and wei in BYTES:
        return True
    if src not in FLOATS or wei not in (*FLOATS, *BYTES, "s4", "u4"):
        raise Unsupported(f"ONNX has no product of {src} and {wei}")
    return False


def plus_bias(graph: Builder, value: str, dims: tuple[int, ...] | None = None) -> str:
    if "bias" not in graph.inputs:
        return value
    bias = graph.float_values("bias")
    kept = tuple(np.trim_zeros(np.array(bias.shape) - 1, "f") + 1)
    return graph.add("Add", value, graph.constant(bias.reshape(dims or kept)))


def flat(graph: Builder, src: str) -> str:
    is_image = len(graph.problem.tensors["src"].dims) > len(graph.problem.tensors["dst"].dims)
    return graph.add("Flatten", src) if is_image else src
