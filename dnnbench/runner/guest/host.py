"""What a guest does for its worker. It holds one backend, and that one's latest run."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dnnbench.backends import BackendSpec
from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.host import Caches, Choices
from dnnbench.runner.protocol import Channel, serve
from dnnbench.sets.batch import parse_problem
from dnnbench.sets.entry import ImplFilter
from dnnbench.toolchain.machine import detect_machine
from dnnbench.toolchain.tree import KernelTree

if TYPE_CHECKING:
    from dnnbench.backends.base import Run
    from dnnbench.core.arrays import Tensors
    from dnnbench.native.probes import Probes
    from dnnbench.spec.problem import Problem


class Host:
    _run: "Run | None" = None

    def open(
        self, kind: str, argument: str, isa: str, threads: int, caches: list[int], *plugin: Any
    ) -> None:
        """`plugin` are the further fields of its spec."""
        (target,) = detect_machine().targets([isa], [threads])
        self._target = replace(target, caches=Caches(*caches))
        self._backend = BackendSpec(kind, kind, argument, True, *plugin).open(self._target)
        gc.freeze()
        gc.enable()

    def prepare(
        self,
        driver: str,
        text: "str | Problem",
        inputs: "Tensors",
        wanted: tuple[bool, tuple[str, ...]],
        choices: Choices,
    ) -> "tuple[str | Problem, dict[str, Any]]":
        """Returns the problem as the backend resolved it, and the run's facts."""
        import numpy as np

        np.seterr(all="ignore")
        self._run = None
        try:
            problem = parse_problem(driver, text) if isinstance(text, str) else text
            problem.validate()
        except InputError as error:
            raise Unsupported(f"that version of dnnbench does not take it: {error}") from None
        self._run = self._backend.tuned(choices).prepare(problem, inputs, ImplFilter(*wanted))
        resolved = self._run.problem
        return str(resolved) if isinstance(text, str) else resolved, vars(self._run.facts)

    def on_run(self, method: str, *arguments: Any) -> Any:
        """Any method of Run."""
        return getattr(self._run, method)(*arguments)

    def on_backend(self, method: str) -> Any:
        """describe, origin or own_peak."""
        return getattr(self._backend, method)()

    def on_models(self, method: str, *arguments: Any) -> Any:
        if method in ("load", "profile"):
            self._run = None
        return getattr(self._backend.models, method)(*arguments)

    def explain_failure(self, fill: str) -> str | None:
        return self._backend.explain_failure(self._run.problem, fill) if self._run else None

    @cached_property
    def _probes(self) -> "Probes":
        from dnnbench.native.probes import Probes

        return Probes(self._target)

    def on_probes(self, method: str, *arguments: Any) -> Any:
        return getattr(self._probes, method)(*arguments)


def main() -> None:
    channel = Channel(*map(int, sys.argv[-2:]))

    @contextmanager
    def building() -> Iterator[None]:
        channel.send("building", True)
        try:
            yield
        finally:
            channel.send("building", False)

    KernelTree.while_building = building
    serve(Host(), channel)
