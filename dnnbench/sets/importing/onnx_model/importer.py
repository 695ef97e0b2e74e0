"""Cuts a graph into layers, and lists the nodes that are in none."""

import math
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_model import memory_bound, products
from dnnbench.sets.importing.onnx_model.functions import spelled_function
from dnnbench.sets.importing.onnx_model.graph import VIEWS, Graph, Node
from dnnbench.sets.importing.onnx_model.layer import Layer
from dnnbench.sets.importing.workload import NO_DRIVER

READERS = {
    **products.READERS, **memory_bound.READERS, **dict.fromkeys(VIEWS, memory_bound.quantized_view)
}  # fmt: skip
# Another layer may read through these, so they are read last, and each after those that follow it.
_READ_THROUGH = ("Transpose", "DequantizeLinear")
MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError)


class Found(NamedTuple):
    """`nodes` name the model's nodes that it stands for, wholly or in part; its main one first."""

    problem: Problem
    nodes: tuple[str, ...]


class Importer:
    """`omitted` has the operator and the reason of each node that is left out, by its name."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.remarks = graph, set[str]()
        self.omitted: dict[str, tuple[str, str]] = {}
        self._taken: set[Node] = set()
        self._passed_by = defaultdict[Node, set[Node]](set)
        self._found: list[tuple[Layer, Problem]] = []

    def _read(self, reader: memory_bound.Reader, node: Node, *others: Node) -> None:
        layer = Layer(self._graph, node, self._taken, self.remarks)
        if others:
            layer.take(*others)
        try:
            if problem := reader(layer):
                problem.validate()
        except (InputError, Unsupported) as error:
            self._omit(node, str(error))
        except MALFORMED:
            self._omit(node, "its inputs or attributes do not fit together")
        else:
            self._found += [(layer, problem)] if problem else []
            self._taken.update(layer.nodes)
            for passed in layer.passed:
                self._passed_by[passed].update(layer.nodes, layer.passed)

    def _omit(self, node: Node, reason: str) -> None:
        self._taken.add(node)
        self.omitted.setdefault(node.name, (node.kind, reason))

    def _is_work(self, node: Node) -> bool:
        """Arithmetic on single numbers is not."""
        graph, passed_by = self._graph, self._passed_by.get(node)
        is_needed = node.output in graph.outputs or not passed_by
        if node in self._taken or not (
            is_needed or set(graph.consumers[node.output]) - (passed_by or set())
        ):
            return False
        sizes = (graph.value(name).dims for name in filter(None, (*node.inputs, *node.outputs)))
        return any(dims is None or math.prod(dims) > 1 for dims in sizes)

    def _read_spelled_function(self, node: Node) -> None:
        for name in node.inputs:
            with suppress(Unsupported, *MALFORMED):
                function, nodes = spelled_function(self._graph, name, self._taken)
                if node in nodes:
                    self._read(partial(memory_bound.spelled, function), *nodes)

    def run(self) -> list[Found]:
        nodes = self._graph.nodes
        for node in filter(self._is_work, nodes):
            if node.op in products.READERS:
                self._read(READERS[node.op], node)
        for node in filter(self._is_work, nodes):
            self._read_spelled_function(node)
        late = [node for op in _READ_THROUGH for node in nodes if node.op == op]
        early = [node for node in nodes if node.op not in (*_READ_THROUGH, "QuantizeLinear")]
        for node in filter(self._is_work, (*early, *late, *nodes)):
            if node.op in READERS:
                self._read(READERS[node.op], node)
            else:
                self._omit(node, NO_DRIVER)
        return [
            Found(problem, tuple(dict.fromkeys(node.name for node in layer.nodes)))
            for layer, problem in sorted(self._found, key=lambda pair: pair[0].node.position)
        ]
