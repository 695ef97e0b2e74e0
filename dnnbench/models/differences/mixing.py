"""The candidate with some layers as the reference has them. It is what a quantizer makes when it is
told to leave their nodes out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx
import onnx.compose
import onnx.version_converter
from onnx import helper

from dnnbench.core.errors import InputError, Unsupported, shorten
from dnnbench.models.differences.layers import Layer, Part
from dnnbench.models.differences.skeleton import (
    DEQUANTIZE,
    KEEP_THE_SCALE,
    QUANTIZE,
    Probe,
    converter,
)
from dnnbench.models.fragments import model_like
from dnnbench.models.graphs import opset_of, stored_tensors, tensors_read

_PREFIX = "float/"
_MOST_IN_ONE_FILE = 2_000_000_000
# What ONNX Runtime's quantizers add to the name of a node that they replace.
_QUANTIZED_SUFFIXES = ("_quant", "_Q4", "_Q8")


def _is_quantized(part: Part) -> bool:
    """Whether a quantizer has worked on its own nodes, and not only on its neighbours."""
    skeleton, operations = part.skeleton, part.skeleton.operations
    has_integer_weights = any(
        node.op_type == DEQUANTIZE and node.input[0] in skeleton.index.constants
        for node in part.nodes
    )
    has_integer_kernel = any(
        operations[name].op != node.op_type or skeleton.probe_of(name).scale
        for node in part.working_nodes
        for name in node.output
        if name in operations
    )
    reals = [each for each in part.inputs if each.scale or skeleton.is_float(each.name)]
    is_enclosed = bool(reals and part.working_nodes) and all(e.scale for e in (*reals, part.result))
    return has_integer_weights or has_integer_kernel or is_enclosed


def _converted(source: str, result: str, code: int, wanted: int) -> Any:
    if code and wanted and code != wanted:
        return converter("Cast", source, result, to=wanted)
    return converter("Identity", source, result)


def _needed(makers: Mapping[str, Any], outputs: Sequence[str]) -> list[Any]:
    """The nodes that lead to these, each after those that it reads from."""
    ordered, seen = list[Any](), set[int]()
    waiting = [(makers[name], False) for name in reversed(outputs) if name in makers]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            ordered.append(node)
        elif id(node) not in seen:
            seen.add(id(node))
            before = (makers[name] for name in reversed(tensors_read(node)) if name in makers)
            waiting += [(node, True), *((each, False) for each in before)]
    return ordered


class Mixer:
    """Layers go by their places in the list."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._reference = layers[0].reference.skeleton
        self._candidate = layers[0].candidate.skeleton
        self._quantized = {n for n, each in enumerate(layers) if _is_quantized(each.candidate)}
        self._readers = defaultdict[str, set[int]](set)
        for number, layer in enumerate(layers):
            for each in layer.candidate.inputs:
                self._readers[each.name].add(number)

    def _with_followers(self, restored: Collection[int]) -> set[int]:
        """A node that only moves values is quantized only if the node before it is."""
        found, waiting = set(restored), list(restored)
        while waiting:
            for reader in self._readers[self._layers[waiting.pop()].candidate.result.name] - found:
                nodes = self._layers[reader].candidate.working_nodes
                if reader in self._quantized and all(n.op_type in KEEP_THE_SCALE for n in nodes):
                    found.add(reader)
                    waiting.append(reader)
        return found

    def _quantized_around(self, number: int) -> set[int]:
        """Its result is quantized as long as any of these is."""
        return {
            number,
            *self._readers[self._layers[number].candidate.result.name],
        } & self._quantized

    def choices_for(self, number: int) -> Iterator[frozenset[int]]:
        """The sets of layers that could be left out to be rid of this one's error."""
        layer = self._layers[number]
        is_rounded = bool(layer.candidate.result.scale)
        if layer.reference.nodes and (number in self._quantized or not is_rounded):
            yield frozenset([number])
        own = self._with_followers([number]) if number in self._quantized else {number}
        around = {each for member in own for each in self._quantized_around(member)}
        if is_rounded and around - own:
            yield frozenset(around - (own - {number}))

    def node_names(self, numbers: Collection[int]) -> list[str]:
        """As `nodes_to_exclude` takes them. A Gemm becomes NAME_MatMul before it is looked up."""
        names = []
        for layer in (self._layers[number] for number in sorted(numbers)):
            stems = {
                node.name.removesuffix(suffix)
                for node in layer.candidate.nodes
                for suffix in _QUANTIZED_SUFFIXES
            }
            for node in layer.reference.working_nodes:
                names += [f"{node.name}_MatMul" if f"{node.name}_MatMul" in stems else node.name]
        return list(dict.fromkeys(names))

    @cached_property
    def _source(self) -> Any:
        """The reference in the candidate's opset, and under names of its own."""
        model, opset = self._reference.model, opset_of(self._candidate.model)
        try:
            if opset_of(model) != opset:
                model = onnx.version_converter.convert_version(model, opset)
        except RuntimeError as error:
            raise Unsupported(f"the two have different opsets: {shorten(str(error))}") from None
        return onnx.compose.add_prefix(model, _PREFIX)

    def _joints(self, number: int, restored: Collection[int], makers: dict[str, Any]) -> list[Any]:
        """The nodes that take a layer's result from one model's part to the other's."""
        layer = self._layers[number]
        other, own = layer.reference.result, layer.candidate.result
        theirs, joints = _PREFIX + other.name, list[Any]()
        if own.scale and self._is_freed(number, restored):
            index = self._candidate.index
            around = (index.producers.get(own.name), *index.readers[own.name])
            for node in (index.nodes[name] for name in around if name):
                if node.op_type in (QUANTIZE, DEQUANTIZE):
                    joints.append(converter("Identity", node.input[0], node.output[0]))
            own = Probe(own.name, own.code)
        if number not in restored:
            return [*joints, *self._conversion(own, own.name, other, theirs)]
        if own.scale and theirs in makers:
            # Its readers in float get it rounded too.
            maker = onnx.NodeProto.FromString(makers[theirs].SerializeToString())
            maker.output[:] = [f"{n}/exact" if n == theirs else n for n in maker.output]
            joints += [maker, *self._conversion(own, own.name, other, theirs)]
            theirs = f"{theirs}/exact"
        return [*joints, *self._conversion(other, theirs, own, own.name)]

    def _is_freed(self, number: int, restored: Collection[int]) -> bool:
        around = self._quantized_around(number)
        return bool(around) and around.issubset(restored)

    def _conversion(self, source: Probe, name: str, result: Probe, new_name: str) -> Iterator[Any]:
        def scale(probe: Probe, tensor: str) -> list[str]:
            return [_PREFIX * tensor.startswith(_PREFIX) + each for each in probe.scale]

        if source.scale:
            floats = f"{new_name}/dequantized"
            yield converter(DEQUANTIZE, name, floats, *scale(source, name))
            name = floats
        floats = f"{new_name}/unquantized" if result.scale else new_name
        yield _converted(name, floats, source.code, result.code)
        if result.scale:
            yield converter(QUANTIZE, floats, new_name, *scale(result, new_name))

    def mixed(self, restored: Collection[int]) -> Any:
        whole, source = self._candidate.model, self._source.graph
        restored = self._with_followers(restored)
        nodes = [*whole.graph.node, *source.node]
        for name in self._candidate.inputs:
            codes = (side.probe_of(name).code for side in (self._candidate, self._reference))
            nodes.append(_converted(name, _PREFIX + name, *codes))
        makers = {name: node for node in nodes for name in node.output}
        for number in range(len(self._layers)):
            joints = self._joints(number, restored, makers)
            makers |= {name: node for node in joints for name in node.output}
        nodes = _needed(makers, self._candidate.outputs)
        read = {name for node in nodes for name in tensors_read(node)} | {*self._candidate.outputs}
        graph = helper.make_graph(
            nodes, whole.graph.name,
            [each for each in whole.graph.input if each.name in self._candidate.inputs],
            whole.graph.output,
            [each for each in (*whole.graph.initializer, *source.initializer) if each.name in read],
        )  # fmt: skip
        model = model_like(whole, graph)
        domains = {each.domain for each in model.opset_import}
        model.opset_import.extend(e for e in self._source.opset_import if e.domain not in domains)
        model.metadata_props.extend(whole.metadata_props)
        return model


def save_model(source: Path, path: Path) -> None:
    """A mixed model, with its weights. Those that one file cannot hold go beside it."""
    model = onnx.load(source)
    is_large = sum(len(each.raw_data) for each in stored_tensors(model.graph)) > _MOST_IN_ONE_FILE
    if is_large and (data := path.with_name(f"{path.name}.data")).exists():
        raise InputError(
            f"its weights would overwrite {data}; remove that, or give -o another name"
        )
    onnx.save(model, path, "protobuf", save_as_external_data=is_large, location=f"{path.name}.data")
