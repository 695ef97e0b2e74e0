from functools import partial

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.backends.onnx_graphs.products import (
    dequantized_weights,
    multiplies_bytes,
    plus_bias,
    window_attributes,
)
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.layout import Dims
from dnnbench.models.reading.graph import Node
from dnnbench.models.reading.layer import Layer, Reader
from dnnbench.models.reading.products import are_bytes, leave_out_dequantization, take_epilogue
from dnnbench.models.reading.quantized_tensors import source_of
from dnnbench.models.reading.windows import axes_of_window, spelled_axes
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.ops.deconv.spec import DeconvProblem
from dnnbench.spec.problem import Problem


def write(problem: ConvProblem, graph: Builder) -> None:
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
    if not multiplies_bytes(graph):
        bias = [graph.floats("bias")] if "bias" in graph.inputs else []
        finish(
            graph, graph.add(op, graph.floats("src"), graph.constant(weights), *bias, **attributes)
        )
    elif not graph.integer_product(op, attributes, weights):
        factors = (
            graph.floats("src", "src"),
            dequantized_weights(graph, weights, op == "ConvTranspose"),
        )
        product = graph.add(op, *factors, **attributes)
        graph.has_dequantized_factors = True
        finish(graph, plus_bias(graph, product, (-1, *[1] * len(shape.axes))))


def _descriptor(node: Node, data: Dims, weights: Dims) -> str:
    if not 3 <= len(data) <= 5:
        raise Unsupported("convolution is implemented for 1D to 3D")
    groups = int(node.attributes.get("group", 1))
    outputs, inputs = (weights[0], weights[1] * groups)[:: -1 if node.op == "ConvTranspose" else 1]
    if inputs != data[1]:
        raise InputError(f"weights for {inputs} channels meet an input of {data[1]}")
    axes = spelled_axes(list(axes_of_window(node, data[2:], weights[2:])))
    return f"g{groups}" * (groups > 1) + f"mb{data[0]}ic{inputs}oc{outputs}{axes}"


def _conv_policy(layer: Layer, argument: str, mask: int) -> str:
    is_transposed = layer.node.op == "ConvTranspose"
    is_shared = is_transposed and layer.attributes.get("group", 1) > 1
    if argument != "wei" or mask != 1 << is_transposed or is_shared:
        raise Unsupported("in a convolution, scales vary only with the weights' output channel")
    return "per_oc"


def _read(layer: Layer) -> Problem:
    graph, node, names = layer.graph, layer.node, layer.node.inputs[:2]
    descriptor = _descriptor(node, layer.dims(0), layer.dims(1))
    _, channels, *pixels = graph.dims(node.output)
    layer.operands |= {"wei": names[1], "bias": node.input(2)}
    integers = {}
    if are_bytes(layer, names):
        layer.read_through(*names)
        pairs = zip(("src", "wei"), names, strict=True)
        integers = {key: each for key, name in pairs if (each := source_of(graph, name))}
    else:
        reason = "a convolution takes quantized weights only with data of 8 bits, so it has floats"
        leave_out_dequantization(layer, names[1], reason)
    per_channel = (channels, *[1] * len(pixels))
    options = take_epilogue(layer, integers, per_channel, partial(_conv_policy, layer))
    if layer.attributes.get("channels_last"):
        options |= {"stag": "axb", "dtag": "axb"}
    driver = DeconvProblem if node.op == "ConvTranspose" else ConvProblem
    return driver.from_texts(descriptor, {"dir": "FWD_I", **options})


READERS: dict[str, Reader] = {"Conv": _read, "ConvTranspose": _read}
READS_FIRST = True
