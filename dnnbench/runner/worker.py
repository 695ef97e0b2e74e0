"""The worker process: with its guests, the only place where kernels and numpy are loaded."""

import faulthandler
import gc
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from dnnbench.backends import BackendSpec
from dnnbench.backends.native.checkouts import other_checkout
from dnnbench.backends.origin import Origin
from dnnbench.core.environment import DEFAULT_FPMATH, ISA_CAP
from dnnbench.core.errors import SetupError
from dnnbench.core.host import OPENMP_LIMITS, physical_cores
from dnnbench.runner.jobs import Job, Outcome, WorkerConfig
from dnnbench.runner.protocol import Channel, serve
from dnnbench.runner.status import WorkerStatus
from dnnbench.toolchain.machine import Machine, detect_machine
from dnnbench.toolchain.tree import KernelTree

if TYPE_CHECKING:
    from dnnbench.backends.base import Backend
    from dnnbench.models.differences.findings import Findings
    from dnnbench.native.probes import Probes


def _die_with_parent() -> None:
    """The parent holds the other end of stdin, so this fires even if it is killed outright."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _set_environment(config: WorkerConfig) -> None:
    """Guests inherit it. OpenMP and oneDNN read it once, when they are loaded or first used."""
    threads = config.target.threads
    os.environ |= {"OMP_NUM_THREADS": str(threads), "OMP_DYNAMIC": "false"}
    # LLVM's and Intel's OpenMP would otherwise undo each change of the floating-point state.
    os.environ["KMP_INHERIT_FP_CONTROL"] = "false"
    if not config.is_timed:
        # Several workers share the cores, and a spinning thread would take one from another.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    elif threads == physical_cores() and "OMP_PROC_BIND" not in os.environ:
        # With fewer threads than cores, runs side by side would all be pinned to the first ones.
        os.environ["OMP_PROC_BIND"] = "close"
        os.environ.setdefault("OMP_PLACES", "cores")
    # These set defaults, which the problems and the request have taken up.
    for name in (*OPENMP_LIMITS, *ISA_CAP, *DEFAULT_FPMATH):
        os.environ.pop(name, None)
    if config.onednn_cap:
        os.environ[ISA_CAP[0]] = config.onednn_cap


def _or_broken(spec: BackendSpec, open_: "Callable[[], Backend]") -> "Backend":
    try:
        return open_()
    except SetupError as error:
        if spec.kind != "plugin":
            raise
        from dnnbench.backends.plugin.broken import BrokenBackend

        return BrokenBackend(str(error))


def _open(config: WorkerConfig) -> "tuple[list[Backend], Callable[[], Probes]]":
    """A peer or a plug-in may bring threads, so it shares this process only with references. Those
    use numpy, whose threads a Python plug-in needs for itself."""
    specs, target = config.backends, config.target
    checkouts = [other_checkout(s.argument) if s.kind == "native" else None for s in specs]
    is_foreign = any(spec.kind != "native" for spec in specs)
    is_apart = any(checkouts) or any(spec.is_python for spec in specs)
    if not is_apart and not (is_foreign and (config.is_timed or len(specs) > 1)):
        backends = [_or_broken(spec, partial(spec.open, target)) for spec in specs]
        from dnnbench.native.probes import Probes

        return backends, partial(Probes, target)
    from dnnbench.runner.guest.remote import Guest, remote_probes

    guests = [Guest(spec, config, home) for spec, home in zip(specs, checkouts, strict=True)]
    backends = [_or_broken(guest.spec, guest.await_opening) for guest in guests]
    return backends, partial(remote_probes, config)


class Worker:
    """What the parent may call. All but `machine` need `configure` first, which comes once."""

    def __init__(self, status: WorkerStatus) -> None:
        self._status = status

    def machine(self) -> Machine:
        return detect_machine()

    def configure(self, config: WorkerConfig) -> None:
        _set_environment(config)
        if config.target.isa.vector_isa:
            detect_machine()  # Each process must ask the OS for the matrix unit's registers.
        self._backends, open_probes = _open(config)
        from dnnbench.runner.problem_runner import ProblemRunner
        from dnnbench.runner.roofline import Roofline

        roofline = Roofline(config.target, open_probes)
        self._runner = ProblemRunner(config, self._backends, roofline, self._status)

    def peaks(self) -> dict[str, float]:
        return self._runner.roofline.measure_all()

    def describe(self) -> str:
        return self._backends[0].describe()

    def origins(self) -> list[Origin]:
        return [backend.origin() for backend in self._backends]

    def on_models(self, method: str, *arguments: Any) -> Any:
        return getattr(self._backends[0].models, method)(*arguments)

    def on_definition(self, function: str, *arguments: Any) -> Any:
        """It may come before `configure`, and the libraries that it loads then serve the run."""
        from dnnbench.definitions import describing

        faulthandler.enable()
        gc.enable()
        return getattr(describing, function)(*arguments)

    def begin_difference(self, findings: "Findings", config: WorkerConfig, *others: Any) -> None:
        """In place of `configure`."""
        from dnnbench.runner.differences.trial import DifferenceTrial

        _set_environment(config)
        gc.enable()
        self._difference = DifferenceTrial(findings, config, *others)

    def on_difference(self, method: str, *arguments: Any) -> Any:
        return getattr(self._difference, method)(*arguments)

    def run(self, job: Job) -> dict[int, Outcome]:
        self._status.start_clock()
        outcomes = self._runner.run(job)
        self._status.stop_clock()
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        return outcomes


def main() -> None:
    shared, requests, answers = map(int, sys.argv[2:])
    status = WorkerStatus(shared)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    KernelTree.while_building = status.clock_paused
    serve(Worker(status), Channel(requests, answers))
