"""Walks over an ONNX graph, and its nodes and tensors by name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from onnx import helper

ONNX_DOMAINS = ("", "ai.onnx")


def attributes_of(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def opset_of(model: Any) -> int:
    return next((o.version for o in model.opset_import if o.domain in ONNX_DOMAINS), 1)


def subgraphs(node: Any) -> list[Any]:
    return [each.g for each in node.attribute if each.HasField("g")]


def graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs(inner)


def all_nodes(graph: Any) -> Iterator[Any]:
    return (node for each in graphs(graph) for node in each.node)


def captured(node: Any) -> list[str]:
    """The tensors that its subgraphs read."""
    return [name for graph in subgraphs(node) for each in all_nodes(graph) for name in each.input]


def tensors_read(node: Any) -> list[str]:
    return [name for name in (*node.input, *captured(node)) if name]


def stored_tensors(graph: Any) -> Iterator[Any]:
    yield from (tensor for each in graphs(graph) for tensor in each.initializer)
    yield from (a.t for node in all_nodes(graph) for a in node.attribute if a.HasField("t"))


class GraphIndex:
    """`producers` and `readers` name the nodes around each tensor. `names` has the node for a
    node's name, or for that of its result."""

    def __init__(self, graph: Any) -> None:
        self.nodes = {node.name: node for node in graph.node}
        self._positions = {name: position for position, name in enumerate(self.nodes)}
        self.producers = {name: node.name for node in graph.node for name in node.output if name}
        self.names = self.producers | {name: name for name in self.nodes}
        self.readers = defaultdict[str, list[str]](list)
        self.constants = {each.name for each in graph.initializer}
        for node in graph.node:
            for name in (read := dict.fromkeys(tensors_read(node))):
                self.readers[name].append(node.name)
            if self.constants.issuperset(read) and not node.op_type.startswith("Random"):
                self.constants.update(node.output)

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._positions.__getitem__)

    def operators(self, names: Iterable[str]) -> list[str]:
        return [self.nodes[name].op_type for name in names]
