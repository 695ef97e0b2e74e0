"""Activations, arithmetic, comparisons and selections."""

import math

from dnnbench.core.descriptor import show_dims, show_pair
from dnnbench.core.errors import Unsupported
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_model.functions import clip_bounds
from dnnbench.sets.importing.onnx_model.layer import (
    ACTIVATION_OPS,
    Layer,
    Reader,
    activation_of,
    forward_problem,
    padded,
)
from dnnbench.sets.importing.onnx_model.requantizing import (
    integers_around,
    linear,
    take_if_alike,
    take_integers,
)

_FUNCTIONS = {
    "Abs": "abs", "Exp": "exp", "Log": "log", "Sqrt": "sqrt", "Round": "round",
    "Neg": "linear:-1", "Reciprocal": "pow:1:-1",
}  # fmt: skip
_BINARY = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Min": "min", "Max": "max",
    "Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge",
}  # fmt: skip
# What gives the same with its operands exchanged.
_MIRRORED = {
    **{name: name for name in ("add", "mul", "min", "max", "eq")},
    "lt": "gt", "le": "ge", "gt": "lt", "ge": "le",
}  # fmt: skip
_WHOLE_CONDITION = "where a Where broadcasts its condition, or both values, one stands at full size"


def _refuse_integer_arithmetic(layer: Layer) -> None:
    graph, node = layer.graph, layer.node
    if graph.is_byte(node.output) and node.op in ("Add", "Sub", "Mul", "Neg", "Abs"):
        raise Unsupported("in 8 bits ONNX's arithmetic wraps around, and a problem's saturates")
    if graph.dtype(node.output) in ("s32", "s8", "u8") and node.op in ("Div", "Pow"):
        raise Unsupported("in integers ONNX truncates the result, and a problem rounds it")


def function_problem(layer: Layer, function: str) -> Problem:
    name, alpha, beta, *_ = f"{function}::".split(":")
    dims, dtype = layer.graph.dims(layer.result), layer.graph.dtype(layer.result)
    return forward_problem("eltwise", show_dims(dims), dt=dtype, alg=name, alpha=alpha, beta=beta)


def spelled(function: str, source: str, layer: Layer) -> Problem:
    """For a layer that has taken the nodes which compute this function of that tensor."""
    layer.operands["src"] = source
    return function_problem(layer, function)


def eltwise(layer: Layer) -> Problem:
    graph, node = layer.graph, layer.node
    _refuse_integer_arithmetic(layer)
    function = _FUNCTIONS.get(node.op) or activation_of(graph, node)
    if node.op == "Pow" and (power := graph.scalar(node.inputs[1])) is not None:
        function = "square" if power == 2 else f"pow:1:{power:g}"
    if not function:
        what = "exponent is not one constant" if node.op == "Pow" else "bounds are not constants"
        raise Unsupported(f"its {what}")
    if node.op in ("Relu", "Clip") and (integers := take_if_alike(layer)):
        bounds = (node.op == "Clip" and clip_bounds(graph, node)) or (0, math.inf)
        low, high = (round(n / integers.scale, 0) + integers.zero_point for n in bounds)
        function = "relu" if (low, high) == (0, math.inf) else f"clip:{low:g}:{high:g}"
    return function_problem(layer, function)


def prelu(layer: Layer) -> Problem:
    """The slopes line up with the data's last dimensions, but before opset 7 with its channels."""
    data, slopes = layer.dims(0), layer.dims(1)
    if layer.node.opset < 7 and slopes == data[1:2]:
        slopes += (1,) * (len(data) - 2)
    layer.operands["wei"] = layer.node.inputs[1]
    descriptor = show_pair((data, padded(slopes, len(data))), "")
    return forward_problem("prelu", descriptor, sdt=layer.graph.dtype(layer.result))


def _as_function(layer: Layer) -> str:
    """Arithmetic with one constant number, as a function of the other operand."""
    op, (first, second) = layer.node.op, map(layer.graph.scalar, layer.node.inputs)
    number = first if second is None else second
    if number is None or not math.isfinite(number):
        return ""
    layer.operands["src"] = layer.node.inputs[second is None]
    if op == "Div":
        return (
            f"pow:{number:g}:-1" if second is None else f"linear:{1 / number:g}" if number else ""
        )
    if op == "Sub":
        return f"linear:-1:{number:g}" if second is None else f"linear:1:{-number:g}"
    return {"Add": f"linear:1:{number:g}", "Mul": f"linear:{number:g}"}.get(op, "")


def _on_integers(layer: Layer, activation: str) -> tuple[list[str], list[float], list[str]]:
    """Its operands, their scales and its post-ops. The driver has no zero points, but those of a
    sum or a difference come to one number."""
    integers, sign = integers_around(layer, 2), {"Add": 1, "Sub": -1}.get(layer.node.op, 0)
    if not integers or (not sign and any(each.zero_point for each in integers[:2])):
        return layer.node.inputs, [], [activation]
    take_integers(layer, integers)
    first, second, result = integers
    offset = -first.scale * first.zero_point - sign * second.scale * second.zero_point
    chain = [linear(1, offset), activation] if activation else []
    shift = result.zero_point + (0 if activation else offset / result.scale)
    chain.append(linear(1 / result.scale, shift))
    return [first.values, second.values], [first.scale, second.scale], chain


def binary(layer: Layer) -> Problem:
    """The larger operand comes first if it can, as libraries expect."""
    graph, node, algorithm = layer.graph, layer.node, _BINARY[layer.node.op]
    if len(node.inputs) != 2:
        raise Unsupported("binary takes two tensors")
    _refuse_integer_arithmetic(layer)
    if function := _as_function(layer):
        return function_problem(layer, function)
    names, scales, chain = _on_integers(layer, layer.take_activation())
    if algorithm in _MIRRORED and graph.elements(names[0]) < graph.elements(names[1]):
        algorithm, names, scales = _MIRRORED[algorithm], names[::-1], scales[::-1]
    layer.operands = {"src0": names[0], "src1": names[1]}
    first, second = (padded(graph.dims(name), len(graph.dims(node.output))) for name in names)
    return forward_problem(
        "binary", show_pair((first, second), ""), alg=algorithm,
        sdt=":".join(map(graph.dtype, names)), ddt=graph.dtype(layer.result),
        attr_scales="src:common:{:g}+src1:common:{:g}".format(*scales) if scales else "",
        attr_post_ops="+".join(filter(None, chain)),
    )  # fmt: skip


def select(layer: Layer) -> Problem:
    """The driver broadcasts only the second value. For the first, the condition is negated."""
    graph, (condition, first, second) = layer.graph, layer.node.inputs
    dims, dtype = graph.dims(layer.result), graph.dtype(layer.result)
    if graph.elements(first) < graph.elements(second):
        condition = graph.derived("Not", condition, graph.dims(condition))
        first, second = second, first
    if min(map(graph.elements, (first, condition))) < math.prod(dims):
        layer.remarks.add(_WHOLE_CONDITION)
    first, condition = (graph.derived("Expand", name, dims) for name in (first, condition))
    layer.operands = {"src0": first, "src1": second, "src2": condition}
    descriptor = show_pair((dims, padded(graph.dims(second), len(dims))), "")
    return forward_problem("binary", descriptor, alg="select", sdt=dtype, ddt=dtype)


READERS: dict[str, Reader] = {
    **dict.fromkeys((*ACTIVATION_OPS, *_FUNCTIONS, "Pow"), eltwise),
    **dict.fromkeys(_BINARY, binary),
    "PRelu": prelu,
    "Where": select,
}
