"""Scales and zero points, as the options of a problem."""

import math
from collections.abc import Callable, Mapping

from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.models.reading.layer import Layer
from dnnbench.models.reading.quantized_tensors import Parameter, Quantized, counts
from dnnbench.spec import UNKNOWN_SCALE, UNKNOWN_ZERO_POINT

Policy = Callable[[str, int], str]
"""Names the mask of a tensor's scales or zero points, or raises Unsupported."""
COMPUTED = (
    f"scales that the model computes stand as {UNKNOWN_SCALE}, "
    f"and such zero points as {UNKNOWN_ZERO_POINT}"
)
_TIES = (
    "ONNX rounds before it adds a zero point, and a problem after; "
    "with an odd one, a value halfway between two integers goes to the other"
)
_SHORT_BLOCK = "where a last block of weights is short, scales repeat over groups that divide it"


def scale_value(layer: Layer, name: str) -> float:
    if (value := layer.graph.scalar(name)) is None:
        layer.remarks.add(COMPUTED)
        return float(UNKNOWN_SCALE)
    if not 0 < value < math.inf:
        raise Unsupported("a scale must be positive and finite")
    return value


def note_rounding(layer: Layer, zero_point: float | None) -> None:
    """For the zero point of a result. None stands for any."""
    if zero_point is None or zero_point % 2:
        layer.remarks.add(_TIES)


def _varying(layer: Layer, operand: str, each: Parameter, dims: Dims, policy: Policy) -> str:
    graph, argument = layer.graph, operand.partition("_")[0]
    varies = [group < size for size, group in zip(dims, each.groups, strict=True)]
    mask = sum(flag << dim for dim, flag in enumerate(varies))
    if all(group == 1 for group, flag in zip(each.groups, varies, strict=True) if flag):
        return policy(argument, mask)
    groups = tuple(map(math.gcd, dims, each.groups))
    if groups != each.groups:
        layer.remarks.add(_SHORT_BLOCK)
        name = graph.derived("Reshape", each.name, counts(dims, each.groups))
        times = [old // new for old, new in zip(each.groups, groups, strict=True)]
        layer.operands[operand] = graph.derived("Repeat", name, counts(dims, groups), times=times)
    sizes = [group if flag else 1 for group, flag in zip(groups, varies, strict=True)]
    while len(sizes) > 2 and sizes[0] == 1:
        del sizes[0]
    return f"{policy(argument, mask)}:{graph.dtype(each.stored)}:{'x'.join(map(str, sizes))}"


def _zero_points(layer: Layer, each: Parameter) -> set[float] | None:
    if not each.name:
        return {0}
    array = layer.graph.value(each.stored).array
    return None if array is None else set(array.astype(float).ravel().tolist())


def quantizer_options(
    layer: Layer, tensors: Mapping[str, Quantized], policy: Policy, signs_weights: bool = False
) -> dict[str, str]:
    """With `signs_weights`, unsigned weights become signed, with a zero point that is 128 lower."""
    graph, scales, zero_points = layer.graph, [], []
    for name, (values, scale, zero) in tensors.items():
        dims, operands = graph.dims(values), (f"{name}_scale", f"{name}_zero_point")
        layer.operands |= dict(zip(operands, (scale.name, zero.name), strict=True))
        if scale.groups:
            scales.append(f"{name}:{_varying(layer, operands[0], scale, dims, policy)}")
        elif scale.name:
            scales.append(f"{name}:common:{scale_value(layer, scale.stored):g}")
        shift = 128 * (signs_weights and name == "wei" and graph.dtype(values) == "u8")
        numbers = _zero_points(layer, zero)
        number = min(numbers) - shift if numbers and len(numbers) == 1 else None
        if name == "dst":
            note_rounding(layer, number)
        if number is not None:
            zero_points += [f"{name}:common:{number:.0f}"] * bool(number)
        elif not zero.groups:
            layer.remarks.add(COMPUTED)
            zero_points.append(f"{name}:common:{UNKNOWN_ZERO_POINT}")
        elif signs_weights and name == "wei":
            raise Unsupported("a convolution's weights have one zero point for all channels")
        else:
            zero_points.append(f"{name}:{_varying(layer, operands[1], zero, dims, policy)}")
    return {"attr-scales": "+".join(scales), "attr-zero-points": "+".join(zero_points)}
