"""Runs a Python file of the user's, and says where it fails without a traceback of ours."""

import ast
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from dnnbench.core.errors import SetupError, shorten


def raised(path: Path, error: BaseException) -> str:
    """With the last line of the user's own file that it passed."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    place = f", in {frames[-1].name} ({path.name}:{frames[-1].lineno})" if frames else ""
    said = " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())
    return f"raised {shorten(said, 300)}{place}"


def imported(path: Path, edit: Callable[[ast.Module], None] = lambda tree: None) -> ModuleType:
    # Python's own cache would miss an edit of a neighbour that keeps the size, within one second.
    sys.dont_write_bytecode = True
    sys.path += {str(path.parent)} - {*sys.path}
    is_own = getattr(sys.modules.get(path.stem), "__file__", None) == str(path)
    is_taken = not is_own and path.stem in (*sys.modules, *sys.stdlib_module_names)
    module = ModuleType(path.stem + "_plugin" * is_taken)
    module.__file__, sys.modules[module.__name__] = str(path), module
    try:
        edit(tree := ast.parse(path.read_bytes(), path))
        exec(compile(tree, path, "exec"), vars(module))
    except BaseException as error:
        raise SetupError(f"cannot import {path}: it {raised(path, error)}") from None
    return module


def files_beside(path: Path) -> list[Path]:
    """Those of the modules that it has loaded from its own folder."""
    loaded = (vars(each).get("__file__") for each in list(sys.modules.values()) if each)
    files = (Path(name) for name in loaded if isinstance(name, str))
    return [n for n in files if n.is_relative_to(path.parent) and "site-packages" not in n.parts]
