"""The worker's end: backends that stand for guests.

Two threading runtimes in one process starve each other: the first pins the thread that starts the
second, and idle threads spin. So each backend gets a process, and while one is timed the others are
stopped by a signal.
"""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, fields
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar, cast

from dnnbench.backends import BackendSpec
from dnnbench.backends.base import Backend, Facts, Models, Run
from dnnbench.backends.origin import Origin, origin_of_checkout
from dnnbench.core.arrays import Tensors
from dnnbench.core.errors import Crashed, SetupError
from dnnbench.core.host import Choices
from dnnbench.native.probes import Probes
from dnnbench.runner.jobs import WorkerConfig
from dnnbench.runner.process import HOME, Child
from dnnbench.sets.batch import parse_problem
from dnnbench.sets.entry import ImplFilter
from dnnbench.spec.problem import Problem
from dnnbench.toolchain.tree import KernelTree


class Guest(Child):
    """It opens its backend in the background, so that several start side by side."""

    _awake: ClassVar[list["Guest"]] = []

    def __init__(
        self, spec: BackendSpec, config: WorkerConfig, checkout: Path | None = None
    ) -> None:
        super().__init__("dnnbench.runner.guest.host", checkout or HOME)
        self.spec, self.checkout, self._takes_turns = spec, checkout, config.is_timed
        target, argument = config.target, "" if checkout else spec.argument
        machine = target.isa.name, target.threads, astuple(target.caches)
        plugin = (spec.flags, spec.folder, spec.seconds_to_load) if spec.kind == "plugin" else ()
        self.send("open", spec.kind, argument, *machine, *plugin)

    def await_opening(self) -> "RemoteBackend":
        try:
            self.receive(KernelTree.while_building)
        except Crashed as death:
            cause = death.reason("while starting")
            raise SetupError(f"the process of {self.spec.typed} {cause}") from None
        self._awake.append(self)
        return RemoteBackend(self)

    def _take_the_cores(self) -> None:
        for other in (each for each in self._awake if each is not self):
            other._process.send_signal(signal.SIGSTOP)
            if other._process.returncode is None:
                os.waitid(os.P_PID, other.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if self not in self._awake:
            self._process.send_signal(signal.SIGCONT)
        self._awake[:] = [self]

    def ask(self, method: str, *arguments: Any) -> Any:
        if self._takes_turns:
            self._take_the_cores()
        self.send(method, *arguments)
        return self.receive(KernelTree.while_building)

    def close(self) -> None:
        self._awake[:] = [each for each in self._awake if each is not self]
        super().close()


class _Proxy:
    """Stands for a guest's Run, Models or Probes, whose methods take and give plain data. The
    guest's method `on_run` calls those of its Run, and so on."""

    def __init__(self, guest: Guest, interface: type, **attributes: Any) -> None:
        self._guest, self._interface = guest, interface
        vars(self).update(attributes)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        parameters = signature(getattr(self._interface, method))

        def call(*arguments: Any, **keywords: Any) -> Any:
            _, *positional = parameters.bind(self, *arguments, **keywords).args
            return self._guest.ask(f"on_{self._interface.__name__.lower()}", method, *positional)

        return call


class RemoteBackend(Backend):
    def __init__(self, guest: Guest, choices: Choices = ()) -> None:
        self._guest, self._choices = guest, choices
        self.models = cast(Models, _Proxy(guest, Models)) if guest.spec.runs_models else None

    def prepare(self, problem: Problem, inputs: Tensors, wanted: ImplFilter) -> Run:
        """The run before this one is gone."""
        text = str(problem)
        sent = text if problem.has_descriptor else problem
        resolved, facts = self._guest.ask(
            "prepare", problem.driver, sent, dict(inputs), astuple(wanted), self._choices
        )
        # Another version may give more facts than we know, or fewer.
        facts.setdefault("process", self._guest.pid)
        known = {field.name: facts[field.name] for field in fields(Facts) if field.name in facts}
        if resolved != sent:
            problem = parse_problem(problem.driver, resolved) if sent is text else resolved
        return cast(Run, _Proxy(self._guest, Run, problem=problem, facts=Facts(**known)))

    def describe(self) -> str:
        return str(self._guest.ask("on_backend", "describe"))

    def origin(self) -> Origin:
        """Another version's guest may leave out the digest."""
        if self._guest.checkout:
            return origin_of_checkout(self._guest.checkout)
        return cast(Origin, self._guest.ask("on_backend", "origin"))

    def tuned(self, choices: Choices) -> Backend:
        return RemoteBackend(self._guest, choices)

    def own_peak(self) -> float | None:
        return cast(float | None, self._guest.ask("on_backend", "own_peak"))

    def explain_failure(self, problem: Problem, fill: str) -> str | None:
        return cast(str | None, self._guest.ask("explain_failure", fill))


def remote_probes(config: WorkerConfig) -> Probes:
    guest = Guest(BackendSpec("native", "native", ""), config)
    guest.await_opening()
    return cast(Probes, _Proxy(guest, Probes))


@contextmanager
def remote_models(spec: BackendSpec, config: WorkerConfig) -> Iterator[Models]:
    """A runtime in a guest that ends with the context."""
    with closing(Guest(spec, config)) as guest:
        yield cast(Models, guest.await_opening().models)
