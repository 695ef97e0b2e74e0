"""Pooling, normalizations and elementwise layers. A reader gives None where there is no work."""

import math
from collections.abc import Callable

from dnnbench.core.descriptor import show_dims, show_pair
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.tags import spell_tag
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_model.functions import LAYER_NORM, RMS_NORM, axes_of
from dnnbench.sets.importing.onnx_model.layer import (
    ACTIVATION_OPS,
    Layer,
    Quantized,
    activation_of,
)
from dnnbench.sets.importing.onnx_model.quantizers import quantizer_options, scale_value
from dnnbench.sets.importing.onnx_model.windows import pool_descriptor
from dnnbench.sets.importing.workload import build_problem

Reader = Callable[[Layer], Problem | None]
_DEFAULT_EPSILON = 1e-5
_HIGHEST_RANK = 5
_FUNCTIONS = {
    "Abs": "abs", "Exp": "exp", "Log": "log", "Sqrt": "sqrt", "Round": "round",
    "Neg": "linear:-1", "Reciprocal": "pow:1:-1",
}  # fmt: skip
_BINARY = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Min": "min", "Max": "max",
    "Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge",
}  # fmt: skip
_REDUCTIONS = {
    "ReduceSum": "sum", "ReduceMean": "mean", "ReduceMin": "min", "ReduceMax": "max",
    "ReduceProd": "mul", "ReduceL1": "norm_lp_sum:1", "ReduceL2": "norm_lp_sum:2",
    "ReduceSumSquare": "norm_lp_power_p_sum:2",
}  # fmt: skip


def _problem(driver: str, descriptor: str, **options: str) -> Problem:
    named = {name.replace("_", "-"): value for name, value in options.items()}
    return build_problem(driver, {"dir": "FWD_I", **named}, descriptor)


def _types(layer: Layer, integers: list[Quantized]) -> list[str]:
    """Of its first input, or of all quantized ones, and then of its result."""
    names = [each.values for each in integers] or [layer.node.inputs[0], layer.result]
    return list(map(layer.graph.dtype, names))


def _image(dims: Dims) -> str:
    if not 2 <= len(dims) <= _HIGHEST_RANK:
        raise Unsupported(f"it is implemented for ranks 2 to {_HIGHEST_RANK}")
    keys = ("mb", "ic", *("id", "ih", "iw")[_HIGHEST_RANK - len(dims) :])
    return "".join(f"{key}{size}" for key, size in zip(keys, dims, strict=True))


def _padded(dims: Dims, rank: int) -> Dims:
    return (1,) * (rank - len(dims)) + dims


def pool(layer: Layer) -> Problem:
    node, average = layer.node, "avg_p" if layer.attributes.get("count_include_pad") else "avg_np"
    descriptor = pool_descriptor(node, layer.dims(), layer.graph.dims(node.output))
    types = ":".join(_types(layer, layer.between_integers()))
    return _problem("pool", descriptor, dt=types, alg="max" if "Max" in node.op else average)


def softmax(layer: Layer) -> Problem:
    """Before opset 13, it sums over all dimensions from its axis on."""
    node, dims = layer.node, layer.dims()
    axis = layer.attributes.get("axis", -1 if node.opset >= 13 else 1) % len(dims)
    dims = dims if node.opset >= 13 else (*dims[:axis], math.prod(dims[axis:]))
    integers = layer.between_integers()
    source, result = _types(layer, integers)
    scales = f"dst:common:{scale_value(layer, integers[1].scale):g}" if integers else ""
    return _problem(
        "softmax", show_dims(dims), sdt=source, ddt=result, axis=str(axis), alg=node.op,
        attr_scales=scales,
    )  # fmt: skip


def _lnorm(dims: Dims, dtype: str, flags: str) -> Problem:
    outer = dims[:-1] if len(dims) <= _HIGHEST_RANK else (math.prod(dims[:-1]),)
    shape = _padded((*outer, dims[-1]), 2)
    return _problem("lnorm", show_dims(shape), dt=dtype, flags=flags)


def lnorm(layer: Layer) -> Problem:
    node, dims = layer.node, layer.dims()
    axis = layer.attributes.get("axis", -1) % len(dims)
    flags = "CM" if node.op == "RMSNormalization" else "CH" if node.input(2) else "C"
    return _lnorm((*dims[:axis], math.prod(dims[axis:])), layer.graph.dtype(node.output), flags)


