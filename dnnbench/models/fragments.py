"""A few nodes of a model as a model of their own."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from dnnbench.core.arrays import Array
from dnnbench.models.file import bytes_of, load_external_data
from dnnbench.models.graphs import GraphIndex, tensors_read

# Smaller constants are shapes, scales and biases.
_SMALLEST_WEIGHTS = 1 << 12
# From this version on, constants need not be listed among the inputs.
_IR_VERSION = 4
_HIGHEST_RANK = 8


@dataclass(frozen=True)
class Fragment:
    model: Any
    feeds: Mapping[str, Array]

    @property
    def weights(self) -> list[Any]:
        tensors = self.model.graph.initializer
        return [t for t in tensors if bytes_of(t.data_type, t.dims) >= _SMALLEST_WEIGHTS]


def described(name: str, values: Array, are_open: Sequence[bool] = ()) -> Any:
    code, pairs = helper.np_dtype_to_tensor_dtype(values.dtype), enumerate(values.shape)
    dims = [None if any(are_open[dim : dim + 1]) else size for dim, size in pairs]
    return helper.make_tensor_value_info(name, code, dims)


def model_like(whole: Any, graph: Any) -> Any:
    version = max(whole.ir_version, _IR_VERSION)
    return helper.make_model(graph, opset_imports=whole.opset_import, ir_version=version)


class Cutter:
    """Of a model whose external data lie in `folder`."""

    def __init__(self, model: Any, folder: Path) -> None:
        self._model, self._folder, self._index = model, folder, GraphIndex(model.graph)
        self._stored = {each.name: each for each in model.graph.initializer}

    def nodes(self, names: Collection[str], and_before: Collection[str] = ()) -> list[Any]:
        """With those that make their constants, and any of the operators `and_before` that lead up
        to them."""
        index = self._index
        found = [name for name in dict.fromkeys(names) if name in index.nodes]
        for name in found:  # It grows meanwhile.
            for tensor in filter(index.producers.__contains__, tensors_read(index.nodes[name])):
                producer = index.producers[tensor]
                is_taken = tensor in index.constants or index.nodes[producer].op_type in and_before
                if is_taken and producer not in found:
                    found.append(producer)
        return [index.nodes[name] for name in index.in_order(found)]

    def inputs(self, nodes: Collection[Any]) -> list[str]:
        made = {name for node in nodes for name in node.output}
        read = dict.fromkeys(name for node in nodes for name in node.input if name)
        return [name for name in read if name not in made and name not in self._stored]

    def cut(
        self,
        nodes: Collection[Any],
        values: Mapping[str, Array],
        open_dims: Mapping[str, Sequence[bool]],
    ) -> Fragment | None:
        """None if the values of one of its inputs are not known. `open_dims` are those whose size
        the runtime learns only in a call."""
        if any(name not in values for name in self.inputs(nodes)):
            return None
        feeds = {name: values[name] for name in self.inputs(nodes)}
        is_shape = {
            n: each.dtype == np.int64 and each.size <= _HIGHEST_RANK for n, each in feeds.items()
        }
        shapes = [onnx.numpy_helper.from_array(feeds.pop(n), n) for n in is_shape if is_shape[n]]
        read = dict.fromkeys(name for node in nodes for name in node.input)
        results = [name for node in nodes for name in node.output if name and name not in read]
        graph = helper.make_graph(
            nodes, "layer", [described(n, feeds[n], open_dims.get(n, ())) for n in feeds],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [*shapes, *(self._stored[name] for name in read if name in self._stored)],
        )  # fmt: skip
        load_external_data(graph, self._folder)
        return Fragment(model_like(self._model, graph), feeds)


def original_name(name: str) -> str:
    """Of a node or a tensor in one of `repeated`'s copies."""
    return re.sub("@[0-9]+", "", name)


def _shifted(tensor: Any, places: int) -> Any:
    """The same values in other places, since a runtime keeps equal weights only once."""
    values = onnx.numpy_helper.to_array(tensor)
    return onnx.numpy_helper.from_array(np.roll(values, places))


def repeated(
    fragment: Fragment,
    copies: int,
    own_weights: bool,
    own_inputs: Collection[str],
    own_outputs: bool,
) -> Fragment:
    """A model that does its work `copies` times in turn. The copies share all but their own parts.
    Without `own_outputs` only the first one's are results, so their memory can be used again."""
    graph = fragment.model.graph
    weights = fragment.weights if own_weights else []
    model = model_like(fragment.model, graph)
    feeds, whole = dict(fragment.feeds), model.graph
    private = {name for node in graph.node for name in node.output if name}
    private |= {*own_inputs, *(each.name for each in weights)}
    for copy in range(1, copies):
        names = {name: f"{name}@{copy}" for name in private}
        for node in graph.node:
            whole.node.append(node)
            new = whole.node[-1]
            new.name = f"{node.name}@{copy}"
            for own in (new.input, new.output):
                own[:] = [names.get(name, name) for name in own]
        for tensor in weights:
            whole.initializer.append(_shifted(tensor, copy))
            whole.initializer[-1].name = names[tensor.name]
        for name in own_inputs:
            feeds[names[name]] = feeds[name].copy()
            whole.input.append(described(names[name], feeds[name]))
        for each in graph.output if own_outputs else ():
            whole.output.append(each)
            whole.output[-1].name = names[each.name]
    return Fragment(model, feeds)
