"""What oneDNN offers only through its graph API: a few operators that it fuses into a partition."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dnnbench.backends.base import Run
from dnnbench.backends.onednn import declarations as api
from dnnbench.backends.onednn.primitive import P, Primitive
from dnnbench.backends.onednn.setup import OneDnnRun, type_code
from dnnbench.core.arrays import Array
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims, Layout
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.runtime import TIMER, Launcher, runtime_function
from dnnbench.toolchain.tree import kernel_tree

Value = Any
_OPERATORS = {"add": 2, "matmul": 39, "multiply": 46, "softmax": 64, "tanh": 75}
_ATTRIBUTES = {"axis": 0x30, "transpose_b": 0x66, "mode": 0x84}
_VARIABLE, _FUSION = 1, 1
# A dnnl_graph_logical_tensor_t begins with its number, and takes less than this many words.
_TENSOR_WORDS = 64


class Partition(Primitive[P]):
    kinds = ()
    takes_hint = False

    @abstractmethod
    def build(self) -> str:
        """Adds the operators, of which the last gives the result. Returns what to call them."""

    def add_attributes(self) -> None:
        self._graph = self._create("graph_create", api.CPU_ENGINE, kind="graph")
        self._placed: list[tuple[Value, int]] = []
        self._owned: list[Any] = []

    def _create(self, name: str, *arguments: Any, kind: str) -> Any:
        return self.setup.library.create(f"graph_{name}", *arguments, kind=f"graph_{kind}")

    def _call(self, name: str, *arguments: Any) -> None:
        self.setup.library.call(f"graph_{name}", *arguments)

    def value(self, dims: Dims, dtype: str, strides: Dims = (), address: int = 0) -> Value:
        """One with an address is an input or the result."""
        library, strides = self.setup.library, strides or Layout.from_tag(dims, "abx").strides
        self._owned.append(value := library.ffi.new("int64_t[]", _TENSOR_WORDS))
        head = library.ffi.cast("void *", value), library.int64(len(self._owned)), type_code(dtype)
        sizes = len(dims), list(dims), list(strides)
        self._call("logical_tensor_init_with_strides", *head, *sizes, _VARIABLE)
        self._placed += [(head[0], address)] * bool(address)
        return head[0]

    def constant(self, values: Array) -> Value:
        buffer = self.setup.memory.allocate("a constant", values.size * np.float32().nbytes)
        buffer.bytes[:] = values.astype(np.float32).ravel().view(np.uint8)
        return self.value(values.shape, "f32", address=buffer.address)

    def add(
        self, op: str, inputs: Sequence[Value], result: Value, **given: bool | int | str
    ) -> Value:
        ffi, int64 = self.setup.library.ffi, self.setup.library.int64

        def pointer(ctype: str, content: Any) -> Any:
            self._owned.append(ffi.new(f"{ctype}[]", content))
            return ffi.cast("void *", self._owned[-1])

        name = pointer("char", op.encode())
        node = self._create("op_create", int64(len(self._owned)), _OPERATORS[op], name, kind="op")
        for each in inputs:
            self._call("op_add_input", node, each)
        self._call("op_add_output", node, result)
        for key, setting in given.items():
            if isinstance(setting, str):
                kind, data, length = "str", pointer("char", setting.encode()), len(setting)
            else:
                kind, ctype = (
                    ("bool", "uint8_t") if isinstance(setting, bool) else ("s64", "int64_t")
                )
                data, length = pointer(ctype, [setting]), 1 if kind == "bool" else 0
            self._call(f"op_set_attr_{kind}", node, _ATTRIBUTES[key], data, int64(length))
        self._call("add_op", self._graph, node)
        return result

    def descriptor(self) -> Any:
        """Its one partition."""
        library = self.setup.library
        count, found = library.ffi.new("int64_t *"), library.ffi.new("void **")
        self._call("graph_finalize", self._graph)
        self._call("graph_filter", self._graph, _FUSION)
        self._call("graph_get_partition_num", self._graph, count)
        if count[0] != 1:
            raise Unsupported(f"oneDNN {library.version} does not fuse these operators")
        self._call("graph_get_partitions", self._graph, library.int64(1), found)
        return library.ffi.gc(found[0], partial(library.call, "graph_partition_destroy"))

    def run(self) -> Run:
        name, library, ffi = self.build(), self.setup.library, kernel_tree(KERNELS).ffi
        partition, count = self.descriptor(), len(self._placed) - 1
        compiled = self._create("compiled_partition_create", partition, kind="compiled_partition")
        values = library.ffi.new("void *[]", [value for value, _ in self._placed])
        ends = library.int64(count), values + 0, library.int64(1), values + count
        self._call("partition_compile", partition, compiled, *ends, library.engine)
        tensors = [
            self._create(
                "tensor_create", v, library.engine, library.ffi.cast("void *", a), kind="tensor"
            )
            for v, a in self._placed
        ]
        listed = library.ffi.new("void *[]", tensors)
        pointers = {
            "execute": library.functions.dnnl_graph_compiled_partition_execute,
            "wait": library.functions.dnnl_stream_wait,
            "partition": compiled, "stream": self.setup.stream.handle, "tensors": listed,
        }  # fmt: skip
        call = ffi.new(
            "dnnb_onednn_graph_call *", {k: ffi.cast("void *", v) for k, v in pointers.items()}
        )
        call.input_count = count
        function = runtime_function(TIMER, "dnnb_run_onednn_graph")
        owned = partition, compiled, tensors, listed, self.setup.memory
        launcher = Launcher(function, call, owned, self.setup.stream.team)
        return OneDnnRun(self.problem, f"graph:{name}", self.setup, launcher, [call])
