"""Finds the file's nodes behind each node of a graph that a runtime has rewritten.

A rewritten node is named after an old node or its result, or else keeps the name of its own result.
The nodes that are left over were fused into a neighbour.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from dnnbench.models.file import tensors_read
from dnnbench.models.kinds import LAYOUT, PRODUCTS, kind_of


def stem(name: str, known: Collection[str]) -> str:
    """The longest of the known names that this one begins with, up to a separator."""
    while name and name not in known:
        name = re.sub(r"[/_]?[^/_]*$", "", name, count=1)
    return name


def constant_tensors(graph: Any) -> set[str]:
    names = {each.name for each in graph.initializer}
    for node in graph.node:
        if names.issuperset(tensors_read(node)) and not node.op_type.startswith("Random"):
            names.update(node.output)
    return names


class _Claims:
    def __init__(self, original: Any, rewritten: Any) -> None:
        self.nodes = {node.name: node for node in original.node}
        self.makers = {name: node.name for node in original.node for name in node.output if name}
        self._readers = defaultdict[str, list[str]](list)
        for node in original.node:
            for name in dict.fromkeys(node.input) if node.op_type != "Shape" else ():
                self._readers[name].append(node.name)
        self._kept = {name for node in rewritten.node for name in node.output}
        self._constants = constant_tensors(original)
        self.claimed = set[str]()

    def claim(self, own: list[str], name: str) -> None:
        own.append(name)
        self.claimed.add(name)

    def _unclaimed_makers(self, name: str) -> Iterator[str]:
        for tensor in self.nodes[name].input:
            maker = self.makers.get(tensor)
            is_gone = tensor not in self._kept and tensor not in self._constants
            if maker and is_gone and maker not in self.claimed:
                yield maker

    def claim_earlier(self, own: list[str], until_kind: str | None = None) -> None:
        for name in own:  # It grows meanwhile.
            for maker in self._unclaimed_makers(name):
                if until_kind and until_kind == kind_of(self.nodes[each].op_type for each in own):
                    return
                self.claim(own, maker)

    def claim_later(self, own: list[str]) -> None:
        result = next(iter(self.nodes[own[0]].output), "")
        while result not in self._kept and len(self._readers[result]) == 1:
            if (reader := self._readers[result][0]) in self.claimed:
                return
            self.claim(own, reader)
            result = self.nodes[reader].output[0]


def covered_nodes(original: Any, rewritten: Any) -> dict[str, tuple[str, ...]]:
    """By the name of the rewritten node, in the file's order."""
    claims, found = _Claims(original, rewritten), {n.name: list[str]() for n in rewritten.node}
    names = claims.makers | {name: name for name in claims.nodes}
    for node in rewritten.node:
        # The runtime names what it adds after the operator, which a node of the file may be too.
        if (name := stem(node.name, names)) and (name == node.name or name != node.op_type):
            claims.claim(found[node.name], names[name])
    renamed = [
        n for n in rewritten.node if found[n.name] and claims.makers.keys().isdisjoint(n.output)
    ]
    for node in (node for node in renamed if kind_of([node.op_type]) in PRODUCTS):
        claims.claim_earlier(found[node.name], until_kind=kind_of([node.op_type]))
        claims.claim_later(found[node.name])
    for node in rewritten.node:
        own, is_added = found[node.name], kind_of([node.op_type]) == LAYOUT
        makers = [claims.makers[name] for name in node.output if name in claims.makers]
        for maker in (each for each in makers if each not in claims.claimed):
            if not is_added or claims.nodes[maker].op_type == node.op_type:
                claims.claim(own, maker)
        if makers:
            claims.claim_earlier(own)
    order = {name: place for place, name in enumerate(claims.nodes)}
    return {name: tuple(sorted(own, key=order.__getitem__)) for name, own in found.items()}


class Gaps:
    """Finds the nodes that a runtime's list for a fused kernel leaves out: those that lie between
    two that it has, and a product of which it names only what follows."""

    def __init__(self, graph: Any) -> None:
        self._nodes = {node.name: node for node in graph.node}
        self._places = {node.name: place for place, node in enumerate(graph.node)}
        self._makers = {name: node.name for node in graph.node for name in node.output if name}

    def _before(self, name: str) -> set[str]:
        return {self._makers[each] for each in self._nodes[name].input if each in self._makers}

    def _kind(self, names: Iterable[str]) -> str:
        return kind_of(self._nodes[name].op_type for name in names)

    def filled(self, own: Sequence[str], kind: str) -> list[str]:
        earlier = sorted(set[str]().union(*map(self._before, own)).difference(own))
        found = [name for name in earlier if not self._before(name).isdisjoint(own)]
        if kind in PRODUCTS and self._kind([*own, *found]) not in PRODUCTS:
            found += [name for name in earlier if self._kind([name]) in PRODUCTS][:1]
        return sorted({*own, *found}, key=self._places.__getitem__)
