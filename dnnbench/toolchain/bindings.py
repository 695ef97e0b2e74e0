"""cffi declarations. Parsing C is slow, so the parsed form is cached as a Python module."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import _cffi_backend

from dnnbench.core.errors import SetupError
from dnnbench.toolchain.cache import ensure_entry, entry_path


def _generate(declarations: str, output: Path) -> None:
    import contextlib
    import io

    import cffi

    builder = cffi.FFI()
    builder.set_source("bindings", None)
    try:
        builder.cdef(declarations)
    except (cffi.CDefError, cffi.FFIError) as error:
        raise SetupError(f"cannot read a kernel header: {error}") from None
    with contextlib.redirect_stdout(io.StringIO()):
        builder.emit_python_code(str(output))


def load_bindings(headers: Sequence[str]) -> Any:
    """An FFI for headers that hold only plain declarations, given in order of inclusion."""
    unwanted = r"^#ifdef __cplusplus\s[^#]*#endif|^[ \t]*#.*$"
    declarations = re.sub(unwanted, "", "\n".join(headers), flags=re.MULTILINE)
    entry = entry_path("bindings", ".py", (declarations, _cffi_backend.__version__))
    ensure_entry(entry, lambda output: _generate(declarations, output))
    namespace: dict[str, Any] = {}
    exec(entry.read_bytes(), namespace)
    return namespace["ffi"]
