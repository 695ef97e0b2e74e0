"""Elementwise functions and post-ops, each as an operator of its own."""

import math

from dnnbench.backends.ggml.graph import Graph, Tensor
from dnnbench.backends.ggml.library import TensorHead
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.postops import PostOp, operand_names

_WITHOUT_PARAMETERS = {
    "abs": "abs", "exp": "exp", "log": "log", "logistic": "sigmoid", "sqrt": "sqrt",
    "square": "sqr", "tanh": "tanh", "gelu_erf": "gelu_erf", "gelu_tanh": "gelu",
}  # fmt: skip
_GATED = {"silu": "swiglu", "gelu": "geglu", "gelu_erf": "geglu_erf", "relu": "reglu"}
ARITHMETIC = ("add", "sub", "mul", "div")


def function(graph: Graph, op: PostOp, x: Tensor) -> Tensor:
    kind, alpha, beta = op.kind, float(op.alpha), float(op.beta)
    if kind in _WITHOUT_PARAMETERS:
        return graph.op(_WITHOUT_PARAMETERS[kind], x)
    if kind == "relu":
        return graph.op("leaky_relu", x, alpha, 0) if alpha else graph.op("relu", x)
    if kind == "linear":
        return graph.op("scale_bias", x, alpha, beta)
    if kind in ("elu", "swish") and alpha == 1:
        return graph.op(kind.replace("swish", "silu"), x)
    if (
        kind in ("hardsigmoid", "hardswish")
        and math.isclose(alpha, 1 / 6, rel_tol=3e-6)
        and beta == 0.5
    ):
        return graph.op(kind, x)
    raise Unsupported(f"{op} is not mapped to ggml")


def _arithmetic(graph: Graph, name: str, x: Tensor, operand: Tensor) -> Tensor:
    """A function that gates a tensor is one operator, as in llama.cpp's models."""
    if any(size % own for size, own in zip(graph.dims(x), graph.dims(operand), strict=True)):
        raise Unsupported("ggml cannot broadcast this operand")
    gated = _GATED.get(graph.name_of(x))
    if name == "mul" and gated and graph.dims(x) == graph.dims(operand):
        return graph.op(f"{gated}_split", TensorHead.from_address(x).src[0], operand)
    return graph.op(name, x, operand)


def finished(graph: Graph, x: Tensor) -> Tensor:
    """With the problem's post-ops."""
    for index, op in enumerate(graph.problem.attributes.post_ops):
        operand = operand_names(index)[0]
        if op.name in ARITHMETIC and operand not in graph.problem.activations:
            x = graph.reshaped(x, graph.problem.tensors["dst"].dims)
            x = _arithmetic(graph, op.name, x, graph.constant(operand))
        else:
            x = function(graph, op, x)
    return x


def scaled_and_shifted(graph: Graph, x: Tensor, dims: Dims) -> Tensor:
    """Of a normalization. `dims` are those that its scale and shift have against x."""
    if "variance" in graph.problem.tensors:
        raise Unsupported("ggml's operator neither takes nor gives statistics; try --dir=FWD_I")
    for name, op in (("scale", "mul"), ("shift", "add")):
        x = graph.op(op, x, graph.constant(name, dims)) if name in graph.inputs else x
    return x
