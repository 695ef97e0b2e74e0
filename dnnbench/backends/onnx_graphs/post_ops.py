"""Elementwise functions and post-ops, as nodes."""

import math

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.dtypes import BYTES
from dnnbench.core.errors import Unsupported
from dnnbench.core.postops import PostOp, operand_names
from dnnbench.spec.normalization import NormProblem

_WITHOUT_PARAMETERS = {
    "abs": "Abs", "exp": "Exp", "log": "Log", "logistic": "Sigmoid", "mish": "Mish",
    "round": "Round", "sqrt": "Sqrt", "tanh": "Tanh",
}  # fmt: skip
_ARITHMETIC = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "min": "Min", "max": "Max",
    "prelu": "PRelu",
}  # fmt: skip
_COMPARISONS = {
    "eq": "Equal", "ne": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater",
    "ge": "GreaterOrEqual",
}  # fmt: skip


def function(graph: Builder, op: PostOp, x: str) -> str:
    kind, alpha, beta, add = op.kind, op.alpha, op.beta, graph.add
    if kind in _WITHOUT_PARAMETERS:
        return add(_WITHOUT_PARAMETERS[kind], x)
    if kind == "relu":
        return add("LeakyRelu", x, alpha=alpha) if alpha else add("Relu", x)
    if kind == "clip":
        return add("Clip", x, graph.constant(alpha), graph.constant(beta))
    if kind == "elu":
        return add("Elu", x, alpha=alpha)
    if kind.startswith("gelu"):
        return add("Gelu", x, approximate="tanh" if kind == "gelu_tanh" else "none")
    if kind == "hardswish" and math.isclose(alpha, 1 / 6, rel_tol=3e-6) and beta == 0.5:
        return add("HardSwish", x)
    if kind.startswith("hard"):
        gate = add("HardSigmoid", x, alpha=alpha, beta=beta)
        return add("Mul", x, gate) if kind == "hardswish" else gate
    if kind == "swish":
        return add("Mul", x, add("Sigmoid", graph.linear(x, alpha)))
    if kind == "soft_relu":
        return add("Div", add("Softplus", graph.linear(x, alpha)), graph.constant(alpha))
    if kind == "pow":
        return graph.linear(add("Pow", x, graph.constant(beta)), alpha)
    return add("Mul", x, x) if kind == "square" else graph.linear(x, alpha, beta)


def combined(graph: Builder, name: str, x: str, y: str, condition: str = "") -> str:
    """`condition` is the tensor that a select reads."""
    if name in _ARITHMETIC:
        return graph.add(_ARITHMETIC[name], x, y)
    if name == "select":
        return graph.add("Where", graph.cast(graph.stored(condition), "bool"), x, y)
    if name not in _COMPARISONS:
        raise Unsupported(f"ONNX has no operator for {name}")
    truth = graph.add(_COMPARISONS[name], x, y)
    return graph.cast(graph.add("Not", truth) if name == "ne" else truth, "f32")


def finish(graph: Builder, x: str) -> None:
    """The problem's post-ops, and then dst. A last multiplication joins the scale of bytes."""
    chain, scale = graph.problem.attributes.post_ops, 1.0
    last = chain[-1] if chain and graph.dtype("dst") in BYTES else PostOp("")
    if last.name == "linear" and last.alpha > 0 and not last.beta:
        chain, scale = chain[:-1], 1 / last.alpha
    for index, op in enumerate(chain):
        first, second = operand_names(index)
        if op.name == "dw" or (op.name == "sum" and op.dtype not in ("", graph.dtype("dst"))):
            raise Unsupported(f"the post-op {op} is not mapped to ONNX")
        if op.name == "sum":
            x = graph.add("Add", x, graph.linear(graph.old_dst(), op.alpha, -op.alpha * op.beta))
        elif op.name == "scale_shift":
            x = graph.add("Add", graph.add("Mul", x, graph.floats(first)), graph.floats(second))
        elif first in graph.inputs:
            x = combined(graph, op.name, x, graph.floats(first), second)
        else:
            x = function(graph, op, x)
    graph.store(x, scale)


def finish_scaled(graph: Builder, value: str) -> None:
    """For a layer whose result the scale of src multiplies."""
    finish(graph, graph.linear(value, graph.single("src_scale", 1)))


def normalization_inputs(problem: NormProblem, graph: Builder) -> tuple[str, str, str]:
    """src, the scale and the shift."""
    if "G" in problem.flags:
        raise Unsupported("the operator takes no statistics")
    x, channels = graph.floats("src"), problem.tensors["src"].dims[problem.channel_dim]
    return x, graph.optional("scale", 1, channels), graph.optional("shift", 0, channels)
