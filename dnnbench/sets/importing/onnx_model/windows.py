"""The descriptor of a convolution or a pooling."""

from collections.abc import Iterator

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.sets.importing.onnx_model.graph import Node

_SAME = (b"SAME_UPPER", b"SAME_LOWER")


def _axes(node: Node, sizes: Dims, kernel: Dims) -> Iterator[tuple[int, ...]]:
    """A descriptor has the left padding and the output's size, which implies the right one."""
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
            output = size * stride if mode in _SAME else full - before - after
            output = attributes.get("output_shape", [output] * rank)[axis - rank]
            total, is_derived = full - output, mode in _SAME or "output_shape" in attributes
        else:
            is_derived = mode in _SAME
            same = max(0, (ceil_div(size, stride) - 1) * stride + span - size)
            total = same if is_derived else before + after
            output = (size + total - span) // stride + 1
        if is_derived:
            before = max(0, total // 2 if mode == b"SAME_UPPER" else ceil_div(total, 2))
        if output < 1 and not attributes.get("ceil_mode"):
            raise InputError("the filter is larger than its padded input")
        yield size, output, taps, stride, before, dilation - 1


def conv_descriptor(node: Node, data: Dims, weights: Dims) -> str:
    if not 3 <= len(data) <= 5:
        raise Unsupported("convolution is implemented for 1D to 3D")
    groups = int(node.attributes.get("group", 1))
    outputs, inputs = (weights[0], weights[1] * groups)[:: -1 if node.op == "ConvTranspose" else 1]
    if inputs != data[1]:
        raise InputError(f"weights for {inputs} channels meet an input of {data[1]}")
    axes = _spelled(list(_axes(node, data[2:], weights[2:])))
    return f"g{groups}" * (groups > 1) + f"mb{data[0]}ic{inputs}oc{outputs}{axes}"


def pool_descriptor(node: Node, data: Dims, result: Dims) -> str:
    """The result's sizes say whether they were rounded up."""
    if not 3 <= len(data) <= 5:
        raise Unsupported("pooling is implemented for 1D to 3D")
    axes = _axes(node, data[2:], node.attributes.get("kernel_shape", data[2:]))
    sized = [(axis[0], size, *axis[2:]) for axis, size in zip(axes, result[2:], strict=True)]
    return f"mb{data[0]}ic{data[1]}{_spelled(sized)}"


def _spelled(axes: list[tuple[int, ...]]) -> str:
    named = zip("dhw"[-len(axes) :], axes, strict=True)
    return "".join(
        f"{key}{letter}{n}" for letter, axis in named for key, n in zip("iokspd", axis, strict=True)
    )
