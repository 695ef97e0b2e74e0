"""Convolutions and matrix multiplications, with all that a runtime fuses into them."""

from collections.abc import Sequence
from functools import partial
from string import ascii_lowercase
from typing import NamedTuple

from dnnbench.core.descriptor import show_pair
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import operand_names
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_model import quantized_tensors
from dnnbench.sets.importing.onnx_model.layer import Layer, Reader, padded
from dnnbench.sets.importing.onnx_model.quantized_tensors import (
    Quantized,
    dequantization_of,
    source_of,
)
from dnnbench.sets.importing.onnx_model.quantizers import (
    Policy,
    quantizer_options,
    scale_value,
)
from dnnbench.sets.importing.onnx_model.requantizing import linear
from dnnbench.sets.importing.onnx_model.windows import conv_descriptor
from dnnbench.sets.importing.workload import build_problem

Options = dict[str, str]


def _are_bytes(layer: Layer, names: Sequence[str]) -> bool:
    """A layer after two DequantizeLinear nodes stands for an integer one."""
    chains = [dequantization_of(layer.graph, name) for name in names]
    return all(nodes and layer.graph.is_byte(nodes[0].inputs[0]) for nodes in chains)


def _take_rescaling(layer: Layer, per_channel: Dims) -> str:
    """Dynamic quantization scales the sums in nodes of its own. Returns the scales' option."""
    graph = layer.graph
    while (node := layer.following("Cast")) and (
        node.name == layer.node.name or graph.is_float(node.output)
    ):
        layer.take(node)
    node = layer.following("Mul") if graph.is_float(layer.result) else None
    if not node or graph.dims(node.output) != graph.dims(layer.result):
        return ""
    scale, rank = node.other_input(layer.result), len(graph.dims(node.output))
    is_single, number = graph.elements(scale) == 1, graph.scalar(scale)
    fits = is_single or padded(graph.dims(scale), rank) == padded(per_channel, rank)
    if not fits or scale == layer.result or (number is not None and number <= 0):
        return ""
    layer.take(node)
    if graph.is_constant(scale) or not (product := graph.producer(scale, "Mul")):
        layer.operands["wei_scale"] = scale
        return f"wei:common:{scale_value(layer, scale):g}" if is_single else "wei:per_oc"
    layer.read_through(scale)
    first, second = sorted(product.inputs, key=lambda n: (graph.elements(n), graph.is_constant(n)))
    if graph.elements(first) > 1:
        first, second = "", scale
    layer.operands |= {"src_scale": first, "wei_scale": second}
    weights = f"wei:common:{scale_value(layer, second):g}" if is_single else "wei:per_oc"
    return f"src:common:{scale_value(layer, first):g}+{weights}" if first else weights


def _take_residual(layer: Layer) -> bool:
    """The other addend must be ready by then, and then is the old dst."""
    graph, node = layer.graph, layer.following("Add")
    if not node or graph.is_constant(other := node.other_input(layer.result)):
        return False
    earlier = graph.producers.get(other)
    is_ready = earlier is None or earlier.position < layer.node.position
    if not is_ready or graph.value(other).dims != graph.dims(layer.result):
        return False
    layer.take(node)
    layer.operands["dst"] = other
    return True


def _finished(
    layer: Layer, integers: dict[str, Quantized], per_channel: Dims, policy: Policy,
    chain: Sequence[str] = (),
) -> Options:  # fmt: skip
    """Takes the nodes that follow, after the post-ops of `chain`. Returns the options."""
    graph, is_conv, operands = layer.graph, layer.node.op.startswith("Conv"), layer.operands
    options = quantizer_options(layer, integers, policy, is_conv)
    operands |= {name: each.values for name, each in integers.items()}
    is_integer = "src" in integers
    if is_integer and not options["attr-scales"]:
        options["attr-scales"] = _take_rescaling(layer, per_channel)
    if graph.is_float(layer.result) and not chain:
        operands["bias"] = operands["bias"] or layer.take_constant("Add", [per_channel])
    chain = [*chain, *["sum"] * (is_conv and not is_integer and _take_residual(layer))]
    options["attr-post-ops"] = "+".join(filter(None, (*chain, layer.take_activation())))
    if is_integer and (result := layer.take_quantization()):
        for name, terms in quantizer_options(layer, {"dst": result}, policy).items():
            options[name] = "+".join(filter(None, (options[name], terms)))
    src, wei, dst = map(graph.dtype, (operands["src"], operands["wei"], layer.result))
    types = f"{src}:{'s8' if is_conv and is_integer else wei}:{dst}"
    options |= {"dt": types, "bia-dt": operands["bias"] and ("f32" if is_integer else src)}
    return options | {"attr-fpmath": "strict:true" * (list(integers) == ["wei"])}


def _leave_out_dequantization(layer: Layer, weights: str, reason: str) -> None:
    """The layer then takes the floats. A constant's nodes would be listed nowhere else."""
    if layer.graph.is_constant(weights) and (nodes := dequantization_of(layer.graph, weights)):
        layer.lacking[nodes[0]] = reason


def _conv_policy(layer: Layer, argument: str, mask: int) -> str:
    is_transposed = layer.node.op == "ConvTranspose"
    is_shared = is_transposed and layer.attributes.get("group", 1) > 1
    if argument != "wei" or mask != 1 << is_transposed or is_shared:
        raise Unsupported("in a convolution, scales vary only with the weights' output channel")
    return "per_oc"


