import math

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import combined, finish
from dnnbench.core.descriptor import show_dims
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.layer import Layer, Reader, forward_problem, padded
from dnnbench.models.reading.requantizing import integers_around, linear, take_integers
from dnnbench.ops.binary.byte_sums import add_sum_of_bytes
from dnnbench.ops.binary.spec import BinaryProblem
from dnnbench.ops.eltwise.onnx import function_problem, refuse_integer_arithmetic
from dnnbench.spec.problem import Problem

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


def write(problem: BinaryProblem, graph: Builder) -> None:
    if add_sum_of_bytes(problem, graph):
        return
    x, y = graph.floats("src0", "src"), graph.floats("src1", "src1")
    finish(graph, combined(graph, problem.algorithm, x, y, "src2"))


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


def _read(layer: Layer) -> Problem:
    """The larger operand comes first if it can, as libraries expect."""
    graph, node, algorithm = layer.graph, layer.node, _BINARY[layer.node.op]
    if len(node.inputs) != 2:
        raise Unsupported("binary takes two tensors")
    refuse_integer_arithmetic(layer)
    if function := _as_function(layer):
        return function_problem(layer, function)
    names, scales, chain = _on_integers(layer, layer.take_activation())
    if algorithm in _MIRRORED and graph.elements(names[0]) < graph.elements(names[1]):
        algorithm, names, scales = _MIRRORED[algorithm], names[::-1], scales[::-1]
    layer.operands = {"src0": names[0], "src1": names[1]}
    first, second = (padded(graph.dims(name), len(graph.dims(node.output))) for name in names)
    return forward_problem(
        BinaryProblem, show_dims(first, second), alg=algorithm,
        sdt=":".join(map(graph.dtype, names)), ddt=graph.dtype(layer.result),
        attr_scales="src:common:{:g}+src1:common:{:g}".format(*scales) if scales else "",
        attr_post_ops="+".join(filter(None, chain)),
    )  # fmt: skip


def _select(layer: Layer) -> Problem:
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
    descriptor = show_dims(dims, padded(graph.dims(second), len(dims)))
    return forward_problem(BinaryProblem, descriptor, alg="select", sdt=dtype, ddt=dtype)


READERS: dict[str, Reader] = {**dict.fromkeys(_BINARY, _read), "Where": _select}
