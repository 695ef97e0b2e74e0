"""A layer while it is read: its first node, and those before and after that become part of it."""

from collections.abc import Callable, Collection

from dnnbench.core.layout import Dims
from dnnbench.models.reading.functions import (
    LAYER_NORM,
    RMS_NORM,
    clip_bounds,
    spelled_function,
)
from dnnbench.models.reading.graph import Graph, Node
from dnnbench.models.reading.quantized_tensors import Quantized, quantized_by
from dnnbench.spec.problem import Driver, Problem

# With ONNX's defaults for the attributes.
_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "Relu": ("relu", {}), "LeakyRelu": ("relu:{alpha:g}", {"alpha": 0.01}),
    "Sigmoid": ("logistic", {}), "Tanh": ("tanh", {}), "Elu": ("elu:{alpha:g}", {"alpha": 1}),
    "HardSigmoid": ("hardsigmoid:{alpha:g}:{beta:g}", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("hardswish:0.166667:0.5", {}), "Mish": ("mish", {}),
    "Softplus": ("soft_relu:1", {}), "Swish": ("swish:{alpha:g}", {"alpha": 1}),
}  # fmt: skip
_DEFAULT_EPSILON = 1e-5
TRUNCATES = "in integers ONNX truncates the result, and a problem rounds it"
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


class Layer:
    """`result` is the tensor that comes out so far. `passed` are earlier nodes that it reads
    through; one of them is work of its own only if another layer needs it. `operands` are the
    tensors by the problem's names. `lacking` are nodes that it needs and does not stand for."""

    def __init__(self, graph: Graph, node: Node, taken: Collection[Node]):
        self.graph, self.node, self._taken, self.remarks = graph, node, taken, set[str]()
        self.nodes, self.passed, self.result = [node], list[Node](), node.output
        self.attributes, self.operands = node.attributes, {"src": node.input(0)}
        self.lacking: dict[Node, str] = {}

    def dims(self, position: int = 0) -> Dims:
        return self.graph.dims(self.node.inputs[position])

    @property
    def types(self) -> tuple[str, str]:
        """Of src and of the result."""
        return self.graph.dtype(self.operands["src"]), self.graph.dtype(self.result)

    @property
    def epsilon(self) -> str:
        return f"{self.attributes.get('epsilon', _DEFAULT_EPSILON):g}"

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

    def read_through(self, *names: str) -> None:
        self.passed += [self.graph.producers[name] for name in names]

    def bytes_of(self, node: Node | None) -> Quantized | None:
        """Of a QuantizeLinear or DequantizeLinear with one scale for integers of 8 bits."""
        tensor = quantized_by(self.graph, node) if node else None
        return (
            tensor if tensor and tensor.is_uniform and self.graph.is_byte(tensor.values) else None
        )

    def quantization(self) -> Quantized | None:
        """What the next node makes of the result, if a layer can store that."""
        node = self.following("QuantizeLinear")
        return self.bytes_of(node) if node and node.inputs[0] == self.result else None

    def take_quantization(self) -> Quantized | None:
        if tensor := self.quantization():
            self.take(self.graph.producers[tensor.values])
        return tensor


Reader = Callable[[Layer], Problem | None]
"""Gives None where there is no work."""


def forward_problem(driver: Driver, descriptor: str, **options: str) -> Problem:
    named = {name.replace("_", "-"): value for name, value in options.items()}
    return driver.from_texts(descriptor, {"dir": "FWD_I", **named})


def padded(dims: Dims, rank: int) -> Dims:
    return (1,) * (rank - len(dims)) + dims