def conv(layer: Layer) -> Problem:
    graph, node, names = layer.graph, layer.node, layer.node.inputs[:2]
    descriptor = conv_descriptor(node, layer.dims(0), layer.dims(1))
    _, channels, *pixels = graph.dims(node.output)
    layer.operands |= {"wei": names[1], "bias": node.input(2)}
    integers = {}
    if _are_bytes(layer, names):
        layer.read_through(*names)
        pairs = zip(("src", "wei"), names, strict=True)
        integers = {key: each for key, name in pairs if (each := source_of(graph, name))}
    else:
        reason = "a convolution takes quantized weights only with data of 8 bits, so it has floats"
        _leave_out_dequantization(layer, names[1], reason)
    per_channel = (channels, *[1] * len(pixels))
    options = _finished(layer, integers, per_channel, partial(_conv_policy, layer))
    if layer.attributes.get("channels_last"):
        options |= {"stag": "axb", "dtag": "axb"}
    driver = "deconv" if node.op == "ConvTranspose" else "conv"
    return build_problem(driver, {"dir": "FWD_I", **options}, descriptor)


class _Factor(NamedTuple):
    """The tensor that is stored, and the matrices that are multiplied: it, or its transpose."""

    stored: str
    dims: Dims
    is_swapped: bool

    @property
    def tag(self) -> str:
        letters = ascii_lowercase[: len(self.dims)]
        return letters[:-2] + letters[:-3:-1] if self.is_swapped else "abx"


def _swap(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def _factor(layer: Layer, position: int) -> _Factor:
    graph, name = layer.graph, layer.node.inputs[position]
    dims, rank = graph.dims(name), max(2, *map(len, (layer.dims(0), layer.dims(1))))
    if layer.attributes.get(("transA", "transB")[position]):
        return _Factor(name, dims[::-1], True)
    swap = None if graph.is_constant(name) else graph.producer(name, "Transpose")
    if swap and list(swap.attributes.get("perm", range(len(dims))[::-1])) == _swap(len(dims)):
        layer.read_through(name)
        return _Factor(swap.inputs[0], padded(dims, rank), True)
    return _Factor(name, padded(dims + (1,) * (position and len(dims) == 1), rank), False)


def _quantized(layer: Layer, factor: _Factor) -> Quantized | None:
    graph = layer.graph
    if not (tensor := source_of(graph, factor.stored)):
        return None
    if factor.is_swapped:
        tensor = quantized_tensors.transposed(graph, tensor, _swap(len(graph.dims(tensor.values))))
    return quantized_tensors.reshaped(graph, tensor, factor.dims)


def _integer_factors(layer: Layer, src: _Factor, wei: _Factor) -> dict[str, Quantized]:
    """Both, or constant weights alone, or none."""
    factors = {"wei": wei} if layer.graph.is_constant(wei.stored) else {}
    if _are_bytes(layer, (src.stored, wei.stored)):
        factors = {"src": src, "wei": wei}
        layer.read_through(src.stored, wei.stored)
    else:
        reason = "a matmul of floats takes only its second factor quantized, so it has floats"
        _leave_out_dequantization(layer, src.stored, reason)
    return {key: each for key, factor in factors.items() if (each := _quantized(layer, factor))}


def _matmul_policy(rank: int, argument: str, mask: int) -> str:
    last = 1 << rank - 1
    return {last: "per_oc", last | last >> 1: "per_ocic"}.get(mask, str(mask))


def _mask(dims: Dims, rank: int) -> str:
    return str(sum((size > 1) << dim for dim, size in enumerate(padded(dims, rank))))


def _weighted(layer: Layer, rank: int, may_scale: bool) -> tuple[float, list[str]]:
    """alpha * product + beta * bias, as a scale of the product and post-ops. Scales are positive,
    and the bias comes after them."""
    alpha, beta = layer.attributes.get("alpha", 1), layer.attributes.get("beta", 1)
    bias = layer.operands["bias"] = layer.node.input(2) if beta else ""
    beta = beta if bias else 1 if alpha > 0 and may_scale else alpha or 1
    ratio, last = alpha / beta, list(filter(None, [linear(beta, 0)]))
    if ratio == 1 or (ratio > 0 and may_scale):
        return ratio, last
    if not bias:
        return 1, [linear(ratio, 0)]
    layer.operands |= {"bias": "", operand_names(1)[0]: bias}
    addition = f"add:{layer.graph.dtype(bias)}:{_mask(layer.graph.dims(bias), rank)}"
    return 1, [linear(ratio, 0), addition, *last]


def matmul(layer: Layer) -> Problem:
    """Weights are what the model does not compute from its inputs."""
    graph, src, wei = layer.graph, _factor(layer, 0), _factor(layer, 1)
    for key, (name, _, is_swapped) in (("src", src), ("wei", wei)):
        rank = len(graph.dims(name))
        layer.operands[key] = graph.transposed(name, _swap(rank)) if is_swapped else name
    integers, rank = _integer_factors(layer, src, wei), len(src.dims)
    scale, chain = _weighted(layer, rank, may_scale=not integers)
    options = _finished(layer, integers, wei.dims[-1:], partial(_matmul_policy, rank), chain)
    if scale != 1:
        options["attr-scales"] = f"src:common:{scale:g}"
    bias = layer.operands["bias"]
    options |= {
        "stag": src.tag, "dtag": "abx", "wtag": "any" if graph.is_constant(wei.stored) else wei.tag,
        "bia_mask": bias and _mask(graph.dims(bias), rank),
    }  # fmt: skip
    return build_problem("matmul", options, show_pair((src.dims, wei.dims), ""))


READERS: dict[str, Reader] = {"Conv": conv, "ConvTranspose": conv, "MatMul": matmul, "Gemm": matmul}
