"""A layer while it is read: its first node, and those before and after that become part of it."""

from collections.abc import Collection
from typing import NamedTuple

from dnnbench.core.layout import Dims
from dnnbench.sets.importing.onnx_model.functions import (
    LAYER_NORM,
    RMS_NORM,
    clip_bounds,
    spelled_function,
)
from dnnbench.sets.importing.onnx_model.graph import Graph, Node

# With ONNX's defaults for the attributes.
_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "Relu": ("relu", {}), "LeakyRelu": ("relu:{alpha:g}", {"alpha": 0.01}),
    "Sigmoid": ("logistic", {}), "Tanh": ("tanh", {}), "Elu": ("elu:{alpha:g}", {"alpha": 1}),
    "HardSigmoid": ("hardsigmoid:{alpha:g}:{beta:g}", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("hardswish:0.166667:0.5", {}), "Mish": ("mish", {}),
    "Softplus": ("soft_relu:1", {}), "Swish": ("swish:{alpha:g}", {"alpha": 1}),
}  # fmt: skip
ACTIVATION_OPS = (*_ACTIVATIONS, "Clip", "Gelu")


def activation_of(graph: Graph, node: Node) -> str:
    """As a post-op; empty if it is none."""
    if node.op == "Clip":
        bounds = clip_bounds(graph, node)
        return "clip:{:g}:{:g}".format(*bounds) if bounds else ""
    if node.op == "Gelu":
        return "gelu_tanh" if node.attributes.get("approximate") == b"tanh" else "gelu_erf"
    form, defaults = _ACTIVATIONS.get(node.op, ("", {}))
    return form.format_map({**defaults, **node.attributes})


class Quantized(NamedTuple):
    """The names of an integer tensor, of its scale and of its zero point."""

    values: str
    scale: str = ""
    zero_point: str = ""
    block: int = 0


class Layer:
    """`result` is the tensor that comes out so far. `passed` are earlier nodes that it reads
    through; one of them is work of its own only if another layer needs it."""

    def __init__(self, graph: Graph, node: Node, taken: Collection[Node], remarks: set[str]):
        self.graph, self.node, self._taken, self.remarks = graph, node, taken, remarks
        self.nodes, self.passed, self.result = [node], list[Node](), node.output
        self.attributes = node.attributes

    def dims(self, position: int = 0) -> Dims:
        return self.graph.dims(self.node.inputs[position])

    def take(self, *nodes: Node) -> None:
        self.nodes += nodes
        self.result = nodes[-1].output

    def following(self, *ops: str) -> Node | None:
        """The node that alone reads the result, if it is one of these."""
        while (node := self.graph.only_consumer(self.result)) and node.op == "Identity":
            self.take(node)
        return node if node and node.op in ops and node not in self._taken else None

    def take_activation(self) -> str:
        node = self.following(*ACTIVATION_OPS)
        function, nodes = spelled_function(self.graph, self.result, self._taken)
        is_alone = set(self.graph.consumers[self.result]) <= set(nodes)
        if function not in ("", LAYER_NORM, RMS_NORM) and is_alone:
            if self.result not in self.graph.outputs:
                self.take(*nodes)
                return function
        elif node and (function := activation_of(self.graph, node)):
            self.take(node)
            return function
        return ""

    def take_constant(self, op: str, fits: Collection[Dims]) -> str:
        """The constant that the next node adds or multiplies, if it has one of these shapes, but
        for leading ones."""
        node = self.following(op)
        if not node or not self.graph.is_constant(other := node.other_input(self.result)):
            return ""
        dims = self.graph.value(other).dims or (0,)
        extra = len(dims) - len(self.graph.dims(self.result))
        if extra > 0 or not any((1,) * (len(dims) - len(each)) + each == dims for each in fits):
            return ""
        self.take(node)
        return other

    def source(self, name: str) -> Quantized | None:
        """The integers that this tensor is made from. Constants may be transposed after that."""
        if self.graph.is_constant(name) and (swap := self.graph.producer(name, "Transpose")):
            name = swap.inputs[0]
        node = self.graph.producer(name, "DequantizeLinear")
        block = node.attributes.get("block_size", 0) if node else 0
        return Quantized(node.input(0), node.input(1), node.input(2), block) if node else None

    def read_through(self, *names: str) -> None:
        self.passed += [self.graph.producers[name] for name in names]

    def take_quantization(self) -> Quantized | None:
        if not (node := self.following("QuantizeLinear")) or node.inputs[0] != self.result:
            return None
        self.take(node)
        return Quantized(node.output, node.input(1), node.input(2))

    def between_integers(self, count: int = 1) -> list[Quantized]:
        """Its first inputs and then its output, if all of them are quantized."""
        names = self.node.inputs[:count]
        sources = [each for each in map(self.source, names) if each]
        if len(sources) < count or not (result := self.take_quantization()):
            return []
        self.read_through(*names)
        return [*sources, result]
