"""An ONNX file and its external data."""

import math
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from onnx.external_data_helper import uses_external_data

from dnnbench.core.arrays import Array
from dnnbench.core.digests import digest_of
from dnnbench.core.errors import InputError, shorten
from dnnbench.core.values import ceil_div
from dnnbench.models.graphs import all_nodes, graphs, stored_tensors
from dnnbench.models.problem import refuse_lfs_pointer

MALFORMED_FILE = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RuntimeError)
# Larger tensors are weights, whose values say nothing of a layer.
LARGEST_KEPT = 1 << 16
_LARGEST_FILE = 2**31 - 1
_MOST_NODES = 200_000
_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "int64_data", "double_data", "uint64_data")
_INLINED = "Its functions are written out."


def bytes_of(code: int, dims: Any) -> int:
    name = onnx.TensorProto.DataType.Name(code)
    size = onnx.helper.tensor_dtype_to_np_dtype(code).itemsize if code else 0
    bits = 4 if "INT4" in name or "FLOAT4" in name else 2 if "INT2" in name else 8 * size
    return ceil_div(math.prod(dims) * bits, 8)


def external_bytes(tensor: Any, folder: Path, most: int) -> bytes:
    place = {each.key: each.value for each in tensor.external_data}
    if not (path := folder / place.get("location", "")).is_file():
        raise FileNotFoundError(path)
    with open(path, "rb") as file:
        file.seek(int(place.get("offset", 0)))
        return file.read(min(abs(int(place.get("length", most))), most))


def external_locations(graph: Any) -> set[str]:
    tensors = filter(uses_external_data, stored_tensors(graph))
    return {{e.key: e.value for e in each.external_data}.get("location", "") for each in tensors}


def load_external_data(graph: Any, folder: Path) -> None:
    for tensor in filter(uses_external_data, stored_tensors(graph)):
        tensor.raw_data = external_bytes(tensor, folder, bytes_of(tensor.data_type, tensor.dims))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def _count_nodes(model: Any) -> int:
    """With functions written out, which a few lines can make endless."""
    functions = {(each.domain, each.name): each for each in model.functions}

    def of_graph(graph: Any) -> int:
        return sum(of_call(node.domain, node.op_type) for node in all_nodes(graph))

    @cache
    def of_call(domain: str, op: str) -> int:
        return of_graph(functions[domain, op]) if (domain, op) in functions else 1

    return of_graph(model.graph)


def name_nodes(graph: Any) -> None:
    """One without a name, or with another's, goes by its first output."""
    nodes, used = list(all_nodes(graph)), set[str]()
    stated = {node.name for node in nodes}
    for number, node in enumerate(nodes):
        if not node.name or node.name in used:
            name = next(iter(node.output), "")
            node.name = name if name not in stated and name not in used else f"{name}#{number}"
        used.add(node.name)


def _check_readable(path: Path) -> None:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(
            f"{path} is over 2 GiB, which no ONNX file can be; a larger model has a small .onnx "
            "file, with its weights in another beside it"
        )
    refuse_lfs_pointer(path)


def read_graph(path: Path) -> Any:
    """With its functions written out and its nodes named, but without its external data."""
    _check_readable(path)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.node:
            raise ValueError("it has no nodes")
        is_huge = _count_nodes(model) > _MOST_NODES
        if model.functions and not is_huge:
            model = onnx.inliner.inline_local_functions(model)
            model.doc_string = _INLINED
        name_nodes(model.graph)
    except OSError:
        raise
    except Exception as error:  # protobuf's errors have no common base.
        raise InputError(
            f"{path} is not an ONNX model, or is damaged: {shorten(str(error))}. "
            "A download may have been cut short"
        ) from None
    if is_huge:
        raise InputError(f"{path} has more than {_MOST_NODES:,} nodes; export a part of it")
    return model


def without_weights(model: Any) -> Any:
    """A copy, since protobuf frees memory only with the whole message."""
    for tensor in stored_tensors(model.graph):
        for field in _DATA_FIELDS * (math.prod(tensor.dims) > LARGEST_KEPT):
            tensor.ClearField(field)
    return onnx.ModelProto.FromString(model.SerializeToString())


class ModelFile:
    """`proto` is the graph without the values of its weights."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.proto = without_weights(read_graph(path))
            locations = external_locations(self.proto.graph)
            self.external_files = set(map(self._external_file, locations))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except MALFORMED_FILE as error:
            raise InputError(f"{path} is damaged: {shorten(repr(error))}") from None
        self.has_functions = self.proto.doc_string == _INLINED
        marks = {each.key: each.value for each in self.proto.metadata_props}
        self.is_our_export = marks.get("exported_by") == "dnnbench"
        # Old models list their weights as inputs too.
        stored = {each.name for each in self.proto.graph.initializer}
        self.inputs = {e.name: e for e in self.proto.graph.input if e.name not in stored}

    @cached_property
    def digest(self) -> str:
        return digest_of([self.path, *self.external_files])

    def _external_file(self, location: str) -> Path:
        """A model hub's cache links the model and its data into one other folder."""
        folders = self.path.parent.resolve(), self.path.resolve().parent
        file: Path = (self.path.parent / location.replace("\0", "")).resolve()
        if not any(map(file.is_relative_to, folders)):
            raise InputError(
                f"{self.path} has its data in {shorten(location)}, outside its folder, which is "
                "not read; put the data beside the model, and save it with that location"
            )
        return file

    @property
    def operators(self) -> set[str]:
        return {node.op_type for node in all_nodes(self.proto.graph)}

    def touched_bytes(self) -> int:
        """Of the weights that one call reads. Of an embedding's table it reads next to nothing."""
        graph = self.proto.graph
        nodes = list(all_nodes(graph))
        read = {name for n in nodes for name in n.input[n.op_type.startswith("Gather") :]}
        stored = [t for each in graphs(graph) for t in each.initializer if t.name in read]
        stored += [
            a.t for n in nodes for a in n.attribute if a.HasField("t") and read & {*n.output}
        ]
        return sum(bytes_of(each.data_type, each.dims) for each in stored)

    def array_of(self, tensor: Any, most_bytes: int) -> Array | None:
        """None if its file is missing, or its data do not fit its shape."""
        try:
            if uses_external_data(tensor):
                data = external_bytes(tensor, self.path.parent, most_bytes)
                tensor = onnx.TensorProto(
                    data_type=tensor.data_type, dims=tensor.dims, raw_data=data
                )
            values: Array = onnx.numpy_helper.to_array(tensor)
        except (OSError, ValueError, TypeError, KeyError, OverflowError):
            return None
        return None if values.dtype.kind == "O" else values
