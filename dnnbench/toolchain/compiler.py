"""The system's C compiler: source in, shared library out."""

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
_INSTALL_HINT = "Install gcc (Debian: apt-get install gcc), or name a working compiler in CC."
_OPENMP_HINT = "The compiler needs OpenMP: gcc has it, and clang needs libomp-dev."
_ERROR_LINES = 20


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    extra_flags: tuple[str, ...]
    version: str

    def preprocessed(self, source: Path, flags: Sequence[str]) -> bytes:
        """With all that it includes. An error is left for the build to report."""
        arguments = [*BASE_FLAGS, *flags, *self.extra_flags, "-E", str(source)]
        return _run([*self.command, *arguments]).stdout.encode()

    def build(self, source: Path, flags: Sequence[str], output: Path) -> None:
        arguments = [*BASE_FLAGS, *flags, *self.extra_flags, "-shared", str(source)]
        finished = _run([*self.command, *arguments, "-o", str(output), "-lm", "-lrt"])
        if finished.returncode == 0 and output.exists():
            return
        said = finished.stderr.splitlines()[:_ERROR_LINES] or ["(it printed nothing)"]
        if "-fopenmp" in flags and "omp" in finished.stderr.replace("comp", ""):
            hint = _OPENMP_HINT
        else:
            hint = "Mend the source if you changed it, or name another compiler in CC (gcc 12 "
            hint += "and clang 14 are known to work). An older one may still build a lower --isa."
        command = shlex.join(self.command)
        raise SetupError(
            "\n".join([f"the C compiler '{command}' failed on {source}:", *said, hint])
        )


def _run(command: Sequence[str]) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise SetupError(
            f"cannot run the C compiler '{command[0]}': {error.strerror}. {_INSTALL_HINT}"
        ) from None


@cache
def find_compiler() -> Compiler:
    command = words_from_environment("CC") or ("cc",)
    finished = _run([*command, "--version"])
    if finished.returncode != 0 or not finished.stdout:
        raise SetupError(
            f"the C compiler '{shlex.join(command)}' fails even on --version. {_INSTALL_HINT}"
        )
    version = finished.stdout.splitlines()[0]
    return Compiler(command, words_from_environment("DNNBENCH_CFLAGS"), version)
