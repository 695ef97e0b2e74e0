import os
from pathlib import Path

from dnnbench.backends.base import Backend, Run, refuse_f64
from dnnbench.backends.onednn.library import Library, load_library
from dnnbench.backends.onednn.setup import Setup
from dnnbench.backends.onednn.threads import open_stream
from dnnbench.backends.origin import Origin
from dnnbench.core.arrays import Tensors
from dnnbench.core.digests import digest_of
from dnnbench.core.environment import ISA_CAP
from dnnbench.core.errors import Unsupported
from dnnbench.core.host import Target
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec import class_of
from dnnbench.spec.problem import Problem

_WITHOUT_VNNI = ("sse41", "avx", "avx2", "avx512_core")


class OneDnnBackend(Backend):
    def __init__(self, library: Library, target: Target) -> None:
        self._library, self._target = library, target
        self._stream = open_stream(library, target.threads)

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        refuse_f64(problem)
        if not (primitive := class_of(problem.driver, "onednn", "Primitive")):
            raise Unsupported(f"oneDNN has no primitive for {problem.driver}; try openvino")
        run: Run = primitive(problem, Setup(self._library, self._stream, inputs, wanted)).run()
        run.facts.has_roof = self._is_under_our_roof(problem)
        return run

    def _is_under_our_roof(self, problem: Problem) -> bool:
        """An ISA that we lack, such as AMX for f16, adds only narrow types, unless its vectors are
        wider."""
        ours = self._target.isa
        theirs = self._library.isa or os.environ.get(ISA_CAP[0], "")
        width = 64 if theirs.startswith(("avx512", "avx10")) else 32 if "avx" in theirs else 16
        is_plain = problem.factor_type == "f32" and not any(
            spec.dtype == "f16" for spec in problem.tensors.values()
        )
        is_as_wide = bool(ours.onednn_cap) and width <= ours.vector_bytes
        return theirs.upper() == ours.onednn_cap or (is_plain and is_as_wide)

    def describe(self) -> str:
        library = self._library
        return f"yes: {library.version} with {library.runtime}, {library.path}"

    def origin(self) -> Origin:
        return Origin(self._library.version, digest=digest_of([Path(self._library.path)]))

    def explain_failure(self, problem: Problem, fill: str) -> str | None:
        if problem.factor_type == "int8" and fill != "exact" and self._library.isa in _WITHOUT_VNNI:
            return "without VNNI, oneDNN's int8 sums saturate in 16 bits; try --fill exact"
        cause: str | None = class_of(problem.driver, "onednn", "Primitive").explain_failure(problem)
        return cause


def open_backend(argument: str, target: Target) -> Backend:
    return OneDnnBackend(load_library(argument), target)
