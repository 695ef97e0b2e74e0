"""Scales and zero points, as the options of a problem."""

from collections.abc import Mapping

from dnnbench.sets.importing.onnx_model.layer import Layer, Quantized
from dnnbench.sets.importing.workload import UNKNOWN_SCALE, UNKNOWN_ZERO_POINT

_COMPUTED = (
    f"scales that the model computes stand as {UNKNOWN_SCALE}, "
    f"and such zero points as {UNKNOWN_ZERO_POINT}"
)


def scale_value(layer: Layer, name: str) -> float:
    if not (value := layer.graph.scalar(name)):
        layer.remarks.add(_COMPUTED)
    return abs(value or float(UNKNOWN_SCALE))


def _grouped(layer: Layer, name: str, block: int) -> str:
    return f"per_ocic:{layer.graph.dtype(name)}:{block}x1"


def _scale(layer: Layer, each: Quantized, many: str) -> str:
    if not each.scale:
        return ""
    if each.block:
        return _grouped(layer, each.scale, each.block)
    is_single = layer.graph.elements(each.scale) == 1
    return f"common:{scale_value(layer, each.scale):g}" if is_single else many


def _zero_point(layer: Layer, each: Quantized, many: str, shift: int) -> str:
    array = layer.graph.value(each.zero_point).array
    if each.zero_point and array is None:
        values = None
    else:
        values = {int(n) - shift for n in ([0] if array is None else array.ravel().tolist())}
    if values == {0}:
        return ""
    if each.block and each.zero_point:
        return _grouped(layer, each.zero_point, each.block)
    if values and len(values) == 1:
        return f"common:{values.pop()}"
    if many and layer.graph.elements(each.zero_point) > 1:
        return many
    layer.remarks.add(_COMPUTED)
    return f"common:{UNKNOWN_ZERO_POINT}"


def quantizer_options(
    layer: Layer, tensors: Mapping[str, Quantized], many: str, signs_weights: bool = False
) -> dict[str, str]:
    """`many` is the policy of those that have several values. With `signs_weights`, unsigned
    weights become signed ones with one zero point that is 128 lower."""
    scales, zero_points = [], []
    for name, each in tensors.items():
        is_signed = signs_weights and name == "wei"
        shift = 128 * (is_signed and layer.graph.dtype(each.values) == "u8")
        scales.append((name, _scale(layer, each, many)))
        zero_points.append((name, _zero_point(layer, each, "" if is_signed else many, shift)))
    return {
        option: "+".join(f"{name}:{policy}" for name, policy in terms if policy)
        for option, terms in (("attr-scales", scales), ("attr-zero-points", zero_points))
    }
