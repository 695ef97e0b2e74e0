"""The sizes of an image, before and after a window passes over it or it is resized."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.models.reading.graph import Graph, Node

CONV_ATTRIBUTES = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
POOL_ATTRIBUTES = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides")
_SAME = (b"SAME_UPPER", b"SAME_LOWER")


class NodeAxis(NamedTuple):
    """A descriptor has the first six. `overhang` is how far the last window passes the padding."""

    size: int
    output: int
    taps: int
    stride: int
    before: int
    gap: int
    after: int
    overhang: int


def axes_of_window(node: Node, sizes: Dims, kernel: Dims) -> Iterator[NodeAxis]:
    attributes, rank = node.attributes, len(sizes)
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    mode, pads = attributes.get("auto_pad", b"NOTSET"), attributes.get("pads", [0] * 2 * rank)
    for axis, (size, taps, stride, dilation) in enumerate(
        zip(sizes, kernel, strides, dilations, strict=True)
    ):
        span = (taps - 1) * dilation + 1
        before, after = (0, 0) if mode == b"VALID" else (pads[axis], pads[axis + rank])
        if node.op == "ConvTranspose":
            full = (size - 1) * stride + span + attributes.get("output_padding", [0] * rank)[axis]
            output = min(size * stride, full) if mode in _SAME else full - before - after
            output = attributes.get("output_shape", [output] * rank)[axis - rank]
            total, is_derived = full - output, mode in _SAME or "output_shape" in attributes
        else:
            is_derived = mode in _SAME
            same = max(0, (ceil_div(size, stride) - 1) * stride + span - size)
            total = same if is_derived else before + after
            output = (size + total - span) // stride + 1
        if is_derived:
            before = max(0, total // 2 if mode == b"SAME_UPPER" else ceil_div(total, 2))
        has_rest = (output - 1) * stride + span < size + total
        # Rounding up adds a window, unless that would begin beyond the input.
        if attributes.get("ceil_mode") and has_rest and not is_derived:
            output += 1
        if attributes.get("ceil_mode") and (output - 1) * stride >= size + before:
            output -= 1
        if output < 1:
            raise InputError("the filter is larger than its padded input")
        overhang = max(0, (output - 1) * stride + span - size - total)
        yield NodeAxis(size, output, taps, stride, before, dilation - 1, total - before, overhang)


def image_descriptor(dims: Dims) -> str:
    if not 2 <= len(dims) <= 5:
        raise Unsupported("it is implemented for ranks 2 to 5")
    keys = ("mb", "ic", *("id", "ih", "iw")[5 - len(dims) :])
    return "".join(f"{key}{size}" for key, size in zip(keys, dims, strict=True))


def spelled_axes(axes: list[NodeAxis]) -> str:
    named = zip("dhw"[-len(axes) :], axes, strict=True)
    return "".join(
        f"{key}{letter}{n}"
        for letter, axis in named
        for key, n in zip("iokspd", axis, strict=False)
    )


def result_dims(graph: Graph, node: Node, inferred: Dims) -> Dims:
    """Runtimes multiply in f32, where 10 times 0.7 is 7. ONNX's inference makes 6 of that."""
    source, scales = (
        graph.dims(node.inputs[0]),
        graph.value(node.input(2 if node.opset >= 11 else 1)).array,
    )
    if node.input(3) or scales is None:
        return inferred
    axes = [axis % len(source) for axis in node.attributes.get("axes", range(len(source)))]
    sizes = {axis: int(np.float32(source[axis]) * n) for axis, n in zip(axes, scales, strict=False)}
    return tuple(sizes.get(dim, size) for dim, size in enumerate(inferred))
