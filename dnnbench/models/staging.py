"""The copy of a model that is profiled and observed. Its work is the file's, and is the same in
every call and on every runtime."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from dnnbench.models.file import bytes_of, external_bytes, read_graph
from dnnbench.models.graphs import attributes_of, graphs, opset_of, stored_tensors
from dnnbench.models.inputs import RANDOM_OPERATORS
from dnnbench.models.problem import ModelProblem

# A prime, so that the noise does not repeat along any axis.
_NOISE_PERIOD = 65521
_OPSET_OF_RANGE = 11
# A runtime reads shapes and scales from the graph itself, and maps weights from page boundaries.
_PAGE = 4096


def _fixed_noise(node: Any, seed: int) -> Iterator[Any]:
    """Nodes that look up, in a table, what this one would draw."""
    given, generator = attributes_of(node), np.random.default_rng(seed)
    if "Normal" in node.op_type:
        table = generator.normal(given.get("mean", 0), given.get("scale", 1), _NOISE_PERIOD)
    else:
        table = generator.uniform(given.get("low", 0), given.get("high", 1), _NOISE_PERIOD)
    dtype = helper.tensor_dtype_to_np_dtype(given.get("dtype", TensorProto.FLOAT))

    def part(op: str, name: str, *inputs: str, **attributes: Any) -> Any:
        names = [each if each in node.input else f"{node.name}/{each}" for each in inputs]
        result = node.output[0] if name == "noise" else f"{node.name}/{name}"
        return helper.make_node(op, names, [result], f"{node.name}/{name}_node", **attributes)

    constants = {"table": table.astype(dtype), "zero": 0, "one": 1, "period": _NOISE_PERIOD}
    constants |= {} if node.input else {"shape": np.array(given["shape"], np.int64)}
    for name, values in constants.items():
        yield part("Constant", name, value=numpy_helper.from_array(np.asarray(values)))
    yield from [part("Shape", "shape", node.input[0])] if node.input else ()
    yield part("ReduceProd", "count", "shape", keepdims=0)
    yield part("Range", "places", "zero", "count", "one")
    yield part("Mod", "rows", "places", "period")
    yield part("Gather", "values", "table", "rows")
    yield part("Reshape", "noise", "values", "shape")


def _fix_noise(model: Any) -> None:
    has_range = opset_of(model) >= _OPSET_OF_RANGE
    # Without a type of its own, a node takes its input's, which the graph need not state.
    has_halves = any(each.data_type == TensorProto.FLOAT16 for each in model.graph.initializer)
    for graph in list(graphs(model.graph)):
        for place in reversed(range(len(graph.node))):
            node = graph.node[place]
            # A quantizer moves the nodes, and keeps their names.
            seed = zlib.crc32(node.name.encode()) % _NOISE_PERIOD
            stated = {each.name for each in node.attribute}
            is_typed = "dtype" in stated or not has_halves
            if node.op_type.startswith("Random") and has_range and is_typed:
                parts = list(_fixed_noise(node, seed))
                del graph.node[place]
                for part in reversed(parts):
                    graph.node.insert(place, part)
            elif node.op_type in RANDOM_OPERATORS and "seed" not in stated:
                node.attribute.append(helper.make_attribute("seed", float(seed)))


def staged(problem: ModelProblem, fixes_noise: bool = True) -> Any:
    """Its external data are named within the problem's `data_folder`, since a runtime follows no
    link out of the folder that it is given."""
    model = read_graph(problem.path)
    for tensor in filter(uses_external_data, stored_tensors(model.graph)):
        for entry in (each for each in tensor.external_data if each.key == "location"):
            file = (problem.path.parent / entry.value).resolve()
            entry.value = str(file.relative_to(problem.data_folder))
    if problem.draws_noise and fixes_noise:
        _fix_noise(model)
    if problem.resized:
        del model.graph.value_info[:]
        by_name = {each.name: each for each in problem.inputs}
        for described in (each for each in model.graph.input if each.name in by_name):
            each = by_name[described.name]
            described.type.CopyFrom(helper.make_tensor_type_proto(each.code, each.dims))
    return model


def with_weights_in(path: Path, model: Any, folder: Path) -> Any:
    """A small copy of a model whose external data lie in `folder`. Its weights go to one file."""
    with path.open("wb") as file:
        for tensor in stored_tensors(model.graph):
            if tensor.data_type == TensorProto.STRING:
                continue
            size = bytes_of(tensor.data_type, tensor.dims)
            if uses_external_data(tensor):
                data = external_bytes(tensor, folder, size)
            elif size >= _PAGE:
                data = (
                    tensor.raw_data
                    or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
                )
            else:
                continue
            tensor.CopyFrom(
                TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
            )
            if size < _PAGE:
                tensor.raw_data = data
                continue
            place = {"location": path.name, "offset": file.tell(), "length": len(data)}
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(data)
            file.write(bytes(-len(data) % _PAGE))
    return type(model).FromString(model.SerializeToString())
