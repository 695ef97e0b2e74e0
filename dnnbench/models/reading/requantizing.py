"""A memory-bound layer between DequantizeLinear and QuantizeLinear, as one on the integers."""

from typing import NamedTuple

from dnnbench.models.reading.layer import Layer
from dnnbench.models.reading.quantized_tensors import Quantized
from dnnbench.models.reading.quantizers import note_rounding


class Integers(NamedTuple):
    """They stand for scale * (values - zero_point)."""

    values: str
    dtype: str
    scale: float
    zero_point: float


def _with_numbers(layer: Layer, tensor: Quantized | None) -> Integers | None:
    """None if the model computes them, since they become numbers of post-ops."""
    if not tensor:
        return None
    graph, zero = layer.graph, tensor.zero_point.name
    scale, zero_point = graph.scalar(tensor.scale.name), graph.scalar(zero) if zero else 0
    if scale is None or not scale > 0 or zero_point is None:
        return None
    return Integers(tensor.values, graph.dtype(tensor.values), scale, zero_point)


def integer_result(layer: Layer) -> Integers | None:
    return _with_numbers(layer, layer.quantization())


def integers_around(layer: Layer, count: int = 1) -> list[Integers]:
    """Its first inputs and then its output, if all of them are quantized."""
    nodes = (layer.graph.producer(name, "DequantizeLinear") for name in layer.node.inputs[:count])
    found = [*(_with_numbers(layer, layer.bytes_of(n)) for n in nodes), integer_result(layer)]
    return list(filter(None, found)) if all(found) else []


def take_integers(layer: Layer, integers: list[Integers]) -> None:
    *sources, result = integers
    layer.read_through(*layer.node.inputs[: len(sources)])
    layer.take_quantization()
    layer.operands["src"] = sources[0].values
    if sources[0][1:] != result[1:] or len(sources) > 1:
        note_rounding(layer, result.zero_point)


def take_if_alike(layer: Layer) -> Integers | None:
    """For a layer without post-ops, both sides must have the same type, scale and zero point."""
    integers = integers_around(layer)
    if not integers or integers[0][1:] != integers[1][1:]:
        return None
    take_integers(layer, integers)
    return integers[0]


def linear(slope: float, shift: float) -> str:
    """As a post-op; empty if it changes nothing."""
    return f"linear:{slope:g}:{shift + 0:g}" * ((slope, shift) != (1, 0))


def take_requantization(layer: Layer, adds_zeros: bool = False) -> str:
    """For a layer that selects or averages. Returns the post-op that turns the integers of its
    input into those of its result. Zeros of padding are real ones only without a zero point."""
    integers = integers_around(layer)
    if not integers or (adds_zeros and integers[0].zero_point):
        return ""
    take_integers(layer, integers)
    source, result = integers
    slope = source.scale / result.scale
    return linear(slope, result.zero_point - slope * source.zero_point)
