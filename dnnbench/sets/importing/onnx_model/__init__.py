"""The layers of an ONNX model, as problems."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_model import memory_bound, products, profiling
from dnnbench.sets.importing.onnx_model.expansions import EXPANSIONS
from dnnbench.sets.importing.onnx_model.functions import spelled_function
from dnnbench.sets.importing.onnx_model.graph import VIEWS, Graph, Node
from dnnbench.sets.importing.onnx_model.inference import Inference, Observed
from dnnbench.sets.importing.onnx_model.layer import Layer
from dnnbench.sets.importing.onnx_model.loading import Model
from dnnbench.sets.importing.workload import NO_DRIVER, Workload

_READERS = {
    **products.READERS, **memory_bound.READERS, **dict.fromkeys(VIEWS, memory_bound.quantized_view)
}  # fmt: skip
# Another layer may read through these, so they are read last, and each after those that follow it.
_READ_THROUGH = ("Transpose", "DequantizeLinear")
_MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError)


class _Importer:
    """`omitted` has the operator and the reason of each node that is left out, by its name."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.workload = graph, Workload()
        self.omitted: dict[str, tuple[str, str]] = {}
        self._taken: set[Node] = set()
        self._passed_by = defaultdict[Node, set[Node]](set)
        self._found: list[tuple[Node, Problem]] = []

    def _read(self, reader: memory_bound.Reader, node: Node, *others: Node) -> None:
        layer = Layer(self._graph, node, self._taken, self.workload.remarks)
        if others:
            layer.take(*others)
        try:
            if problem := reader(layer):
                problem.validate()
        except (InputError, Unsupported) as error:
            self._omit(node, str(error))
        except _MALFORMED:
            self._omit(node, "its inputs or attributes do not fit together")
        else:
            self._found += [(node, problem)] if problem else []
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
            with suppress(Unsupported, *_MALFORMED):
                function, nodes = spelled_function(self._graph, name, self._taken)
                if node in nodes:
                    self._read(partial(memory_bound.spelled, function), *nodes)

    def run(self) -> Workload:
        nodes = self._graph.nodes
        for node in filter(self._is_work, nodes):
            if node.op in products.READERS:
                self._read(_READERS[node.op], node)
        for node in filter(self._is_work, nodes):
            self._read_spelled_function(node)
        late = [node for op in _READ_THROUGH for node in nodes if node.op == op]
        early = [node for node in nodes if node.op not in (*_READ_THROUGH, "QuantizeLinear")]
        for node in filter(self._is_work, (*early, *late, *nodes)):
            if node.op in _READERS:
                self._read(_READERS[node.op], node)
            else:
                self._omit(node, NO_DRIVER)
        for node, problem in sorted(self._found, key=lambda pair: pair[0].position):
            # At the end of a name, a star and a number would be a count.
            self.workload.add(problem, re.sub(r"\*(?=[0-9]+$)", "_", node.name))
        for kind, reason in self.omitted.values():
            self.workload.omit(kind, reason)
        return self.workload


def _graph_of(model: Model, observed: Observed) -> Graph:
    try:
        return Inference(model, observed).graph
    except (*_MALFORMED, RecursionError) as error:
        raise InputError(
            f"{model.path} is damaged: its nodes do not fit together ({shorten(repr(error))})"
        ) from None


def import_model(path: Path, shapes: Sequence[str], may_run: bool = False) -> Workload:
    """With `may_run`, the model is run, for the shares of the time and for shapes that only a run
    can tell."""
    try:
        model = Model(path, shapes)
        data = model.external_files()
    except (*_MALFORMED, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {shorten(repr(error))}") from None
    graph = _graph_of(model, {})
    if may_run and any(graph.value(node.output).dims is None for node in graph.nodes):
        with suppress(Unsupported):
            graph = _graph_of(model, profiling.observed_shapes(model, graph))
    importer = _Importer(graph)
    workload = importer.run()
    workload.paths = data
    try:
        if may_run and workload:
            profiling.add_times(workload, model, graph, importer.omitted, {*_READERS, *EXPANSIONS})
    except Unsupported as reason:
        workload.remarks.add(
            f"the model was not profiled, so no shares of time are known: {reason}"
        )
    return workload