def spelled(function: str, layer: Layer) -> Problem:
    """For a layer that has taken the nodes which compute this function."""
    dims, dtype = layer.graph.dims(layer.result), layer.graph.dtype(layer.result)
    if function not in (LAYER_NORM, RMS_NORM):
        return _eltwise(dims, dtype, function)
    flags = "C" * bool(layer.take_constant("Mul", [dims[-1:]]))
    flags += "H" * bool(layer.take_constant("Add", [dims[-1:]]))
    return _lnorm(dims, dtype, flags + "M" * (function == RMS_NORM))


def gnorm(layer: Layer) -> Problem:
    dims, attributes = layer.dims(), layer.attributes
    groups, epsilon = (
        attributes.get("num_groups", dims[1]),
        attributes.get("epsilon", _DEFAULT_EPSILON),
    )
    descriptor = f"g{groups}{_image(dims)}eps{epsilon:g}"
    return _problem("gnorm", descriptor, dt=layer.graph.dtype(layer.result), flags="CH")


def bnorm(layer: Layer) -> Problem:
    attributes, dtype = layer.attributes, layer.graph.dtype(layer.result)
    is_training = bool(attributes.get("training_mode")) or any(layer.node.outputs[1:])
    if relu := layer.following("Relu"):
        layer.take(relu)
    return _problem(
        "bnorm", f"{_image(layer.dims())}eps{attributes.get('epsilon', _DEFAULT_EPSILON):g}",
        dir="FWD_D" if is_training else "FWD_I", flags="CH" if is_training else "GCH", dt=dtype,
        attr_post_ops="relu" if relu else "",
    )  # fmt: skip


def prelu(layer: Layer) -> Problem:
    """The slopes line up with the data's last dimensions, but before opset 7 with its channels."""
    data, slopes = layer.dims(0), layer.dims(1)
    if layer.node.opset < 7 and slopes == data[1:2]:
        slopes += (1,) * (len(data) - 2)
    descriptor = show_pair((data, _padded(slopes, len(data))), "")
    return _problem("prelu", descriptor, sdt=layer.graph.dtype(layer.result))


def _eltwise(dims: Dims, dtype: str, function: str) -> Problem:
    name, alpha, beta, *_ = f"{function}::".split(":")
    return _problem("eltwise", show_dims(dims), dt=dtype, alg=name, alpha=alpha, beta=beta)


def eltwise(layer: Layer) -> Problem:
    graph, node = layer.graph, layer.node
    function = _FUNCTIONS.get(node.op) or activation_of(graph, node)
    if node.op == "Pow" and (power := graph.scalar(node.inputs[1])) is not None:
        function = "square" if power == 2 else f"pow:1:{power:g}"
    if not function:
        raise Unsupported("its exponent or its bounds are not constants")
    integers = layer.between_integers() if node.op in ("Relu", "Clip") else []
    return _eltwise(layer.dims(), _types(layer, integers)[0], function)


def _as_linear(layer: Layer) -> str:
    """Arithmetic with one constant number, as a function of the other operand."""
    op, (first, second) = layer.node.op, map(layer.graph.scalar, layer.node.inputs)
    number = first if second is None else second
    if number is None or not math.isfinite(number):
        return ""
    if op == "Div":
        return (
            f"pow:{number:g}:-1" if second is None else f"linear:{1 / number:g}" if number else ""
        )
    if op == "Sub":
        return f"linear:-1:{number:g}" if second is None else f"linear:1:{-number:g}"
    return {"Add": f"linear:1:{number:g}", "Mul": f"linear:{number:g}"}.get(op, "")


def _operands(layer: Layer, names: list[str]) -> list[tuple[Dims, str]]:
    """The larger comes first, as libraries expect."""
    rank = len(layer.graph.dims(layer.result))
    pairs = [(_padded(layer.graph.dims(name), rank), name) for name in names]
    return sorted(pairs, key=lambda pair: -math.prod(pair[0]))


