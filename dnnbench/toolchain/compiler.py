"""The system's C and C++ compilers."""

import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dnnbench.core.environment import words_from_environment
from dnnbench.core.errors import SetupError

BASE_FLAGS = (
    "-std=c11", "-O2", "-fPIC", "-fno-math-errno", "-ffp-contract=off", "-fno-stack-protector",
)  # fmt: skip
LIBRARIES = ("-lm", "-lrt", "-ldl")
_LANGUAGES = {"CC": "C", "CXX": "C++"}
_BUILD_HINT = (
    "Mend the source if you changed it, or name another compiler in CC (gcc 12 and clang 14 are "
    "known to work). An older one may still build a lower --isa."
)
_OPENMP_HINT = "The compiler needs OpenMP: gcc has it, and clang needs libomp-dev."
_ERROR_LINES = 20


@dataclass(frozen=True)
class Compiler:
    """`variable` is CC or CXX."""

    variable: str
    command: tuple[str, ...]
    extra_flags: tuple[str, ...]
    version: str

    @property
    def base_flags(self) -> tuple[str, ...]:
        return BASE_FLAGS if self.variable == "CC" else ("-std=c++17", *BASE_FLAGS[1:])

    def run(self, arguments: Sequence[str], source: Path, hint: str, folder: Path | None) -> str:
        """Returns what it printed."""
        finished = _run(self.variable, [*self.command, *self.base_flags, *arguments], folder)
        if finished.returncode == 0:
            return finished.stdout
        said = finished.stderr.splitlines()[:_ERROR_LINES] or ["(it printed nothing)"]
        if "-fopenmp" in arguments and re.search(r"\b(lib|l)?g?omp\b|fopenmp", finished.stderr):
            hint = _OPENMP_HINT
        failure = f"the {_LANGUAGES[self.variable]} compiler '{shlex.join(self.command)}' failed"
        raise SetupError("\n".join(filter(None, [f"{failure} on {source}:", *said, hint])))

    def build(self, source: Path, flags: Sequence[str], output: Path) -> None:
        arguments = [*flags, *self.extra_flags, "-shared", str(source), "-o", str(output)]
        self.run([*arguments, *LIBRARIES], source, _BUILD_HINT, None)
        if not output.exists():
            raise SetupError(
                f"the C compiler '{shlex.join(self.command)}' failed on {source}: it wrote nothing"
            )


def _install_hint(variable: str) -> str:
    name = "gcc" if variable == "CC" else "g++"
    how = f"Install {name} (Debian: apt-get install {name})"
    return f"{how}, or name a working compiler in {variable}."


def _run(
    variable: str, command: Sequence[str], folder: Path | None = None
) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
            cwd=folder,
        )  # fmt: skip
    except OSError as error:
        raise SetupError(
            f"cannot run the {_LANGUAGES[variable]} compiler '{command[0]}': {error.strerror}. "
            f"{_install_hint(variable)}"
        ) from None


@cache
def find_compiler(variable: str = "CC") -> Compiler:
    command = words_from_environment(variable) or ("cc" if variable == "CC" else "c++",)
    finished = _run(variable, [*command, "--version"])
    if finished.returncode != 0 or not finished.stdout:
        raise SetupError(
            f"the {_LANGUAGES[variable]} compiler '{shlex.join(command)}' fails even on --version. "
            f"{_install_hint(variable)}"
        )
    version = finished.stdout.splitlines()[0]
    return Compiler(variable, command, words_from_environment("DNNBENCH_CFLAGS"), version)
