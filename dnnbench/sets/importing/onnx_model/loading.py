"""A model's file, its external data and the sizes of its inputs."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from dnnbench.core.arrays import Array
from dnnbench.core.errors import InputError, at, shorten
from dnnbench.core.layout import Dims
from dnnbench.core.values import parse_integer

_LARGEST_FILE = 2**31 - 1
_MOST_NODES = 200_000
Sizes = list[int | str]
"""A dimension that is not known has its symbol, or a question mark."""


def sizes_of(described: Any) -> Sizes | None:
    tensor = described.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor.shape.dim]


def subgraphs(node: Any) -> list[Any]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from _graphs(inner)


def _count_nodes(model: Any) -> int:
    """With functions written out, which a few lines can make endless."""
    functions = {(each.domain, each.name): each for each in model.functions}

    def of_graph(graph: Any) -> int:
        return sum(of_call(n.domain, n.op_type) for each in _graphs(graph) for n in each.node)

    @cache
    def of_call(domain: str, op: str) -> int:
        return of_graph(functions[domain, op]) if (domain, op) in functions else 1

    return of_graph(model.graph)


def _parsed(path: Path) -> Any:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(
            f"{path} is over 2 GiB, which no ONNX file can be; a larger model has a small .onnx "
            "file, with its weights in another beside it"
        )
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.node:
            raise ValueError("it has no nodes")
        is_huge = _count_nodes(model) > _MOST_NODES
        if model.functions and not is_huge:
            model = onnx.inliner.inline_local_functions(model)
    except OSError:
        raise
    except Exception as error:  # protobuf's errors have no common base.
        raise InputError(
            f"{path} is not an ONNX model, or is damaged: {shorten(str(error))}. "
            "A download may have been cut short, or be a Git LFS pointer"
        ) from None
    if is_huge:
        raise InputError(f"{path} has more than {_MOST_NODES:,} nodes; export a part of it")
    return model


def _separate(text: str) -> list[str]:
    """`a=1,b=2` is two settings, and `a=1,3,8,8` is one."""
    parts = text.split(",")
    return parts if all("=" in part for part in parts) else [text]


class Model:
    """`is_resized` if --shape has overruled a size that the model states."""

    def __init__(self, path: Path, shapes: Sequence[str]) -> None:
        self.path, self.proto = path, _parsed(path)
        graph = self.proto.graph
        for node in (node for each in _graphs(graph) for node in each.node):
            node.name = node.name or next(iter(node.output), "")
        # Old models list their weights as inputs too.
        given = {each.name for each in graph.initializer}
        self.inputs = {each.name: each for each in graph.input if each.name not in given}
        self._sizes = {name: sizes_of(each) for name, each in self.inputs.items()}
        self.symbols: dict[int | str, int] = {}
        self.is_resized = False
        for text in (text for each in shapes for text in _separate(each)):
            with at(f"--shape {text}"):
                self._set_shape(text)
        self.input_dims = {name: self._resolved(name) for name in self.inputs}

    def _set_shape(self, text: str) -> None:
        name, _, value = text.rpartition("=")
        typed = value.lower().replace(",", "x").split("x")
        sizes = [parse_integer(size.strip()) for size in typed]
        symbols = [n for each in self._sizes.values() for n in each or () if isinstance(n, str)]
        if name in symbols and len(sizes) == 1:
            self.symbols[name] = sizes[0]
            return
        if name not in self.inputs and (name or len(self.inputs) != 1):
            known = ", ".join(dict.fromkeys([*self.inputs, *(n for n in symbols if n != "?")]))
            raise InputError(f"expected INPUT=1x3x224x224 or SYMBOL=8; the model has {known}")
        name = name or next(iter(self.inputs))
        stated = self._sizes[name] or sizes
        if len(stated) != len(sizes):
            raise InputError(f"this input has {len(stated)} dimensions")
        for old, new in zip(stated, sizes, strict=True):
            self.is_resized |= isinstance(old, int) and old != new
            self.symbols |= {old: new} if isinstance(old, str) and old != "?" else {}
        self._sizes[name] = list(sizes)

    def dims_of(self, sizes: Sizes | None) -> Dims | None:
        known = [n for size in sizes or () if isinstance(n := self.symbols.get(size, size), int)]
        return tuple(known) if sizes is not None and len(known) == len(sizes) else None

    def _resolved(self, name: str) -> Dims | None:
        sizes = self._sizes[name]
        if sizes and self.dims_of(sizes) is None:
            stated = (n for each in self._sizes.values() for n in each or ())
            unset = [n for n in stated if isinstance(n, str) and n not in (*self.symbols, "?")]
            by_symbol = ",".join(f"{symbol}=SIZE" for symbol in dict.fromkeys(unset))
            raise InputError(
                f"the input {name} is [{', '.join(map(str, sizes))}]; give its sizes with "
                f"--shape {name}=SIZExSIZE..." + f", or with --shape {by_symbol}" * bool(unset)
            )
        return self.dims_of(sizes)

    def _external_file(self, tensor: Any) -> Path:
        """A model hub's cache links the model and its data into one other folder."""
        location = {each.key: each.value for each in tensor.external_data}.get("location", "")
        folders = self.path.parent.resolve(), self.path.resolve().parent
        file: Path = (self.path.parent / location.replace("\0", "")).resolve()
        if not any(map(file.is_relative_to, folders)):
            raise InputError(
                f"{self.path} has its data in {shorten(location)}, outside its folder, which is "
                "not read; put the data beside the model, and save it with that location"
            )
        return file

    def external_files(self) -> set[Path]:
        tensors = [each for graph in _graphs(self.proto.graph) for each in graph.initializer]
        nodes = (node for graph in _graphs(self.proto.graph) for node in graph.node)
        tensors += [each.t for node in nodes for each in node.attribute if each.HasField("t")]
        return {self._external_file(each) for each in tensors if _is_external(each)}

    def array_of(self, tensor: Any, most_bytes: int) -> Array | None:
        """None if its file is missing, or its data do not fit its shape."""
        try:
            if _is_external(tensor):
                place = {each.key: each.value for each in tensor.external_data}
                if not (path := self._external_file(tensor)).is_file():
                    return None
                with path.open("rb") as file:
                    file.seek(int(place.get("offset", 0)))
                    data = file.read(min(abs(int(place.get("length", most_bytes))), most_bytes))
                tensor = onnx.TensorProto(
                    data_type=tensor.data_type, dims=tensor.dims, raw_data=data
                )
            values: Array = onnx.numpy_helper.to_array(tensor)
        except (OSError, ValueError, TypeError, KeyError, OverflowError):
            return None
        return None if values.dtype.kind == "O" else values


def _is_external(tensor: Any) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)
