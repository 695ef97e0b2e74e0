"""Finds the file's nodes behind each node of a graph that a runtime has rewritten.

A rewritten node is named after an old node or its result, or else keeps the name of its own result.
The nodes that are left over were fused into a neighbour.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from dnnbench.models.graphs import GraphIndex
from dnnbench.models.kinds import LAYOUT, PRODUCTS, kind_of


def stem(name: str, known: Collection[str]) -> str:
    """The longest of the known names that this one begins with, up to a separator."""
    while name and name not in known:
        name = re.sub(r"[/_]?[^/_]*$", "", name, count=1)
    return name


class _Claims:
    def __init__(self, index: GraphIndex, rewritten: Any) -> None:
        self._index, self.claimed = index, set[str]()
        self._kept = {name for node in rewritten.node for name in node.output}

    def claim(self, own: list[str], name: str) -> None:
        own.append(name)
        self.claimed.add(name)

    def claim_earlier(self, own: list[str], until_kind: str | None = None) -> None:
        index = self._index
        for name in own:  # It grows meanwhile.
            for tensor in index.nodes[name].input:
                producer = index.producers.get(tensor)
                is_gone = tensor not in self._kept and tensor not in index.constants
                if producer and is_gone and producer not in self.claimed:
                    if until_kind and until_kind == kind_of(index.operators(own)):
                        return
                    self.claim(own, producer)

    def claim_later(self, own: list[str]) -> None:
        nodes = self._index.nodes
        result = next(iter(nodes[own[0]].output), "")
        while result not in self._kept:
            readers = [n for n in self._index.readers[result] if nodes[n].op_type != "Shape"]
            if len(readers) != 1 or readers[0] in self.claimed:
                return
            self.claim(own, readers[0])
            result = nodes[readers[0]].output[0]


def covered_nodes(original: Any, rewritten: Any) -> dict[str, tuple[str, ...]]:
    """By the name of the rewritten node, in the file's order."""
    index, found = GraphIndex(original), {node.name: list[str]() for node in rewritten.node}
    claims = _Claims(index, rewritten)
    for node in rewritten.node:
        # The runtime names what it adds after the operator, which a node of the file may be too.
        if (name := stem(node.name, index.names)) and (name == node.name or name != node.op_type):
            claims.claim(found[node.name], index.names[name])
    for node in rewritten.node:
        is_renamed = found[node.name] and index.producers.keys().isdisjoint(node.output)
        if is_renamed and (kind := kind_of([node.op_type])) in PRODUCTS:
            claims.claim_earlier(found[node.name], until_kind=kind)
            claims.claim_later(found[node.name])
    for node in rewritten.node:
        own, is_added = found[node.name], kind_of([node.op_type]) == LAYOUT
        producers = [index.producers[name] for name in node.output if name in index.producers]
        for producer in (each for each in producers if each not in claims.claimed):
            if not is_added or index.nodes[producer].op_type == node.op_type:
                claims.claim(own, producer)
        if producers:
            claims.claim_earlier(own)
    return {name: tuple(index.in_order(own)) for name, own in found.items()}


def with_gaps_filled(index: GraphIndex, own: Sequence[str], kind: str) -> list[str]:
    """Adds the nodes that a runtime's list for a fused kernel leaves out: those that lie between
    two that it has, and a product of which it names only what follows."""

    def before(name: str) -> set[str]:
        return {index.producers[n] for n in index.nodes[name].input if n in index.producers}

    earlier = sorted(set[str]().union(*map(before, own)).difference(own))
    found = [name for name in earlier if not before(name).isdisjoint(own)]
    if kind in PRODUCTS and kind_of(index.operators([*own, *found])) not in PRODUCTS:
        found += [name for name in earlier if kind_of(index.operators([name])) in PRODUCTS][:1]
    return index.in_order({*own, *found})
