"""A problem's tensors and operators as a ggml graph. Dimensions are given in our order."""

import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from dnnbench.backends.ggml.library import Library, TensorHead
from dnnbench.backends.memory import Memory
from dnnbench.core.arrays import Array, Tensors, numpy_type
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.core.tags import resolve_tag
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.buffers import Buffer

Tensor = int
TYPE_CODES = {
    "f32": 0, "f16": 1, "q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "q4_k": 12,
    "q5_k": 13, "q6_k": 14, "iq4_nl": 20, "bf16": 30, "mxfp4": 39, "s32": 26,
}  # fmt: skip
HIGHEST_RANK = 4
_ALIGNMENT, _MOST_TENSORS, _HOLDS_WEIGHTS = 64, 4096, 1


class _ContextParameters(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


class _GgmlBuffer(Buffer):
    """Its own memory, which has no guards, but can be flushed from the caches."""

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size

    def set_timed(self, is_timed: bool) -> None:
        """It has no guard page to open."""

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
        self._context, self._result_tag = self._new_context(), "abx"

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

    def _permuted(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        """Of rank 4. ggml asks where each dimension goes, and counts them from the last."""
        last = HIGHEST_RANK - 1
        places = [last - order.index(last - dim) for dim in range(HIGHEST_RANK)]
        return tensor if places == sorted(places) else self.op("permute", tensor, *places)

    def in_lines(self, name: str, order: Dims = (0, 1, 2, 3)) -> Tensor:
        """An input of rank 4 in any plain layout, with its dimensions in this order. Unless the
        last of them is innermost, it is copied."""
        spec = self.problem.tensors[name]
        stored, blocks = resolve_tag(spec.tag, HIGHEST_RANK)
        if blocks:
            raise Unsupported("ggml has no blocked layouts")
        own = self.input(name, tuple(spec.dims[dim] for dim in stored), spec.tag)
        view = self._permuted(own, [stored.index(dim) for dim in order])
        return view if stored[-1] == order[-1] else self.op("cont", view)

    def as_result(self, tensor: Tensor, tag: str) -> Tensor:
        """From dst with this tag. Any other costs a copy."""
        spec = self.problem.tensors["dst"]
        self._result_tag = spec.tag
        if spec.layout().coincides_with(spec.laid_out(tag)):
            return tensor
        (given, _), (wanted, blocks) = (resolve_tag(each, HIGHEST_RANK) for each in (tag, spec.tag))
        if blocks:
            raise Unsupported("ggml has no blocked layouts")
        return self.op("cont", self._permuted(tensor, [given.index(dim) for dim in wanted]))

    def held(self, name: str, values: Array, dtype: str) -> Tensor:
        values = values.astype(numpy_type(dtype))
        buffer = self.memory.allocate(name, values.nbytes, is_weights=name == "wei")
        buffer.bytes[:] = values.ravel().view(np.uint8)
        return self._put_at(self._new_tensor(self._context, values.shape, dtype), buffer)

    def constant(self, name: str, dims: Dims = ()) -> Tensor:
        """In f32."""
        values = self.inputs[name]
        return self.held(name, values.reshape(dims or values.shape), "f32")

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

    def product(self, rows: Array, terms: int, src: Tensor, *experts: Tensor) -> Tensor:
        """With constant weights, which have a row for each output. With `experts`, each row of src
        has the number of its matrix."""
        library, context, rows = self._library, self._new_context(), np.ascontiguousarray(rows)
        weights = self._new_tensor(
            context, (*rows.shape[:-1], terms), self.problem.tensors["wei"].dtype
        )
        product = self.op("mul_mat_id" if experts else "mul_mat", weights, src, *experts)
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
        self._put_at(result, self._placed("dst", self._result_tag))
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
        return graph, [name for name in names if name not in ("reshape", "permute")]
