"""All that a runtime fuses into a product."""

from collections.abc import Sequence

from dnnbench.core.layout import Dims
from dnnbench.models.reading.layer import Layer, padded
from dnnbench.models.reading.quantized_tensors import (
    Quantized,
    dequantization_of,
)
from dnnbench.models.reading.quantizers import (
    Policy,
    quantizer_options,
    scale_value,
)

Options = dict[str, str]


def are_bytes(layer: Layer, names: Sequence[str]) -> bool:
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


def take_epilogue(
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


def leave_out_dequantization(layer: Layer, weights: str, reason: str) -> None:
    """The layer then takes the floats. A constant's nodes would be listed nowhere else."""
    if layer.graph.is_constant(weights) and (nodes := dequantization_of(layer.graph, weights)):
        layer.lacking[nodes[0]] = reason
