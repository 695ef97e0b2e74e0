"""Finds and loads libdnnl. Nothing here may import numpy."""

import ctypes
import os
import site
import sys
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from dnnbench.backends.onednn import declarations as api
from dnnbench.core.errors import SetupError, Spoiled, Unsupported
from dnnbench.core.isa import ONEDNN_LEVELS
from dnnbench.toolchain.bindings import load_bindings

_SONAME = "libdnnl.so.3"
_HOW_TO_GET_IT = (
    "Install dnnbench's 'onednn' extra (pip install '.[onednn]' in its checkout), "
    "or name a library with --backend onednn:/path/to/libdnnl.so"
)
_C_TYPES = {bool: "int", int: "int", float: "float", list: "int64_t *", type(None): "void *"}


def _find(argument: str) -> str:
    if argument:
        path = Path(argument).expanduser()
        inside = (path / "lib" / _SONAME, path / _SONAME, path / "src" / _SONAME)
        found = next((each for each in (*inside, path) if each.is_file()), None)
        if found is None:
            raise SetupError(f"there is no libdnnl at {argument}")
        return str(found.absolute())
    installed = (Path(prefix, "lib", _SONAME) for prefix in (sys.prefix, site.getuserbase()))
    return next((str(path) for path in installed if path.is_file()), _SONAME)


class Library:
    def __init__(self, path: str) -> None:
        self.ffi = load_bindings([api.DECLARATIONS])
        self.path = path
        try:
            self.functions = self.ffi.dlopen(path, os.RTLD_NOW | os.RTLD_NODELETE)
            version = self.functions.dnnl_version()
        except (OSError, AttributeError, self.ffi.error) as error:
            cause = str(error).split(": ", 1)[-1].rstrip(".")
            raise SetupError(f"cannot load oneDNN: {cause}. {_HOW_TO_GET_IT}") from None
        self._symbols = ctypes.CDLL(path)
        self.version = f"{version.major}.{version.minor}.{version.patch}"
        self.runtime = api.RUNTIMES.get(version.cpu_runtime, "an unknown runtime")
        if version.major != 3:
            raise SetupError(f"{path} is oneDNN {self.version}, not version 3. {_HOW_TO_GET_IT}")

    def status_name(self, status: int) -> str:
        return str(self.ffi.string(self.functions.dnnl_status2str(status)).decode())

    def _c_type(self, argument: object) -> str:
        if isinstance(argument, self.ffi.CData):
            return str(self.ffi.typeof(argument).cname)
        return _C_TYPES[type(argument)]

    def int64(self, value: int) -> Any:
        """For an argument that is a dnnl_dim_t or a size_t."""
        return self.ffi.cast("int64_t", value)

    def call(self, name: str, *arguments: Any) -> None:
        """For set-up calls, where a failure means that oneDNN does not take the problem. The types
        of the arguments are those of the function's parameters."""
        if not (symbol := getattr(self._symbols, f"dnnl_{name}", None)):
            raise Unsupported(f"oneDNN {self.version} lacks dnnl_{name}")
        signature = f"int (*)({', '.join(map(self._c_type, arguments))})"
        function = self.ffi.cast(signature, ctypes.cast(symbol, ctypes.c_void_p).value)
        status = function(*(self.ffi.NULL if each is None else each for each in arguments))
        if status == api.OUT_OF_MEMORY:
            raise MemoryError
        if status != api.SUCCESS:
            # Once 3.2 has failed to generate a kernel, it fails on every later one.
            kind = Spoiled if status == api.RUNTIME_ERROR else Unsupported
            raise kind(f"oneDNN answers '{self.status_name(status)}' to dnnl_{name}")

    def create(self, name: str, *arguments: Any, kind: str | None = None) -> Any:
        """A new handle, destroyed with its last reference if its `kind` is given."""
        handle = self.ffi.new("void **")
        self.call(name, handle, *arguments)
        return self.ffi.gc(handle[0], partial(self.call, f"{kind}_destroy")) if kind else handle[0]

    @cached_property
    def engine(self) -> Any:
        return self.create("engine_create", api.CPU_ENGINE, self.int64(0))

    @cached_property
    def isa(self) -> str | None:
        """The best that it will use. Only on x86 does it say."""
        if os.uname().machine != "x86_64":
            return None
        level = self.functions.dnnl_get_effective_cpu_isa()
        names = (name.lower() for name, bits in ONEDNN_LEVELS.items() if bits == level)
        return next(names, hex(level))

    @cached_property
    def tags(self) -> dict[str, int]:
        """The format tags by name. Their numbers differ between versions."""
        tags = {}
        for number in range(api.TAG_ANY, 1 << 12):
            name = self.ffi.string(self.functions.dnnl_fmt_tag2str(number)).decode()
            if name.endswith("last"):
                break
            tags[name] = number
        return tags


@cache
def load_library(argument: str) -> Library:
    return Library(_find(argument))
