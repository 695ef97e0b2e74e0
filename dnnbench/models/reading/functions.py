"""Recognizes a function that an exporter has spelled out in several nodes, by what it computes.

Every exporter has its own way to write a GELU or a layer normalization. So the nodes that depend on
one tensor alone are run on sample rows, and the results are held against each known function.
"""

import heapq
import math
from collections.abc import Callable, Collection, Iterator

import numpy as np

from dnnbench.core.arrays import Array
from dnnbench.core.interval import Interval
from dnnbench.core.postops import parse_chain
from dnnbench.models.reading.graph import Graph, Node
from dnnbench.reference import postops

LAYER_NORM, RMS_NORM = "lnorm", "rms"
_MOST_NODES = 12
# Loose enough for constants in f16, and tight enough to tell the two GELUs apart.
_TOLERANCES = (1e-5, 1e-3)
_ROWS = np.linspace(-8, 8, 64)[np.arange(64) * 13 % 64].reshape(4, 16) + np.arange(4)[:, None] / 2
ACTIVATIONS = (
    "gelu_erf", "gelu_tanh", "swish:1", "swish:1.702", "hardswish:0.166667:0.5",
    "hardsigmoid:0.166667:0.5", "mish",
)  # fmt: skip
_OPERATIONS: dict[str, Callable[..., Array]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power,
    "Sqrt": np.sqrt, "Reciprocal": np.reciprocal, "Tanh": np.tanh, "Exp": np.exp,
    "Neg": np.negative, "Sigmoid": postops.logistic, "Erf": lambda x: 1 - postops.erfc(x),
    "Softplus": lambda x: np.logaddexp(0, x), "Identity": np.asarray,
}  # fmt: skip


def _known_functions() -> Iterator[tuple[str, Array]]:
    for text in ACTIVATIONS:
        yield text, postops.eltwise(parse_chain(text)[0], Interval.point(_ROWS)).value
    for name, rows in ((LAYER_NORM, _ROWS - _ROWS.mean(1, keepdims=True)), (RMS_NORM, _ROWS)):
        yield name, rows / np.sqrt((rows**2).mean(1, keepdims=True))


_KNOWN = dict(_known_functions())


def axes_of(graph: Graph, node: Node) -> list[int] | None:
    """Of a reduction, counted from 0. None if the model computes them."""
    rank = len(graph.dims(node.inputs[0]))
    axes = graph.value(node.input(1)).array if node.input(1) else node.attributes.get("axes", [])
    if axes is None:
        return None
    everything = range(0 if node.attributes.get("noop_with_empty_axes") else rank)
    return [int(axis) % rank for axis in axes] or list(everything)


def clip_bounds(graph: Graph, node: Node) -> tuple[float, float] | None:
    low, high = (
        graph.scalar(name) if (name := node.input(n)) else node.attributes.get(key, otherwise)
        for n, key, otherwise in ((1, "min", -math.inf), (2, "max", math.inf))
    )
    return None if low is None or high is None else (low, high)


def _evaluated(graph: Graph, node: Node, samples: dict[str, Array]) -> Array | None:
    data = samples.get(node.inputs[0])
    if data is not None and graph.value(node.output).dims is not None:
        if node.op == "ReduceMean" and node.attributes.get("keepdims", 1):
            is_last = axes_of(graph, node) == [len(graph.dims(node.output)) - 1]
            return data.mean(-1, keepdims=True) if is_last else None
        if node.op == "Clip" and (bounds := clip_bounds(graph, node)):
            return np.clip(data, *bounds)
        if node.op == "HardSigmoid":
            slope, shift = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
            return np.asarray(np.clip(slope * data + shift, 0, 1))
        if node.op == "Cast" and graph.is_float(node.output):
            return data
    given = [samples.get(name, graph.scalar(name)) for name in node.inputs]
    if node.op not in _OPERATIONS or any(each is None for each in given):
        return None
    return _OPERATIONS[node.op](*given)


def _behind(graph: Graph, last: Node, among: Collection[Node]) -> list[Node]:
    """It and those that it depends on, in order; or none, if another node needs one of them."""
    found = [last]
    for node in sorted(among, key=lambda each: -each.position):
        if any(node.output in each.inputs for each in found):
            found.append(node)
    for node in found[1:]:
        if node.output in graph.outputs or not set(graph.consumers[node.output]) <= set(found):
            return []
    return found[::-1]


def epsilon_of(graph: Graph, nodes: Collection[Node]) -> float | None:
    """Of a spelled normalization. None if it adds a number to anything but the mean square."""
    total = 0.0
    for node in (each for each in nodes if each.op == "Add"):
        for name in node.inputs:
            if (number := graph.scalar(name)) is not None:
                if not graph.producer(node.other_input(name), "ReduceMean"):
                    return None
                total += number
    return total


def spelled_function(graph: Graph, name: str, taken: Collection[Node]) -> tuple[str, list[Node]]:
    """The post-op or normalization that several nodes make of this tensor, and those nodes."""
    samples, reached = {name: _ROWS}, list[Node]()
    waiting = sorted({node.position for node in graph.consumers[name]})
    with np.errstate(all="ignore"):
        while waiting and len(reached) < _MOST_NODES:
            node = graph.nodes[heapq.heappop(waiting)]
            if node in reached or node in taken:
                continue
            if (result := _evaluated(graph, node, samples)) is not None:
                samples[node.output] = result
                reached.append(node)
                for reader in graph.consumers[node.output]:
                    heapq.heappush(waiting, reader.position)
    for tolerance in _TOLERANCES if len(reached) > 1 else ():
        for last in reversed(reached):
            for function, wanted in _KNOWN.items():
                is_equal = np.allclose(samples[last.output], wanted, tolerance, tolerance)
                if is_equal and len(nodes := _behind(graph, last, reached)) > 1:
                    is_norm = function in (LAYER_NORM, RMS_NORM)
                    if not is_norm or epsilon_of(graph, nodes) is not None:
                        return function, nodes
    return "", []
