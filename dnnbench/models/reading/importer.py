"""Cuts a graph into layers, and lists the nodes that are in none."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple, cast

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.models.reading.functions import spelled_function
from dnnbench.models.reading.graph import FURTHER_OUTPUT, MISFIT, VIEWS, Graph, Node
from dnnbench.models.reading.layer import Layer, Reader
from dnnbench.models.reading.parts import LEFT_OUT
from dnnbench.models.reading.requantizing import take_if_alike
from dnnbench.models.reading.tables import of_all_drivers
from dnnbench.spec import NO_DRIVER
from dnnbench.spec.problem import Problem

# Another layer may read through these, so they are read last, and each after those that follow it.
_READ_THROUGH = ("Transpose", "DequantizeLinear")
MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError)


def _read_view(layer: Layer) -> None:
    """Between DequantizeLinear and QuantizeLinear, it works on the integers."""
    take_if_alike(layer)


class Found(NamedTuple):
    """`nodes` name the model's nodes that it stands for, wholly or in part; its main one first.
    `operands` name the graph's tensors that the problem's inputs stand for, and `result` the one
    that it gives."""

    problem: Problem
    nodes: tuple[str, ...]
    operands: Mapping[str, str]
    result: str


class Importer:
    """`omitted` has the operator and the reason of each node that is left out, by its name.
    A node that is left out in part is among those of a layer too."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.remarks = graph, set(graph.remarks)
        self.omitted: dict[str, tuple[str, str]] = {}
        self._spelled = of_all_drivers("SPELLED")
        self._taken: set[Node] = set()
        self._passed_by = defaultdict[Node, set[Node]](set)
        self._found: list[tuple[Layer, Problem]] = []

    def _read(self, reader: Reader, node: Node, *others: Node) -> None:
        layer = Layer(self._graph, node, self._taken)
        if others:
            layer.take(*others)
        try:
            if node.op not in VIEWS and not self._graph.elements(node.inputs[0]):
                raise Unsupported("its input is empty")
            if problem := reader(layer):
                problem.validate()
        except (InputError, Unsupported) as error:
            self._omit(node, str(error))
        except MALFORMED:
            self._omit(node, MISFIT)
        else:
            self._found += [(layer, problem)] if problem else []
            self._taken.update(layer.nodes)
            self.remarks |= layer.remarks
            if any(map(self._graph.is_read, node.outputs[1:])):
                self._omit(node, FURTHER_OUTPUT)
            for lacking, reason in layer.lacking.items():
                self._omit(lacking, reason)
            for passed in layer.passed:
                self._passed_by[passed].update(layer.nodes, layer.passed)

    def _omit(self, node: Node, reason: str) -> None:
        self._taken.add(node)
        earlier = self.omitted[node.name][1].split("; ") if node.name in self.omitted else []
        self.omitted[node.name] = node.kind, "; ".join(dict.fromkeys([*earlier, reason]))

    def _is_work(self, node: Node) -> bool:
        """Arithmetic on single numbers is not."""
        graph, passed_by = self._graph, self._passed_by.get(node)
        is_needed = node.output in graph.outputs or not passed_by
        if node.op == LEFT_OUT and not any(map(graph.is_read, node.outputs)):
            return False
        if (
            node in self._taken
            or node.is_addressing
            or not (is_needed or set(graph.consumers[node.output]) - (passed_by or set()))
        ):
            return False
        sizes = (graph.value(name).dims for name in filter(None, (*node.inputs, *node.outputs)))
        return any(dims is None or math.prod(dims) > 1 for dims in sizes)

    def _read_spelled_function(self, node: Node) -> None:
        for name in node.inputs:
            with suppress(Unsupported, *MALFORMED):
                function, nodes = spelled_function(self._graph, name, self._taken)
                if node in nodes:
                    self._read(partial(self._spelled[function], function, name), *nodes)

    def _reader_of(self, node: Node, first_only: bool) -> Reader | None:
        fits, special = of_all_drivers("SPECIAL_READERS", first_only).get(node.op, (None, None))
        if fits and fits(self._graph, node):
            return cast(Reader, special)
        usual = _read_view if node.op in VIEWS and not first_only else None
        return cast(Reader | None, of_all_drivers("READERS", first_only).get(node.op, usual))

    def run(self) -> list[Found]:
        nodes = self._graph.nodes
        for node in filter(self._is_work, nodes):
            if node.refusal:
                self._omit(node, node.refusal)
        for node in filter(self._is_work, nodes):
            if reader := self._reader_of(node, first_only=True):
                self._read(reader, node)
        for node in filter(self._is_work, nodes):
            self._read_spelled_function(node)
        late = [node for op in _READ_THROUGH for node in nodes if node.op == op]
        early = [node for node in nodes if node.op not in (*_READ_THROUGH, "QuantizeLinear")]
        for node in filter(self._is_work, (*early, *late, *nodes)):
            if reader := self._reader_of(node, first_only=False):
                self._read(reader, node)
            else:
                self._omit(node, NO_DRIVER)
        return [
            Found(
                problem,
                tuple(dict.fromkeys(node.name for node in layer.nodes)),
                layer.operands,
                layer.result,
            )
            for layer, problem in sorted(self._found, key=lambda pair: pair[0].node.position)
        ]
