"""An integer tensor with its scales and zero points, through the moves between it and a layer."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.values import ceil_div
from dnnbench.models.reading.graph import RESHAPES, Graph, Node


class Parameter(NamedTuple):
    """A scale or a zero point. `groups` say how many neighbours share a value along each dimension
    of the integers, and are empty for a single value. `stored` is the model's tensor, and `name`
    has its values in the order of the integers."""

    name: str = ""
    stored: str = ""
    groups: Dims = ()


class Quantized(NamedTuple):
    values: str
    scale: Parameter
    zero_point: Parameter

    @property
    def is_uniform(self) -> bool:
        return not self.scale.groups and not self.zero_point.groups

    def moved(self, values: str, move: Callable[[Parameter], Parameter]) -> "Quantized":
        return Quantized(values, *(move(each) if each.groups else each for each in self[1:]))


def counts(dims: Dims, groups: Dims) -> Dims:
    return tuple(ceil_div(size, group) for size, group in zip(dims, groups, strict=True))


def _parameter(graph: Graph, node: Node, name: str) -> Parameter:
    if not name or graph.elements(name) == 1:
        return Parameter(name, name)
    dims, own = graph.dims(node.inputs[0]), graph.dims(name)
    axis, block = node.attributes.get("axis", 1) % len(dims), node.attributes.get("block_size")
    if block:
        groups = tuple(min(block, n) if dim == axis else 1 for dim, n in enumerate(dims))
    elif len(own) == 1:
        groups = tuple(1 if dim == axis else n for dim, n in enumerate(dims))
    else:
        own = (1,) * (len(dims) - len(own)) + own
        groups = tuple(n if count == 1 else 1 for n, count in zip(dims, own, strict=True))
    if math.prod(counts(dims, groups)) != math.prod(own):
        raise Unsupported("its scales or zero points do not fit the shape of its integers")
    return Parameter(name, name, groups)


def quantized_by(graph: Graph, node: Node) -> Quantized:
    """The integers that a QuantizeLinear writes, or a DequantizeLinear reads."""
    values = node.output if node.op == "QuantizeLinear" else node.inputs[0]
    return Quantized(values, *(_parameter(graph, node, node.input(n)) for n in (1, 2)))


def transposed(graph: Graph, tensor: Quantized, order: Sequence[int]) -> Quantized:
    def move(each: Parameter) -> Parameter:
        name = graph.derived("Reshape", each.name, counts(graph.dims(tensor.values), each.groups))
        groups = tuple(each.groups[dim] for dim in order)
        return Parameter(graph.transposed(name, order), each.stored, groups)

    return tensor.moved(graph.transposed(tensor.values, order), move)


def _regrouped(before: Dims, groups: Dims, after: Dims) -> Dims:
    """Memory is cut into factors along which the value changes or stays. Each new dimension must
    be made of some that change it, and then some that do not."""
    mixed = Unsupported("a Reshape mixes weights that have different scales")
    factors: list[tuple[int, bool]] = []
    for size, group in zip(before, groups, strict=True):
        if size % group:
            raise mixed
        for factor, changes in ((size // group, True), (group, False)):
            if factors and factors[-1][1] == changes:
                factor *= factors.pop()[0]
            factors += [(factor, changes)] * (factor > 1)
    found = []
    for size in after:
        found.append(1)
        while size > 1:
            factor, changes = factors.pop(0)
            taken = min(size, factor)
            if max(size, factor) % taken or (changes and found[-1] > 1):
                raise mixed
            factors[:0] = [(factor // taken, changes)] * (factor > taken)
            found[-1] *= 1 if changes else taken
            size //= taken
    return tuple(found)


def reshaped(graph: Graph, tensor: Quantized, dims: Dims) -> Quantized:
    before = graph.dims(tensor.values)

    def move(each: Parameter) -> Parameter:
        if (spare := len(dims) - len(before)) >= 0 and dims[spare:] == before:
            return each._replace(groups=(1,) * spare + each.groups)
        return each._replace(groups=_regrouped(before, each.groups, dims))

    return tensor.moved(graph.derived("Reshape", tensor.values, dims), move)


def dequantization_of(graph: Graph, name: str) -> list[Node]:
    """The DequantizeLinear that this tensor comes from, if any. For a constant, the nodes follow
    that move or round it after that."""
    nodes: list[Node] = []
    while (node := graph.producers.get(name)) and node not in nodes:
        nodes.append(node)
        if node.op == "DequantizeLinear":
            return nodes[::-1]
        is_move = node.op in (*RESHAPES, "Transpose", "Cast", "CastLike")
        if not (is_move and graph.is_constant(name) and graph.is_float(name)):
            break
        name = node.inputs[0]
    return []


def source_of(graph: Graph, name: str) -> Quantized | None:
    """The integers that this tensor is made from, in its shape."""
    if not (nodes := dequantization_of(graph, name)):
        return None
    tensor = quantized_by(graph, nodes[0])
    for node in nodes[1:]:
        dims = graph.dims(node.output)
        if node.op == "Transpose":
            tensor = transposed(graph, tensor, node.attributes.get("perm", range(len(dims))[::-1]))
        else:
            tensor = reshaped(graph, tensor, dims)
    return tensor
