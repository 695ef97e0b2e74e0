"""Convolutions and matrix multiplications, with all that a runtime fuses into them."""

import math
from string import ascii_lowercase

from dnnbench.core.descriptor import show_pair
from dnnbench.core.dtypes import BYTES, FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_model.layer import Layer, Quantized
from dnnbench.sets.importing.onnx_model.quantizers import quantizer_options
from dnnbench.sets.importing.onnx_model.windows import conv_descriptor
from dnnbench.sets.importing.workload import UNKNOWN_SCALE, build_problem


def _integer_factors(layer: Layer, names: list[str]) -> dict[str, Quantized]:
    """A layer after two DequantizeLinear nodes stands for an integer one."""
    src, wei = map(layer.source, names)
    if not src or not wei or not {layer.graph.dtype(n.values) for n in (src, wei)} <= set(BYTES):
        return {}
    layer.read_through(*names)
    return {"src": src, "wei": wei}


def _take_rescaling(layer: Layer, channels: int) -> str:
    """Dynamic quantization scales the sums in nodes of its own. Returns the scales' option."""
    graph = layer.graph
    while node := layer.following("Cast"):
        layer.take(node)
    node = layer.following("Mul") if graph.dtype(layer.result) in FLOATS else None
    if not node or graph.elements(scale := node.other_input(layer.result)) not in (1, channels):
        return ""
    layer.take(node)
    if graph.producer(scale, "Mul"):
        layer.read_through(scale)
    single = f"common:{UNKNOWN_SCALE}"
    return f"src:{single}+wei:{single if graph.elements(scale) == 1 else 'per_oc'}"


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
    return True


def _finished(
    layer: Layer, integers: dict[str, Quantized], bias: str, per_channel: Dims
) -> tuple[dict[str, str], str]:
    """Takes the nodes that follow. Returns the options that they give, and the bias."""
    graph, is_conv = layer.graph, layer.node.op.startswith("Conv")
    is_unscaled = integers and not any(each.scale for each in integers.values())
    scales = _take_rescaling(layer, per_channel[0]) if is_unscaled else ""
    if graph.dtype(layer.result) in FLOATS:
        bias = bias or layer.take_constant("Add", [per_channel])
    chain = ["sum"] * (is_conv and not integers and _take_residual(layer))
    chain.append(layer.take_activation())
    options = {"attr-post-ops": "+".join(filter(None, chain))}
    if not integers:
        dtype = graph.dtype(layer.node.inputs[0])
        return options | {"dt": dtype, "bia-dt": bias and dtype}, bias
    result = layer.take_quantization()
    options |= quantizer_options(
        layer, integers | ({"dst": result} if result else {}), "per_oc", is_conv
    )
    src, wei = (graph.dtype(integers[name].values) for name in ("src", "wei"))
    types = f"{src}:{'s8' if is_conv else wei}:{graph.dtype(layer.result)}"
    options["attr-scales"] = "+".join(filter(None, (scales, options["attr-scales"])))
    return options | {"dt": types, "bia-dt": bias and "f32"}, bias


def conv(layer: Layer) -> Problem:
    node = layer.node
    descriptor = conv_descriptor(node, layer.dims(0), layer.dims(1))
    _, channels, *pixels = layer.graph.dims(node.output)
    integers = _integer_factors(layer, node.inputs[:2])
    options, _ = _finished(layer, integers, node.input(2), (channels, *[1] * len(pixels)))
    driver = "deconv" if node.op == "ConvTranspose" else "conv"
    return build_problem(driver, {"dir": "FWD_I", **options}, descriptor)


def _operand(layer: Layer, position: int) -> tuple[str, Dims, bool]:
    """The tensor that is stored, the matrix that is multiplied, and whether one is the other's
    transpose."""
    graph, name = layer.graph, layer.node.inputs[position]
    dims = graph.dims(name)
    if layer.attributes.get(("transA", "transB")[position]):
        return name, dims[::-1], True
    swap = None if graph.is_constant(name) else graph.producer(name, "Transpose")
    *batch, rows, columns = range(max(2, len(dims)))
    if swap and swap.attributes.get("perm", range(len(dims))[::-1]) == [*batch, columns, rows]:
        layer.read_through(name)
        return swap.inputs[0], dims, True
    return name, dims, False


def _tag(rank: int, is_swapped: bool) -> str:
    letters = ascii_lowercase[:rank]
    return letters[:-2] + letters[:-3:-1] if is_swapped else "abx"


def _quantized_weights(layer: Layer, name: str, dtype: str) -> dict[str, str]:
    weights = layer.source(name) if layer.graph.is_constant(name) else None
    if not weights:
        return {}
    types = f"{dtype}:{layer.graph.dtype(weights.values)}:{dtype}"
    options = quantizer_options(layer, {"wei": weights}, "per_oc")
    return {"dt": types, "attr-fpmath": "strict:true", **options}


def matmul(layer: Layer) -> Problem:
    """Weights are what the model does not compute from its inputs."""
    graph, attributes = layer.graph, layer.attributes
    (data, src, swaps_src), (weights, wei, swaps_wei) = _operand(layer, 0), _operand(layer, 1)
    src, wei = (1,) * (2 - len(src)) + src, wei + (1,) * (2 - len(wei))
    rank = max(len(src), len(wei))
    src, wei = ((1,) * (rank - len(dims)) + dims for dims in (src, wei))
    integers = _integer_factors(layer, [data, weights])
    bias = layer.node.input(2) if attributes.get("beta", 1) else ""
    options, bias = _finished(layer, integers, bias, wei[-1:])
    options |= {} if integers else _quantized_weights(layer, weights, options["dt"])
    if (alpha := abs(attributes.get("alpha", 1))) != 1 and not options.get("attr-scales"):
        options["attr-scales"] = f"src:common:{alpha:g}"
    sizes = enumerate(graph.dims(bias)[::-1] if bias else ())
    options |= {
        "stag": _tag(rank, swaps_src), "dtag": "abx",
        "wtag": "any" if graph.is_constant(weights) else _tag(rank, swaps_wei),
        "bia_mask": bias and str(sum(1 << rank - 1 - dim for dim, size in sizes if size > 1)),
    }  # fmt: skip
    return build_problem("matmul", options, show_pair((src, wei), ""))


def einsum(layer: Layer) -> Problem:
    """As the batched product that it is, once its factors are in order."""
    terms, arrow, result = layer.attributes["equation"].decode().replace(" ", "").partition("->")
    first, _, second = terms.partition(",")
    shared = set(first) & set(second)
    if not (arrow and first.isalpha() and second.isalpha() and shared - set(result)):
        raise Unsupported("only a product of two tensors, with all letters given, is a matmul")
    sizes = dict(zip(first + second, layer.dims(0) + layer.dims(1), strict=True))
    groups = shared & set(result), set(first) - shared, shared - set(result), set(second) - shared
    batch, rows, terms, columns = (math.prod(sizes[letter] for letter in each) for each in groups)
    options = {
        "dt": layer.graph.dtype(layer.result), "stag": "abx", "dtag": "abx",
        "wtag": "any" if layer.graph.is_constant(layer.node.inputs[1]) else "abx",
    }  # fmt: skip
    descriptor = show_pair(((batch, rows, terms), (batch, terms, columns)), "")
    return build_problem("matmul", options, descriptor)


READERS = {"Conv": conv, "ConvTranspose": conv, "MatMul": matmul, "Gemm": matmul, "Einsum": einsum}
