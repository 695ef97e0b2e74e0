"""Builds a plug-in with its --plugin-flags. Each source is rebuilt when it or a header changes."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

from dnnbench.core.digests import digest_of
from dnnbench.core.errors import SetupError
from dnnbench.core.host import ALLOWED_CPUS
from dnnbench.core.isa import Isa
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.cache import ensure_entry, entry_path
from dnnbench.toolchain.compiler import LIBRARIES, Compiler, find_compiler
from dnnbench.toolchain.tree import Unit, kernel_tree

_CXX_SOURCES = (".cpp", ".cc", ".cxx", ".C")
_SOURCES = (".c", ".S", ".s", *_CXX_SOURCES)
_SHARED_LIBRARY = re.compile(r".*\.so(\.[0-9]+)*")
# The preprocessor's mark for a file that it enters. A system header's has another flag.
_OWN_HEADER = re.compile(r'^# 1 "(.*)" 1$', re.MULTILINE)
_TAKE_A_VALUE = ("-I", "-L", "-l", "-D", "-U", "-include", "-isystem", "-iquote")


def _joined(words: Sequence[str]) -> Iterator[str]:
    """`-I dir` becomes `-Idir`, so that every word without a dash is a file."""
    for before, word in pairwise(("", *words)):
        if before in _TAKE_A_VALUE:
            yield before + word
        elif word not in _TAKE_A_VALUE:
            yield word


class Build:
    """Paths in `words` start in `folder`."""

    def __init__(self, path: Path, words: Sequence[str], folder: Path, isa: Isa) -> None:
        self.path, self._folder, words = path, folder, list(_joined(words))
        self.is_built = bool(_SHARED_LIBRARY.fullmatch(path.name))
        if not self.is_built and path.suffix not in _SOURCES:
            raise SetupError(f"a plug-in's name ends in .c, .cpp, .so or .py, unlike {path.name}")
        self.files, self._headers = [path], set[Path]()
        self._compiling = [*Unit("", isa, isa.matrix_flags).all_flags, "-g"]
        self._compiling += kernel_tree(KERNELS).include_flags()
        self._flags, self._linking = list[str](), list[str]()
        for word in () if self.is_built else words:
            self._sort(word)

    def _sort(self, word: str) -> None:
        if word.startswith("-L"):
            folder = self._folder / word[2:]
            self._linking += [f"-L{folder}", f"-Wl,-rpath,{folder}"]
        elif word.startswith("-"):
            (self._linking if word.startswith(("-l", "-Wl,")) else self._flags).append(word)
        elif not (file := self._folder / Path(word).expanduser()).is_file():
            raise SetupError(f"--plugin-flags: there is no file {word}")
        else:
            self.files.append(file)
            if file.suffix not in _SOURCES:
                self._linking += [str(file), f"-Wl,-rpath,{file.parent}"]

    def _own_flags(self, compiler: Compiler) -> list[str]:
        """A standard is for one of the languages."""
        is_cxx = compiler.variable == "CXX"
        flags = (*compiler.extra_flags, *self._flags)
        return [each for each in flags if not each.startswith("-std=") or ("++" in each) == is_cxx]

    def _made(
        self, suffix: str, compiler: Compiler, words: list[str], source: Path, *inputs: str
    ) -> Path:
        identity = (os.uname().machine, *compiler.command, compiler.version, *compiler.base_flags)
        entry = entry_path(source.stem, suffix, (*identity, *words, *inputs))
        return ensure_entry(
            entry, lambda out: compiler.run([*words, "-o", str(out)], source, "", self._folder)
        )

    def _object(self, source: Path) -> Path:
        compiler = find_compiler("CXX" if source.suffix in _CXX_SOURCES else "CC")
        words = [*self._compiling, *self._own_flags(compiler), str(source)]
        # The user's headers may lie anywhere, so the compiler says what goes into the build.
        text = compiler.run([*words, "-E"], source, "", self._folder)
        self._headers.update(self._folder / name for name in _OWN_HEADER.findall(text))
        return self._made(".o", compiler, [*words, "-c"], source, text, _digest(source))

    def _libraries(self, suffix: str) -> Iterator[Path]:
        """What the -l flags find in the -L folders."""
        folders, names = ([w[2:] for w in self._linking if w[:2] == flag] for flag in ("-L", "-l"))
        files = [name[1:] if name.startswith(":") else f"lib{name}{suffix}" for name in names]
        return filter(Path.is_file, (Path(folder, file) for folder in folders for file in files))

    def digest(self) -> str:
        """Of the user's own files, once it has been built."""
        headers = (each for each in self._headers if not each.is_relative_to(KERNELS))
        return digest_of([*self.files, *headers, *self._libraries(".so"), *self._libraries(".a")])

    def library(self) -> Path:
        if self.is_built:
            return self.path
        sources = [each for each in dict.fromkeys(self.files) if each.suffix in _SOURCES]
        with ThreadPoolExecutor(len(ALLOWED_CPUS)) as pool:
            objects = list(map(str, pool.map(self._object, sources)))
        linker = find_compiler("CXX" if any(s.suffix in _CXX_SOURCES for s in sources) else "CC")
        words = [*self._own_flags(linker), "-shared", *objects, *self._linking, *LIBRARIES]
        linked = [*(f for f in self.files if f.suffix in (".a", ".o")), *self._libraries(".a")]
        return self._made(".so", linker, words, self.path, *map(_digest, linked))


def _digest(file: Path) -> str:
    return sha256(file.read_bytes()).hexdigest()
