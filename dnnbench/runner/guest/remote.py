"""The worker's end: backends that stand for guests.

Two threading runtimes in one process starve each other: the first pins the thread that starts the
second, and idle threads spin. So each backend gets a process, and while one is timed the others are
stopped by a signal.
"""

import os
import signal
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import astuple, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

from dnnbench.backends import BackendSpec
from dnnbench.backends.base import Backend, Facts, Models, Run, Schedule
from dnnbench.backends.origin import Origin, origin_of_checkout
from dnnbench.core.arrays import Array, Tensors
from dnnbench.core.errors import Crashed, InputError, KernelError, SetupError, Spoiled, Unsupported
from dnnbench.core.host import Choices, Target
from dnnbench.native.probes import Probes
from dnnbench.runner.process import HOME, Child
from dnnbench.sets.batch import parse_problem
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.tree import KernelTree

_ERRORS: dict[str, Callable[[str], Exception]] = {
    **{
        kind.__name__: kind for kind in (Spoiled, Unsupported, KernelError, InputError, MemoryError)
    },
    "UserError": SetupError,
}
_HOST = "from dnnbench.runner.guest.host import main; main()"
_FIRST_RELEASE = "import runpy; runpy.run_path({!r}, run_name='__main__')"


class Guest:
    """It opens its backend in the background, so that several start side by side."""

    _awake: ClassVar[list["Guest"]] = []

    def __init__(
        self, spec: BackendSpec, checkout: Path | None, target: Target, is_timed: bool
    ) -> None:
        code = _HOST
        if checkout and not (checkout / "dnnbench/runner/guest/host.py").is_file():
            code = _FIRST_RELEASE.format(str(Path(__file__).with_name("first_release.py")))
        self._child, self._name = Child(code, checkout or HOME), spec.typed
        self._takes_turns, self.checkout, self.runs_models = is_timed, checkout, spec.runs_models
        argument = "" if checkout else spec.argument
        # An older checkout may not know the matrix unit, and then runs the vector kernels.
        isas = filter(None, (target.isa.name, checkout and target.isa.vector_isa))
        plugin = (spec.flags, spec.folder, spec.seconds_to_load) if spec.kind == "plugin" else ()
        self._openings = [
            ("open", (spec.kind, argument, isa, target.threads, astuple(target.caches), *plugin))
            for isa in isas
        ]
        self._child.send(self._openings.pop(0))

    def await_opening(self) -> "Guest":
        try:
            self._answer()
        except Crashed as death:
            cause = death.reason("while starting")
            raise SetupError(f"the process of {self._name} {cause}") from None
        except RuntimeError as error:
            raise SetupError(f"the process of {self._name} {error} while starting") from None
        except SetupError:
            if not self._openings:
                raise
            self._child.send(self._openings.pop(0))
            return self.await_opening()
        self._awake.append(self)
        return self

    @property
    def pid(self) -> int:
        return self._child.pid

    def _take_the_cores(self) -> None:
        for other in (each for each in self._awake if each is not self):
            if other._child.signal(signal.SIGSTOP):
                os.waitid(os.P_PID, other._child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if self not in self._awake:
            self._child.signal(signal.SIGCONT)
        self._awake[:] = [self]

    def _answer(self) -> Any:
        with ExitStack() as building:
            while True:
                kind, *content = self._child.receive()
                if kind == "done":
                    return content[0]
                if kind == "error" and content[0] in _ERRORS:
                    raise _ERRORS[content[0]](content[1])
                if kind == "error":
                    raise RuntimeError(f"raised {content[1]}")
                if content[0]:
                    building.enter_context(KernelTree.while_building())
                else:
                    building.close()

    def ask(self, method: str, *arguments: Any) -> Any:
        if self._takes_turns:
            self._take_the_cores()
        self._child.send((method, arguments))
        return self._answer()

    def close(self) -> None:
        self._awake[:] = [each for each in self._awake if each is not self]
        self._child.end()


class _RemoteModels:
    """Each method of Models takes and gives plain data."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._guest.ask, "on_models", method)


class RemoteRun(Run):
    def __init__(self, guest: Guest, problem: Problem, facts: Facts) -> None:
        self._guest, self.problem, self.facts = guest, problem, facts

    def _ask(self, *call: Any) -> Any:
        return self._guest.ask("on_run", *call)

    def execute(self, schedule: Schedule = "usual") -> None:
        self._ask("execute", schedule)

    def read(self, name: str) -> Array:
        values: Array = self._ask("read", name)
        return values

    def checksums(self) -> dict[str, int]:
        return dict(self._ask("checksums"))

    def reset(self, activations: Tensors, poisons: bool) -> None:
        self._ask("reset", activations, poisons)

    def sample(self, calls: int, seconds: float, most: int, cold_cache: str) -> Array:
        samples: Array = self._ask("sample", calls, seconds, most, cold_cache)
        return samples

    def sample_patched(self, activations: Tensors, seconds: float, cold_cache: str) -> float:
        return float(self._ask("sample_patched", activations, seconds, cold_cache))

    def fault(self) -> str | None:
        fault: str | None = self._ask("fault")
        return fault


@dataclass(frozen=True)
class RemoteBackend(Backend):
    guest: Guest
    choices: Choices = ()

    @property
    def models(self) -> Models | None:  # type: ignore[override]
        return cast(Models, _RemoteModels(self.guest)) if self.guest.runs_models else None

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        """The run before this one is gone."""
        text = str(problem)
        resolved, facts = self.guest.ask(
            "prepare", problem.driver, text, inputs, astuple(wanted), self.choices
        )
        known = {field.name: facts[field.name] for field in fields(Facts) if field.name in facts}
        problem = problem if resolved == text else parse_problem(problem.driver, resolved)
        return RemoteRun(self.guest, problem, replace(Facts(**known), process=self.guest.pid))

    def describe(self) -> str:
        return str(self.guest.ask("on_backend", "describe"))

    def origin(self) -> Origin:
        """Another version's guest may not know the question."""
        if self.guest.checkout:
            return origin_of_checkout(self.guest.checkout)
        origin: Origin = self.guest.ask("on_backend", "origin")
        return origin

    def tuned(self, choices: Choices) -> Backend:
        return replace(self, choices=choices)

    def own_peak(self) -> float | None:
        peak: float | None = self.guest.ask("on_backend", "own_peak")
        return peak

    def explain_failure(self, problem: Problem, fill: str) -> str | None:
        cause: str | None = self.guest.ask("explain_failure", fill)
        return cause


class RemoteProbes(Probes):
    def __init__(self, guest: Guest) -> None:
        self._guest = guest

    def compute_peak(self, factor_type: str, repeats: int) -> float:
        return float(self._guest.ask("on_probes", "compute_peak", factor_type, repeats))

    def bandwidth(self, level: str, seconds: float) -> tuple[float, float]:
        read, copy = self._guest.ask("on_probes", "bandwidth", level, seconds)
        return read, copy
