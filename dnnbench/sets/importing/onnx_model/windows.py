"""The descriptor of a convolution or a pooling."""

from collections.abc import Iterator
from typing import NamedTuple

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.sets.importing.onnx_model.graph import Node

CONV_ATTRIBUTES = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
POOL_ATTRIBUTES = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides")
_SAME = (b"SAME_UPPER", b"SAME_LOWER")


class _Axis(NamedTuple):
    """A descriptor has the first six. `overhang` is how far the last window passes the padding."""

    size: int
    output: int
    taps: int
    stride: int
    before: int
    gap: int
    after: int
    overhang: int


def _axes(node: Node, sizes: Dims, kernel: Dims) -> Iterator[_Axis]:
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
        yield _Axis(size, output, taps, stride, before, dilation - 1, total - before, overhang)


def output_sizes(node: Node, data: Dims, kernel: Dims) -> Dims:
    """As runtimes have them. ONNX's inference errs on ceil_mode, and on SAME's output_padding."""
    return tuple(axis.output for axis in _axes(node, data[2:], kernel))


def conv_descriptor(node: Node, data: Dims, weights: Dims) -> str:
    if not 3 <= len(data) <= 5:
        raise Unsupported("convolution is implemented for 1D to 3D")
    groups = int(node.attributes.get("group", 1))
    outputs, inputs = (weights[0], weights[1] * groups)[:: -1 if node.op == "ConvTranspose" else 1]
    if inputs != data[1]:
        raise InputError(f"weights for {inputs} channels meet an input of {data[1]}")
    axes = _spelled(list(_axes(node, data[2:], weights[2:])))
    return f"g{groups}" * (groups > 1) + f"mb{data[0]}ic{inputs}oc{outputs}{axes}"


def _average(node: Node, axes: list[_Axis]) -> str:
    """What hangs over the padding never counts, and avg_p would count it."""
    if not node.attributes.get("count_include_pad"):
        return "avg_np"
    if not any(axis.overhang for axis in axes):
        return "avg_p"
    if any(axis.before or axis.after for axis in axes):
        raise Unsupported("its last window counts the padding, but not what ceil_mode adds to it")
    return "avg_np"


def pooling(node: Node, data: Dims) -> tuple[str, str, bool]:
    """Its descriptor, its algorithm, and whether zeros of the padding enter a result."""
    if not 3 <= len(data) <= 5:
        raise Unsupported("pooling is implemented for 1D to 3D")
    axes = list(_axes(node, data[2:], node.attributes.get("kernel_shape", data[2:])))
    algorithm = "max" if "Max" in node.op else _average(node, axes)
    adds_zeros = algorithm == "avg_p" and any(axis.before or axis.after for axis in axes)
    return f"mb{data[0]}ic{data[1]}{_spelled(axes)}", algorithm, adds_zeros


def image_descriptor(dims: Dims) -> str:
    if not 2 <= len(dims) <= 5:
        raise Unsupported("it is implemented for ranks 2 to 5")
    keys = ("mb", "ic", *("id", "ih", "iw")[5 - len(dims) :])
    return "".join(f"{key}{size}" for key, size in zip(keys, dims, strict=True))


def _spelled(axes: list[_Axis]) -> str:
    named = zip("dhw"[-len(axes) :], axes, strict=True)
    return "".join(
        f"{key}{letter}{n}"
        for letter, axis in named
        for key, n in zip("iokspd", axis, strict=False)
    )
