"""Attention as exporters spell it: two products, with a scale, a mask and a softmax between."""

from contextlib import suppress
from dataclasses import dataclass, field
from string import ascii_lowercase

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.models.reading.graph import Graph, Node
from dnnbench.models.reading.layer import Layer, padded
from dnnbench.ops.sdpa.onnx.problems import as_added, problem_of
from dnnbench.spec.problem import Problem

_RANK = 4
# A score that is replaced by so low a one has no weight left.
_HIGHEST_HIDING = -1e4


def _factor(graph: Graph, node: Node, name: str) -> float | None:
    """What the node multiplies this input by, if that is all that it does."""
    number = graph.scalar(node.other_input(name)) if node.op in ("Mul", "Div") else None
    if not number or number < 0 or (node.op == "Div" and node.inputs[0] != name):
        return None
    return number if node.op == "Mul" else 1 / number


@dataclass
class _Operand:
    """A tensor behind the nodes that only scale it, turn it, or repeat its heads. Dimension i of
    the operand is its dimension order[i]."""

    name: str
    order: list[int]
    scale: float = 1
    nodes: list[Node] = field(default_factory=list)

    @property
    def tag(self) -> str:
        order = [*range(len(self.order) - _RANK, 0), *self.order]
        tag = "".join(ascii_lowercase[order.index(dim)] for dim in sorted(order))
        return tag.replace("abcd", "abx")


def _chain(graph: Graph, name: str, *ops: str) -> list[Node]:
    """The nodes that give this tensor, backwards, if they are these and nothing else needs them."""
    nodes = list[Node]()
    for op in ops:
        node = graph.producers.get(name)
        if not node or node.op not in op.split("|") or not graph.only_consumer(name):
            return []
        nodes.append(node)
        name = node.inputs[0]
    return nodes


def _step_back(graph: Graph, found: _Operand, may_repeat: bool) -> bool:
    name, dims, order = found.name, graph.dims(found.name), found.order
    if nodes := _chain(graph, name, "Transpose"):
        perm = nodes[0].attributes.get("perm", range(len(dims))[::-1])
        found.order = [perm[dim] for dim in order]
    elif nodes := _chain(graph, name, "Mul|Div"):
        data = next((n for n in nodes[0].inputs if _factor(graph, nodes[0], n)), "")
        if not data or graph.dims(data) != dims:
            return False
        found.name, found.scale = data, found.scale * (_factor(graph, nodes[0], data) or 1)
        found.nodes += nodes
        return True
    elif nodes := _chain(graph, name, "Reshape", "Transpose", "Reshape"):
        # The last two dimensions change places, while the others are merged.
        source, middle = graph.dims(nodes[2].inputs[0]), graph.dims(nodes[2].output)
        is_swap = list(nodes[1].attributes.get("perm", ())) == [0, 2, 1]
        if not is_swap or middle[1:] != source[-2:] or dims != (*source[:-2], *source[:-3:-1]):
            return False
        swapped = [*range(len(dims) - 2), len(dims) - 1, len(dims) - 2]
        found.order = [swapped[dim] for dim in order]
    elif nodes := _chain(graph, name, "Reshape", "Expand", "Unsqueeze|Reshape"):
        source = graph.dims(nodes[2].inputs[0])
        is_by_head = graph.dims(nodes[2].output) == (*source[:2], 1, *source[2:])
        keeps_rest = len(dims) == _RANK and (dims[0], dims[2:]) == (source[0], source[2:])
        if not (may_repeat and is_by_head and keeps_rest and order[:2] == [0, 1]):
            return False
    else:
        return False
    found.name = nodes[-1].inputs[0]
    found.nodes += nodes
    return True


def _operand(graph: Graph, name: str, may_repeat: bool) -> _Operand:
    found = _Operand(name, list(range(len(graph.dims(name)))))
    while _step_back(graph, found, may_repeat):
        pass
    return found


