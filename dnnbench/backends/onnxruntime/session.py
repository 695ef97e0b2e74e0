"""A session of ONNX Runtime that is called as its users call it: it allocates the outputs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from dnnbench.backends.onnxruntime.library import Library
from dnnbench.backends.timer import Executable
from dnnbench.core.arrays import Array, Tensors
from dnnbench.models.file import bytes_of


class Session(Executable):
    def __init__(
        self, library: Library, handle: Any, feeds: Tensors, outputs: Sequence[str]
    ) -> None:
        ffi, self._library, self._handle, self._names = library.ffi, library, handle, outputs
        self._feeds, self._values = feeds, list(map(self._value_of, feeds.values()))
        self._texts = [[ffi.new("char[]", n.encode()) for n in each] for each in (feeds, outputs)]
        names = [ffi.new("char *[]", each) for each in self._texts]
        self._results = ffi.new("void *[]", len(outputs))
        self._arguments = (
            handle, library.run_options, names[0], ffi.new("void *[]", self._values), len(feeds),
            names[1], len(outputs), self._results,
        )  # fmt: skip

    def _value_of(self, values: Array) -> Any:
        code = helper.np_dtype_to_tensor_dtype(values.dtype)
        return self._library.tensor(values.ctypes.data, values.nbytes, values.shape, code)

    def _release_results(self) -> None:
        release, nothing = self._library.function("ReleaseValue"), self._library.ffi.NULL
        for place in range(len(self._names)):
            release(self._results[place])
            self._results[place] = nothing

    def run(self) -> None:
        self._release_results()
        self._library.call("Run", *self._arguments)

    def _array_of(self, value: Any) -> Array | None:
        library, ffi = self._library, self._library.ffi
        if not value or not library.get("IsTensor", "int", value):
            return None
        described = library.get("GetTensorTypeAndShape", "void *", value)
        described = ffi.gc(described, library.function("ReleaseTensorTypeAndShapeInfo"))
        code = library.get("GetTensorElementType", "int", described)
        dims = ffi.new("int64_t[]", library.get("GetDimensionsCount", "size_t", described))
        library.call("GetDimensions", described, dims, len(dims))
        dtype, size = np.dtype(helper.tensor_dtype_to_np_dtype(code)), bytes_of(code, dims)
        if code == TensorProto.STRING or size != math.prod(dims) * dtype.itemsize:
            return None
        data = ffi.buffer(library.get("GetTensorMutableData", "void *", value), size)
        return np.frombuffer(data if size else b"", dtype).reshape(tuple(dims)).copy()

    def outputs(self) -> Tensors:
        found = zip(self._names, map(self._array_of, self._results), strict=True)
        return {name: values for name, values in found if values is not None}

    def close(self) -> None:
        """A profile is written now."""
        self._release_results()
        self._library.ffi.release(self._handle)

    def __del__(self) -> None:
        self.close()