def binary(layer: Layer) -> Problem:
    """In integers, zero points change no time and are left out."""
    graph, node = layer.graph, layer.node
    if len(node.inputs) != 2:
        raise Unsupported("binary takes two tensors")
    if function := _as_linear(layer):
        return _eltwise(graph.dims(node.output), graph.dtype(node.output), function)
    operands, scales = _operands(layer, node.inputs), ""
    chain = [layer.take_activation()]
    if integers := layer.between_integers(2):
        first, second, result = (scale_value(layer, each.scale) for each in integers)
        scales = f"src:common:{first:g}+src1:common:{second:g}"
        chain.append(f"linear:{1 / result:g}")
    names = [each.values for each in integers[:2]] or [name for _, name in operands]
    return _problem(
        "binary", show_pair((operands[0][0], operands[1][0]), ""), alg=_BINARY[node.op],
        sdt=":".join(map(graph.dtype, names)), ddt=graph.dtype(layer.result),
        attr_scales=scales, attr_post_ops="+".join(filter(None, chain)),
    )  # fmt: skip


def select(layer: Layer) -> Problem:
    graph, (_, (smaller, _)) = layer.graph, _operands(layer, layer.node.inputs[1:])
    descriptor, dtype = (
        show_pair((graph.dims(layer.result), smaller), ""),
        graph.dtype(layer.result),
    )
    return _problem("binary", descriptor, alg="select", sdt=dtype, ddt=dtype)


def reduction(layer: Layer) -> Problem | None:
    source, axes = layer.dims(), axes_of(layer.graph, layer.node)
    if axes is None:
        raise Unsupported("its axes are not constants")
    result = tuple(1 if dim in axes else size for dim, size in enumerate(source))
    algorithm, _, power = _REDUCTIONS[layer.node.op].partition(":")
    dtype, descriptor = layer.graph.dtype(layer.result), show_pair((source, result), "")
    if result == source:
        return None
    return _problem("reduction", descriptor, alg=algorithm, p=power, sdt=dtype, ddt=dtype)


def resampling(layer: Layer) -> Problem:
    source, result = layer.dims(), layer.graph.dims(layer.result)
    mode = layer.attributes.get("mode", b"nearest").decode().removeprefix("bi")
    if mode == "cubic" or source[:2] != result[:2] or len(source) < 3:
        raise Unsupported("resampling is nearest or linear, over the pixels of an image")
    outputs = zip(("od", "oh", "ow")[2 - len(result) :], result[2:], strict=False)
    descriptor = _image(source) + "".join(f"{key}{size}" for key, size in outputs)
    first, second = _types(layer, layer.between_integers())
    return _problem("resampling", descriptor, alg=mode, sdt=first, ddt=second)


def transpose(layer: Layer) -> Problem | None:
    dims = layer.dims()
    order = layer.attributes.get("perm", range(len(dims))[::-1])
    dtype = _types(layer, layer.between_integers())[0]
    if (moved := [dim for dim in order if dims[dim] > 1]) == sorted(moved):
        return None
    return _problem("reorder", show_dims(dims), sdt=dtype, ddt=dtype, dtag=spell_tag(order, ()))


def conversion(layer: Layer) -> Problem | None:
    node, (source, result), options = layer.node, _types(layer, []), {}
    if node.op in ("QuantizeLinear", "DequantizeLinear"):
        side, values = ("dst", node.output) if node.op[0] == "Q" else ("src", node.inputs[0])
        mask = str(1 << layer.attributes.get("axis", 1) % len(layer.dims()))
        tensors = {side: Quantized(values, node.input(1), node.input(2))}
        options = quantizer_options(layer, tensors, mask)
    elif source == result:
        return None
    return _problem("reorder", show_dims(layer.dims()), sdt=source, ddt=result, **options)


def quantized_view(layer: Layer) -> None:
    """Between DequantizeLinear and QuantizeLinear, it works on the integers."""
    layer.between_integers()


READERS: dict[str, Reader] = {
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), pool),
    **dict.fromkeys(("Softmax", "LogSoftmax"), softmax),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), lnorm),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), gnorm),
    **dict.fromkeys((*ACTIVATION_OPS, *_FUNCTIONS, "Pow"), eltwise),
    **dict.fromkeys(_BINARY, binary),
    **dict.fromkeys(_REDUCTIONS, reduction),
    **dict.fromkeys(("Resize", "Upsample"), resampling),
    **dict.fromkeys(("Cast", "CastLike", "QuantizeLinear", "DequantizeLinear"), conversion),
    "BatchNormalization": bnorm,
    "PRelu": prelu,
    "Where": select,
    "Transpose": transpose,
}