class _Pattern:
    """Follows the scores from the first product on. Raises LookupError where they go elsewhere."""

    def __init__(self, graph: Graph, first: Node) -> None:
        self._graph, self._name, self.nodes = graph, first.output, list[Node]()
        self._dims, self.mask, self.softcap = graph.dims(first.output), "", 0.0
        self.scale = self._scaled()
        if self._take("Tanh"):
            self.softcap = self._scaled()
            self.scale *= self.softcap
        self._masked()
        softmax = self._take("Softmax")
        axis = softmax and softmax.attributes.get("axis", -1 if softmax.opset >= 13 else 1)
        if axis not in (-1, len(self._dims) - 1):
            raise LookupError
        self._without_nan()
        weights, last = self._name, self._take("MatMul", is_last=True)
        if not last or last.inputs[0] != weights or graph.is_constant(last.inputs[1]):
            raise LookupError
        self.values = last.inputs[1]

    def _next(self) -> Node | None:
        while (node := self._graph.only_consumer(self._name)) and node.op in ("Cast", "Identity"):
            if not self._graph.is_float(node.output):
                return None
            self._advance(node)
        return node

    def _advance(self, *nodes: Node) -> None:
        self.nodes += nodes
        self._name = nodes[-1].output

    def _take(self, op: str, is_last: bool = False) -> Node | None:
        node = self._next()
        if (
            not node
            or node.op != op
            or not (is_last or self._graph.dims(node.output) == self._dims)
        ):
            return None
        self._advance(node)
        return node

    def _scaled(self) -> float:
        scale = 1.0
        while (node := self._next()) and (factor := _factor(self._graph, node, self._name)):
            scale *= factor
            self._advance(node)
        return scale

    def _masked(self) -> None:
        self._next()
        graph, scores = self._graph, self._name
        if node := self._take("Add"):
            self.mask = node.other_input(scores)
        elif node := self._take("Where"):
            hides_if = node.inputs[2] == scores
            value = graph.scalar(node.inputs[2 - hides_if])
            if value is None or value > _HIGHEST_HIDING:
                raise LookupError
            self.mask = as_added(graph, node.inputs[0], scores, hides_if, value)

    def _without_nan(self) -> None:
        """Where(IsNaN(p), 0, p) gives zeros for an empty row, as a problem does."""
        readers = self._graph.consumers[self._name]
        if [node.op for node in readers] == ["IsNaN", "Where"]:
            condition, zero, weights = readers[1].inputs
            if (condition, weights) == (readers[0].output, self._name) and self._graph.scalar(
                zero
            ) == 0:
                self._advance(*readers)
        self._next()


def read(layer: Layer) -> Problem:
    graph, pattern = layer.graph, _Pattern(layer.graph, layer.node)
    names = *layer.node.inputs, pattern.values
    q, k, v = (_operand(graph, name, may_repeat=n > 0) for n, name in enumerate(names))
    if v.scale != 1 or padded(graph.dims(k.name), _RANK)[0] != padded(graph.dims(v.name), _RANK)[0]:
        v = _Operand(names[2], list(range(len(v.order))))
    layer.take(*q.nodes, *k.nodes, *v.nodes, *pattern.nodes)
    pairs = zip("qkv", (q, k, v), strict=True)
    return problem_of(
        layer, {key: graph.transposed(each.name, each.order) for key, each in pairs}, pattern.mask,
        pattern.scale * q.scale * k.scale, qtag=q.tag, ktag=k.tag, vtag=v.tag,
        softcap=f"{pattern.softcap:g}",
    )  # fmt: skip


def begins_attention(graph: Graph, node: Node) -> bool:
    """What would be no valid problem stays two products and a softmax."""
    with suppress(LookupError, StopIteration, InputError, Unsupported):
        ranks = {len(graph.dims(name)) for name in (*node.inputs, node.output)}
        if ranks in ({2}, {3}, {_RANK}) and not any(map(graph.is_constant, node.inputs)):
            read(Layer(graph, node, ())).validate()
            return True
    return False
