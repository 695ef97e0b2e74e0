"""Finds and loads libonnxruntime. Nothing here may import numpy."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dnnbench.core.errors import SetupError, Unsupported, needing_extra, shorten
from dnnbench.toolchain.bindings import load_bindings

# The oldest with blocked quantization. Later versions only add to the end of the table.
_API_VERSION = 19
_SILENT, _ARENA, _ORDINARY_MEMORY = 4, 1, 0
_OPTIMIZE_ALL, _OPTIMIZE_NOTHING = 99, 0
_PLACE_IN_SOURCE = re.compile(
    r"\S+\.(?:cc|h):[0-9]+ [^(]*\([^()]*\)(?: const)?(?: \[with [^]]*\])? "
)
# Each function's place in OrtApi, and its parameters. Those that can fail return a status.
_FUNCTIONS = {
    "GetErrorMessage": (2, "void *"),
    "CreateEnv": (3, "int, char *, void **"),
    "DisableTelemetryEvents": (6, "void *"),
    "CreateSession": (7, "void *, char *, void *, void **"),
    "CreateSessionFromArray": (8, "void *, char *, size_t, void *, void **"),
    "Run": (9, "void *, void *, char **, void **, size_t, char **, size_t, void **"),
    "CreateSessionOptions": (10, "void **"),
    "SetOptimizedModelFilePath": (11, "void *, char *"),
    "EnableProfiling": (14, "void *, char *"),
    "SetSessionGraphOptimizationLevel": (23, "void *, int"),
    "SetIntraOpNumThreads": (24, "void *, int"),
    "CreateRunOptions": (39, "void **"),
    "CreateTensorWithDataAsOrtValue": (
        49, "void *, void *, size_t, int64_t *, size_t, int, void **"
    ),
    "IsTensor": (50, "void *, int *"),
    "GetTensorMutableData": (51, "void *, void **"),
    "GetTensorElementType": (60, "void *, int *"),
    "GetDimensionsCount": (61, "void *, size_t *"),
    "GetDimensions": (62, "void *, int64_t *, size_t"),
    "GetTensorTypeAndShape": (65, "void *, void **"),
    "CreateCpuMemoryInfo": (69, "int, int, void **"),
    "ReleaseStatus": (93, "void *"),
    "ReleaseSession": (95, "void *"),
    "ReleaseValue": (96, "void *"),
    "ReleaseTensorTypeAndShapeInfo": (99, "void *"),
    "ReleaseSessionOptions": (100, "void *"),
    "AddSessionConfigEntry": (130, "void *, char *, char *"),
    "RunWithBinding": (133, "void *, void *, void *"),
    "CreateIoBinding": (134, "void *, void **"),
    "ReleaseIoBinding": (135, "void *"),
    "BindInput": (136, "void *, char *, void *"),
    "BindOutput": (137, "void *, char *, void *"),
}  # fmt: skip
_DECLARATIONS = """
typedef struct { void **(*GetApi)(uint32_t); const char *(*GetVersionString)(void); } OrtApiBase;
const OrtApiBase *OrtGetApiBase(void);
"""


def _find(argument: str) -> Path:
    if argument:
        path = Path(argument).expanduser()
        found = [path] if path.is_file() else sorted(path.glob("lib/libonnxruntime.so*"))
        if not found:
            raise SetupError(f"there is no libonnxruntime at {argument}")
        return found[0].absolute()
    with needing_extra("onnxruntime", "load ONNX Runtime"):
        package = find_spec("onnxruntime")
        folder = Path(package.origin).parent if package and package.origin else None
        if not (found := sorted(folder.glob("capi/libonnxruntime.so*")) if folder else []):
            raise ImportError("no package with libonnxruntime is installed")
    return found[0]


class Library:
    def __init__(self, path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        self.ffi, self.path = load_bindings([_DECLARATIONS]), path
        try:
            base = self.ffi.dlopen(str(path), os.RTLD_NOW | os.RTLD_NODELETE).OrtGetApiBase()
        except (OSError, AttributeError, self.ffi.error) as error:
            raise SetupError(f"cannot load ONNX Runtime: {error}") from None
        self.version = str(self.ffi.string(base.GetVersionString()).decode())
        self._table = base.GetApi(_API_VERSION)
        if not self._table:
            raise SetupError(f"{path} is ONNX Runtime {self.version}; 1.{_API_VERSION} is needed")
        self.function = cache(self._function)

    def _function(self, name: str) -> Any:
        place, parameters = _FUNCTIONS[name]
        result = "void" if name.startswith("Release") else "void *"
        return self.ffi.cast(f"{result} (*)({parameters})", self._table[place])

    def message(self, status: Any) -> str:
        text = self.ffi.string(self.ffi.cast("char *", self.function("GetErrorMessage")(status)))
        said = _PLACE_IN_SOURCE.sub("", " ".join(text.decode(errors="replace").split()))
        return f"ONNX Runtime: {shorten(said, 300)}"

    def call(self, name: str, *arguments: Any) -> None:
        """For set-up calls, where a failure means that it does not take the problem."""
        if status := self.function(name)(*arguments):
            message = self.message(status)
            self.function("ReleaseStatus")(status)
            raise Unsupported(message)

    def get(self, name: str, kind: str, *arguments: Any) -> Any:
        """What it stores through its last parameter, which points to this C type."""
        result = self.ffi.new(f"{kind} *")
        self.call(name, *arguments, result)
        return result[0]

    def create(self, name: str, *arguments: Any, kind: str | None = None) -> Any:
        """A new handle, released with its last reference if its `kind` is given."""
        handle = self.get(f"Create{name}", "void *", *arguments)
        return self.ffi.gc(handle, self.function(f"Release{kind}")) if kind else handle

    @cached_property
    def _environment(self) -> Any:
        environment = self.create("Env", _SILENT, b"dnnbench")
        self.call("DisableTelemetryEvents", environment)
        return environment

    @cached_property
    def run_options(self) -> Any:
        return self.create("RunOptions")

    @cached_property
    def _memory(self) -> Any:
        return self.create("CpuMemoryInfo", _ARENA, _ORDINARY_MEMORY)

    def tensor(self, address: int, size: int, dims: Sequence[int], code: int) -> Any:
        """Over `size` bytes of the caller's memory."""
        described = self.ffi.cast("void *", address), size, list(dims), len(dims), code
        return self.create("TensorWithDataAsOrtValue", self._memory, *described, kind="Value")

    def session(
        self,
        model: bytes | Path,
        threads: int,
        settings: Mapping[str, str],
        optimizes: bool,
        saved: Path | None = None,
        profile: Path | None = None,
    ) -> Any:
        """`saved` is where it writes the model that it runs. The name of its profile begins with
        `profile`."""
        options = self.create("SessionOptions", kind="SessionOptions")
        self.call("SetIntraOpNumThreads", options, threads)
        level = _OPTIMIZE_ALL if optimizes else _OPTIMIZE_NOTHING
        self.call("SetSessionGraphOptimizationLevel", options, level)
        for function, path in (("SetOptimizedModelFilePath", saved), ("EnableProfiling", profile)):
            if path:
                self.call(function, options, bytes(path))
        for key, value in settings.items():
            self.call("AddSessionConfigEntry", options, key.encode(), os.fsencode(value))
        if isinstance(model, Path):
            return self.create("Session", self._environment, bytes(model), options, kind="Session")
        arguments = self._environment, model, len(model), options
        return self.create("SessionFromArray", *arguments, kind="Session")


@cache
def load_library(argument: str) -> Library:
    return Library(_find(argument))
