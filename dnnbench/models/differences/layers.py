"""Both models cut at the tensors that they share. A layer is what lies before one of those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from onnx import helper

from dnnbench.core.arrays import Array
from dnnbench.models.differences.matching import Pair
from dnnbench.models.differences.skeleton import (
    DEQUANTIZE,
    DYNAMIC_QUANTIZE,
    MAKES_NO_TENSOR,
    QUANTIZE,
    Probe,
    Skeleton,
    converter,
    float_name,
)
from dnnbench.models.fragments import described, model_like
from dnnbench.models.graphs import tensors_read
from dnnbench.models.kinds import PRODUCTS, kind_of

# A runtime finds an integer kernel by these nodes in front of it, so each layer has its own.
_CONVERTERS = (QUANTIZE, DEQUANTIZE, DYNAMIC_QUANTIZE)


@dataclass
class Part:
    """One model's nodes for a layer. `passed_on` are the results that later layers need besides
    `result`, and `expired` the tensors that none does."""

    skeleton: Skeleton
    result: Probe
    nodes: list[Any]
    inputs: list[Probe]
    passed_on: list[str] = field(default_factory=list)
    expired: list[str] = field(default_factory=list)

    @property
    def working_nodes(self) -> list[Any]:
        """Without those that make constants and sizes, or recode a value."""
        operations = self.skeleton.operations
        return [node for node in self.nodes if not operations.keys().isdisjoint(node.output)]

    @property
    def main_node(self) -> Any:
        nodes = self.working_nodes or self.nodes[-1:]
        products = [node for node in nodes if kind_of([node.op_type]) in PRODUCTS]
        last = [node for node in nodes if node.op_type not in ("Relu", "Clip")]
        return (products or last or nodes or [None])[-1]

    @property
    def outputs(self) -> list[str]:
        return list(dict.fromkeys([float_name(self.result), *self.passed_on]))

    def as_model(self, feeds: Mapping[str, Array]) -> Any:
        """It takes and gives each probe under its `float_name`."""
        quantized, result = [each for each in self.inputs if each.scale], self.result
        nodes = [converter(QUANTIZE, float_name(e), e.name, *e.scale) for e in quantized]
        scales = {name for each in (*quantized, result) for name in each.scale}
        makers = {self.skeleton.index.producers.get(name) for name in scales} - {None}
        makers -= {node.name for node in self.nodes}
        nodes += [*(self.skeleton.index.nodes[str(name)] for name in makers), *self.nodes]
        if result.scale:
            nodes.append(converter(DEQUANTIZE, result.name, float_name(result), *result.scale))
        made = {name for node in nodes for name in node.output}
        read = dict.fromkeys(name for node in nodes for name in tensors_read(node))
        stored = self.skeleton.stored
        graph = helper.make_graph(
            sorted(nodes, key=lambda node: node.op_type != "Constant"), "layer",
            [described(name, values) for name, values in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in self.outputs],
            [stored[name] for name in read if name in stored and name not in made],
        )  # fmt: skip
        return model_like(self.skeleton.model, graph)


@dataclass(frozen=True)
class Layer:
    reference: Part
    candidate: Part


def _parts(skeleton: Skeleton, probes: Sequence[Probe]) -> list[Part]:
    """A node runs in the first layer that needs it, so the work grows with the model alone."""
    index, parts = skeleton.index, list[Part]()
    known = {name: Probe(name, skeleton.probe_of(name).code) for name in skeleton.inputs}
    makers: dict[str, Part] = {}
    for probe in probes:
        nodes, inputs = dict[str, Any](), dict[str, Probe]()
        waiting = [probe.name] * (probe.name in index.producers)
        while waiting:
            node = index.nodes[index.producers[waiting.pop()]]
            if nodes.setdefault(node.name, node) is not node:
                continue
            for name in tensors_read(node):
                if name in known:
                    inputs[name] = known[name]
                elif name in makers:
                    inputs[name] = Probe(name, 0)
                    makers[name].passed_on.append(name)
                elif name in index.producers and index.producers[name] not in nodes:
                    waiting.append(name)
        made = {name for node in nodes.values() for name in node.output}
        taken = [each for name, each in inputs.items() if name not in made]
        parts.append(Part(skeleton, probe, [nodes[n] for n in index.in_order(nodes)], taken))
        known[probe.name] = probe
        for node in nodes.values():
            if node.op_type not in _CONVERTERS and not MAKES_NO_TENSOR.search(node.op_type):
                makers |= {n: parts[-1] for n in node.output if n not in index.constants}
    last_uses = {float_name(each): part for part in parts for each in (part.result, *part.inputs)}
    for name, part in last_uses.items():
        part.expired.append(name)
    return parts


def layers_of(reference: Skeleton, candidate: Skeleton, pairs: Sequence[Pair]) -> list[Layer]:
    first = _parts(reference, [pair.reference for pair in pairs])
    second = _parts(candidate, [pair.candidate for pair in pairs])
    return [Layer(*both) for both in zip(first, second, strict=True)]
