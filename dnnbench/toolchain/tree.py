"""A folder of kernel sources, built and loaded on demand through cffi."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dnnbench.core.errors import SetupError, Unsupported
from dnnbench.core.host import ALLOWED_CPUS
from dnnbench.core.isa import Isa
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.bindings import load_bindings
from dnnbench.toolchain.cache import ensure_entry, entry_path, read_entry
from dnnbench.toolchain.compiler import BASE_FLAGS, find_compiler

INTERFACE_VERSION = 1
OTHER_VERSION = "the kernels are from another version; give its whole checkout, with its planner"
_INTERFACE = "include/dnnbench.h"


@dataclass(frozen=True)
class Unit:
    """One C file with its flags, which becomes one library. No flag depends on a shape."""

    source: str
    isa: Isa | None = None
    flags: tuple[str, ...] = ()

    @staticmethod
    def of(file: str, isa: Isa | None, **macros: str | int | None) -> "Unit":
        """Each macro is defined with DNNB_ before its name, unless it is None."""
        values = ((name, int(v) if isinstance(v, bool) else v) for name, v in macros.items())
        return Unit(file, isa, tuple(f"-DDNNB_{n.upper()}={v}" for n, v in values if v is not None))

    @property
    def all_flags(self) -> tuple[str, ...]:
        if self.isa is None:
            return self.flags
        return (*self.isa.flags, f'-DDNNB_SIMD_HEADER="simd/{self.isa.header}"', *self.flags)


class KernelTree:
    # A worker puts its own here, so that a build does not count against --timeout.
    while_building: Callable[[], AbstractContextManager[None]] = nullcontext

    def __init__(self, root: Path) -> None:
        if not (root / _INTERFACE).is_file():
            raise SetupError(f"{root} is not a kernel tree: it has no {_INTERFACE}")
        self.root = root
        self._texts: dict[str, str] = {}
        self._libraries: dict[Unit, Any] = {}
        headers = sorted(str(path.relative_to(root)) for path in root.glob("*/*_api.h"))
        self.ffi = load_bindings([self._texts[name] for name in self._closure(headers, set())])
        version = self.ffi.integer_const("DNNB_INTERFACE_VERSION")
        if version != INTERFACE_VERSION:
            raise SetupError(f"{root} has kernel interface {version}, not {INTERFACE_VERSION}")

    def _closure(self, names: Iterable[str], seen: set[str]) -> Iterator[str]:
        """The files and all that they include from this tree, each after its own includes."""
        for included in names:
            name = _INTERFACE if included == "dnnbench.h" else included
            if name in seen or not (self.root / name).is_file():
                continue
            seen.add(name)
            if name not in self._texts:
                self._texts[name] = (self.root / name).read_text("utf-8-sig", "surrogateescape")
            nested = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', self._texts[name], re.M)
            siblings = [os.path.normpath(Path(name).parent / each) for each in nested]
            yield from self._closure([*nested, *siblings], seen)
            yield name

    def include_flags(self) -> tuple[str, str]:
        return f"-I{self.root}", f"-I{self.root / 'include'}"

    def _entry(self, unit: Unit) -> Path:
        compiler = find_compiler()
        roots = [unit.source, *([f"simd/{unit.isa.header}"] if unit.isa else [])]
        sources = (self._texts[name] for name in self._closure(roots, set()))
        identity = (os.uname().machine, *compiler.command, compiler.version, *compiler.extra_flags)
        isa = f"-{unit.isa.vector_isa or unit.isa.name}" if unit.isa else ""
        name = Path(unit.source).stem + isa
        return entry_path(name, ".so", (*identity, *BASE_FLAGS, *unit.all_flags, *sources))

    def _build(self, unit: Unit, entry: Path) -> None:
        # This thread inherits OpenMP's pinning, and would pass it on to the compiler.
        os.sched_setaffinity(0, ALLOWED_CPUS)
        flags = (*unit.all_flags, *self.include_flags())
        ensure_entry(entry, lambda out: find_compiler().build(self.root / unit.source, flags, out))

    def load(self, *units: Unit) -> None:
        """Builds what the cache lacks, in parallel. Libraries stay loaded for good."""
        wanted = {unit: self._entry(unit) for unit in units if unit not in self._libraries}
        if absent := [unit.source for unit in wanted if not (self.root / unit.source).is_file()]:
            raise Unsupported(f"{absent[0]} is missing: {OTHER_VERSION}")
        missing = {unit: entry for unit, entry in wanted.items() if read_entry(entry) is None}
        if missing:
            from concurrent.futures import ThreadPoolExecutor

            with KernelTree.while_building(), ThreadPoolExecutor(len(ALLOWED_CPUS)) as pool:
                list(pool.map(self._build, missing, missing.values()))
        for unit, entry in wanted.items():
            try:
                flags = os.RTLD_NOW | os.RTLD_NODELETE
                self._libraries[unit] = self.ffi.dlopen(str(entry), flags)
            except OSError as error:
                if missing_name := re.search(r"undefined symbol: (\w+)", str(error)):
                    raise SetupError(
                        f"{self.root / unit.source} uses {missing_name[1]}, which nothing defines"
                    ) from None
                raise SetupError(
                    f"{error}. If that folder forbids running code, set DNNBENCH_CACHE_DIR."
                ) from None

    def function(self, unit: Unit, name: str) -> Any:
        self.load(unit)
        try:
            return getattr(self._libraries[unit], name)
        except (AttributeError, self.ffi.error):
            raise SetupError(f"{self.root / unit.source} does not define {name}") from None


@cache
def kernel_tree(root: Path) -> KernelTree:
    return KernelTree(root)


def api_constant(name: str) -> int:
    """An enumerator of our own kernels' headers."""
    return int(kernel_tree(KERNELS).ffi.integer_const(name))
