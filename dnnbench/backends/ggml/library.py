"""Finds and loads a build of llama.cpp. Nothing here may import numpy."""

import ctypes
import os
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dnnbench.core.errors import SetupError, Unsupported

_HOW_TO_GET_IT = (
    "Install dnnbench's 'ggml' extra (pip install '.[ggml]' in its checkout), or name a build of "
    "llama.cpp with shared libraries, as in --backend ggml:llama.cpp/build"
)
_FOLDERS = (".", "bin", "lib", "build/bin")
_CPU_DEVICE, _ERROR_LEVEL = 0, 4
_Logger = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)


class TensorHead(ctypes.Structure):
    """The start of a ggml_tensor."""

    _fields_ = (
        ("type", ctypes.c_int), ("buffer", ctypes.c_void_p), ("ne", ctypes.c_int64 * 4),
        ("nb", ctypes.c_size_t * 4), ("op", ctypes.c_int), ("op_params", ctypes.c_int32 * 16),
        ("flags", ctypes.c_int32), ("src", ctypes.c_void_p * 2),
    )  # fmt: skip


def _find(argument: str) -> Path:
    package = None if argument else find_spec("llama_cpp")
    if not argument and not package:
        raise SetupError(f"there is no ggml. {_HOW_TO_GET_IT}")
    root = Path(package.origin or "").parent if package else Path(argument).expanduser()
    for folder in (root / each for each in _FOLDERS):
        if (folder / "libggml.so").is_file():
            return folder.resolve()
    raise SetupError(f"there is no libggml.so in {root}. {_HOW_TO_GET_IT}")


def call(function: Any, *arguments: Any) -> int:
    """An integer or a pointer fills a register of its own, whatever its C type. So does the result,
    of which only the low bits count if it is narrower."""
    function.restype = ctypes.c_void_p
    kinds = {int: ctypes.c_int64, float: ctypes.c_float}
    return function(*(kinds[type(a)](a) if type(a) in kinds else a for a in arguments)) or 0


class Library:
    """Calling it calls the function of that name, after the prefix ggml_."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.errors = folder, list[str]()
        # A failed assertion would start a debugger.
        os.environ.setdefault("GGML_NO_BACKTRACE", "1")
        try:
            self.functions = ctypes.CDLL(str(folder / "libggml.so"))
        except OSError as error:
            raise SetupError(f"cannot load ggml: {error}") from None
        self.logger = _Logger(self._log)
        self("log_set", self.logger, None)
        # A build for several CPUs has one library for each.
        if not self("backend_dev_by_type", _CPU_DEVICE):
            self("backend_load_all_from_path", bytes(folder))
        self.device = self("backend_dev_by_type", _CPU_DEVICE)
        if not self.device:
            raise SetupError(f"the ggml in {folder} has no CPU backend that runs here")
        self._registry = self("backend_dev_backend_reg", self.device)
        self.version = f"{self.text('version')} ({self.text('commit')})"

    def _log(self, level: int, text: bytes, _: int) -> None:
        if level == _ERROR_LEVEL:
            self.errors.append(text.decode(errors="replace").strip())

    def __call__(self, name: str, *arguments: Any) -> int:
        if not (function := getattr(self.functions, f"ggml_{name}", None)):
            raise Unsupported(f"this ggml lacks ggml_{name}")
        return call(function, *arguments)

    def text(self, name: str, *arguments: Any) -> str:
        return ctypes.string_at(self(name, *arguments)).decode(errors="replace")

    def holds(self, name: str, *arguments: Any) -> bool:
        return bool(self(name, *arguments) & 0xFF)

    def of_cpu(self, name: str, *arguments: Any) -> int:
        """A function of the CPU backend's own."""
        address = self("backend_reg_get_proc_address", self._registry, f"ggml_{name}".encode())
        return call(ctypes.CFUNCTYPE(None)(address), *arguments)

    def pointers(self, array: int, stride: int = 1) -> Iterator[int]:
        """Up to a null one."""
        while array and (pointer := ctypes.c_void_p.from_address(array).value):
            yield pointer
            array += stride * ctypes.sizeof(ctypes.c_void_p)

    @property
    def features(self) -> list[str]:
        """What it was built for, such as AVX2, LLAMAFILE and REPACK."""
        names = self.pointers(self.of_cpu("backend_get_features", self._registry), stride=2)
        return [ctypes.string_at(name).decode() for name in names]


@cache
def load_library(argument: str) -> Library:
    return Library(_find(argument))
