"""A problem's tensors and operators as a ggml graph. Dimensions are given in our order."""

import ctypes
import math
import weakref
from typing import Any

import numpy as np

from dnnbench.backends.ggml.library import Library, TensorHead
from dnnbench.backends.memory import Memory
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.buffers import Buffer

Tensor = int
TYPE_CODES = {
    "f32": 0, "f16": 1, "q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "q4_k": 12,
    "q5_k": 13, "q6_k": 14, "iq4_nl": 20, "bf16": 30, "mxfp4": 39,
}  # fmt: skip
HIGHEST_RANK = 4
_ALIGNMENT, _MOST_TENSORS, _HOLDS_WEIGHTS = 64, 4096, 1


class _ContextParameters(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


class _GgmlBuffer(Buffer):
    """Its own memory, which has no guards, but can be flushed from the caches."""

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size

    def fault(self) -> None:
        return None


class Owned:
    """Frees ggml's objects once nothing holds this."""

    def __init__(self, library: Library) -> None:
        self._library = library

    def __call__(self, kind: str, handle: int) -> int:
        if not handle:
            raise MemoryError
        weakref.finalize(self, self._library, f"{kind}free", handle).atexit = False
        return handle


class Graph:
    def __init__(self, library: Library, problem: Problem, inputs: Tensors) -> None:
        self._library, self.problem, self.inputs = library, problem, inputs
        self.memory, self.owned, self.packing = Memory(inputs), Owned(library), ""
        self._context = self._new_context()

    def _new_context(self) -> int:
        size = _MOST_TENSORS * self._library("tensor_overhead") + self._library("graph_overhead")
        return self.owned("", self._library("init", _ContextParameters(size, None, True)))

    def _new_tensor(self, context: int, dims: Dims, dtype: str) -> Tensor:
        if dtype not in TYPE_CODES:
            raise Unsupported(f"data type {dtype} is not mapped to ggml")
        if len(dims) > HIGHEST_RANK:
            raise Unsupported(f"ggml's tensors have up to {HIGHEST_RANK} dimensions")
        sizes = (ctypes.c_int64 * len(dims))(*reversed(dims))
        return self._library("new_tensor", context, TYPE_CODES[dtype], len(dims), sizes)

    def _put_at(self, tensor: Tensor, buffer: Buffer) -> Tensor:
        spare = buffer.address % _ALIGNMENT
        around = self._library(
            "backend_cpu_buffer_from_ptr", buffer.address - spare, buffer.size + spare
        )
        self._library(
            "backend_tensor_alloc", self.owned("backend_buffer_", around), tensor, buffer.address
        )
        return tensor

    def _placed(self, name: str, tag: str) -> Buffer:
        spec = self.problem.tensors[name]
        layout = spec.layout(tag)
        if not layout.coincides_with(spec.laid_out(tag)):
            raise Unsupported(f"ggml takes {name} as {tag}")
        return self.memory.tensor(spec, layout).buffer

    def op(self, name: str, *arguments: Any) -> Tensor:
        return self._library(name, self._context, *arguments)

    def dims(self, tensor: Tensor) -> Dims:
        return tuple(TensorHead.from_address(tensor).ne)[::-1]

    def name_of(self, tensor: Tensor) -> str:
        """Of the operator that gives it."""
        return self._library.text("op_desc", tensor).lower()

    def reshaped(self, tensor: Tensor, dims: Dims) -> Tensor:
        wanted = (*[1] * (HIGHEST_RANK - len(dims)), *dims)
        if len(wanted) > HIGHEST_RANK or math.prod(wanted) != math.prod(self.dims(tensor)):
            raise Unsupported("ggml's operator gives another shape")
        is_same = wanted == self.dims(tensor)
        return tensor if is_same else self.op("reshape_4d", tensor, *reversed(wanted))

    def input(self, name: str, dims: Dims = (), tag: str = "abx") -> Tensor:
        """`dims` are those of its memory, if they are not its own."""
        spec = self.problem.tensors[name]
        tensor = self._new_tensor(self._context, dims or spec.dims, spec.dtype)
        return self._put_at(tensor, self._placed(name, tag))

    def floats(self, name: str, dims: Dims = ()) -> Tensor:
        if self.problem.tensors[name].dtype != "f32":
            raise Unsupported(f"ggml's operator is mapped for {name} in f32")
        return self.input(name, dims)

    def constant(self, name: str, dims: Dims = ()) -> Tensor:
        """In f32."""
        values = self.inputs[name].astype(np.float32)
        buffer = self.memory.allocate(name, values.nbytes, is_weights=name == "wei")
        buffer.bytes[:] = values.ravel().view(np.uint8)
        return self._put_at(self._new_tensor(self._context, dims or values.shape, "f32"), buffer)

    def _buffer_type(self, weights: Tensor, product: Tensor) -> int:
        """The first of the CPU's packed forms that can do this product, as llama.cpp chooses."""
        library, head = self._library, TensorHead.from_address(weights)
        for kind in library.pointers(library.of_cpu("backend_dev_get_extra_bufts", library.device)):
            head.buffer = self.owned(
                "backend_buffer_", library("backend_buft_alloc_buffer", kind, 0)
            )
            is_supported = library.holds("backend_dev_supports_op", library.device, product)
            head.buffer = None
            if is_supported:
                self.packing = library.text("backend_buft_name", kind).removeprefix("CPU_").lower()
                return kind
        return library("backend_dev_buffer_type", library.device)

    def product(self, rows: Array, terms: int, src: Tensor) -> Tensor:
        """With constant weights, which have a row for each output."""
        library, context, rows = self._library, self._new_context(), np.ascontiguousarray(rows)
        weights = self._new_tensor(
            context, (*rows.shape[:-1], terms), self.problem.tensors["wei"].dtype
        )
        product = self.op("mul_mat", weights, src)
        kind = self._buffer_type(weights, product)
        buffer = self.owned(
            "backend_buffer_", library("backend_alloc_ctx_tensors_from_buft", context, kind)
        )
        library("backend_buffer_set_usage", buffer, _HOLDS_WEIGHTS)
        library("backend_tensor_set", weights, rows.ctypes.data, 0, rows.nbytes)
        own = _GgmlBuffer(*(library(f"backend_buffer_get_{n}", buffer) for n in ("base", "size")))
        self.memory.weights.append(own)
        self.memory.buffers.append(own)
        return product

    def finish(self, result: Tensor, backend: int) -> tuple[int, list[str]]:
        """Makes `result` dst. Returns the graph, and the names of its operators."""
        library, dst = self._library, self.problem.tensors["dst"]
        if TensorHead.from_address(result).type != TYPE_CODES.get(dst.dtype):
            raise Unsupported(f"ggml's operator does not give {dst.dtype}")
        if math.prod(self.dims(result)) != dst.elements:
            raise Unsupported("ggml's operator gives another shape")
        self._put_at(result, self._placed("dst", "abx"))
        graph = self.op("new_graph")
        library("build_forward_expand", graph, result)
        count = ctypes.c_int(library("graph_n_nodes", graph)).value
        nodes = [library("graph_node", graph, number) for number in range(count)]
        names = [self.name_of(node) for node in nodes]
        for name, node in zip(names, nodes, strict=True):
            if not library.holds("backend_supports_op", backend, node):
                raise Unsupported(f"ggml has no {name} for these types")
        if rest := library("backend_alloc_ctx_tensors", self._context, backend):
            self.owned("backend_buffer_", rest)
        return graph, [name for name in names if name != "reshape"]
