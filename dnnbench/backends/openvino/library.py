"""OpenVINO's C API, from the library in its Python package."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import openvino

from dnnbench.core.errors import SetupError, Unsupported, shorten
from dnnbench.toolchain.bindings import load_bindings

_EXECUTED = 2
_DECLARATIONS = """
typedef struct { int64_t rank; int64_t *dims; } shape;
typedef struct { int status; int64_t real_time, cpu_time; const char *name, *kernel, *op; } node;
typedef struct { node *items; size_t size; } node_list;

const char *ov_get_last_err_msg(void);
int ov_core_create(void **core);
int ov_core_read_model_from_memory_buffer(void *core, char *, size_t, void *weights, void **model);
int ov_core_compile_model(void *core, void *model, char *device, size_t, void **compiled, ...);
int ov_compiled_model_create_infer_request(void *compiled, void **request);
int ov_compiled_model_get_property(void *compiled, char *key, char **value);
int ov_infer_request_get_tensor(void *request, char *name, void **tensor);
int ov_infer_request_set_tensor(void *request, char *name, void *tensor);
int ov_infer_request_infer(void *request);
int ov_infer_request_get_profiling_info(void *request, node_list *);
int ov_tensor_get_element_type(void *tensor, int *type);
int ov_tensor_create_from_host_ptr(int type, shape, void *data, void **tensor);
void ov_free(char *);
void ov_model_free(void *);
void ov_compiled_model_free(void *);
void ov_infer_request_free(void *);
void ov_tensor_free(void *);
void ov_profiling_info_list_free(node_list *);
"""


class Executed(NamedTuple):
    op: str
    kernel: str


class Library:
    def __init__(self) -> None:
        self.ffi = load_bindings([_DECLARATIONS])
        found = sorted(Path(openvino.__file__).parent.glob("libs/libopenvino_c.so*"))
        try:
            self.functions = self.ffi.dlopen(
                str(found[0]) if found else "libopenvino_c.so", os.RTLD_NOW | os.RTLD_NODELETE
            )
        except OSError as error:
            raise SetupError(f"cannot load OpenVINO's C library: {error}") from None

    def last_error(self) -> str:
        text = self.functions.ov_get_last_err_msg()
        lines = self.ffi.string(text).decode(errors="replace").strip().splitlines() if text else []
        return f"OpenVINO: {shorten(lines[-1], 300) if lines else 'it gave no reason'}"

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.functions, f"ov_{name}")(*arguments):
            raise Unsupported(self.last_error())

    def create(self, name: str, kind: str, *arguments: Any, more: tuple[Any, ...] = ()) -> Any:
        """A new handle, freed with its last reference. `more` are the arguments after it."""
        handle = self.ffi.new("void **")
        self.call(name, *arguments, handle, *more)
        return self.ffi.gc(handle[0], getattr(self.functions, f"ov_{kind}_free"))

    @cached_property
    def _core(self) -> Any:
        handle = self.ffi.new("void **")
        self.call("core_create", handle)
        return handle[0]

    def compiled(self, onnx_model: bytes, settings: Mapping[str, str]) -> Any:
        source = self._core, onnx_model, len(onnx_model), self.ffi.NULL
        model = self.create("core_read_model_from_memory_buffer", "model", *source)
        words = tuple(self.ffi.new("char[]", w.encode()) for pair in settings.items() for w in pair)
        arguments = self._core, model, b"CPU", len(words)
        return self.create("core_compile_model", "compiled_model", *arguments, more=words)

    def setting(self, compiled: Any, key: str) -> str:
        value = self.ffi.new("char **")
        self.call("compiled_model_get_property", compiled, key.encode(), value)
        return str(self.ffi.string(self.ffi.gc(value[0], self.functions.ov_free)).decode())

    def bind(self, request: Any, name: str, dims: tuple[int, ...], address: int) -> None:
        """The numbers of its types differ between versions, so the model says which it is."""
        own = self.create("infer_request_get_tensor", "tensor", request, name.encode())
        kind, sizes = self.ffi.new("int *"), self.ffi.new("int64_t[]", dims)
        self.call("tensor_get_element_type", own, kind)
        arguments = kind[0], (len(dims), sizes), self.ffi.cast("void *", address)
        tensor = self.create("tensor_create_from_host_ptr", "tensor", *arguments)
        self.call("infer_request_set_tensor", request, name.encode(), tensor)

    def executed(self, request: Any) -> list[Executed]:
        """The nodes that its calls have run."""
        nodes = self.ffi.new("node_list *")
        self.call("infer_request_get_profiling_info", request, nodes)
        found = [
            Executed(*(self.ffi.string(text).decode() for text in (node.op, node.kernel)))
            for node in nodes.items[0 : nodes.size]
            if node.status == _EXECUTED
        ]
        self.functions.ov_profiling_info_list_free(nodes)
        return found
