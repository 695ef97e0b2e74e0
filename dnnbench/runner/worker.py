"""The worker process: with its guests, the only place where kernels and numpy are loaded."""

import gc
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from dnnbench.backends import RUNTIMES, BackendSpec, installed_runtimes, parse_backends
from dnnbench.backends.native.checkouts import other_checkout
from dnnbench.core.environment import DEFAULT_FPMATH, ISA_CAP
from dnnbench.core.errors import SetupError, Unsupported, UserError
from dnnbench.core.host import OPENMP_LIMITS, physical_cores
from dnnbench.runner.channel import Channel
from dnnbench.runner.messages import (
    AskModels,
    Configure,
    DescribeBackend,
    FindOrigins,
    Job,
    MeasurePeaks,
    Probe,
)
from dnnbench.runner.status import WorkerStatus
from dnnbench.toolchain.machine import detect_machine
from dnnbench.toolchain.tree import KernelTree

if TYPE_CHECKING:
    from dnnbench.backends.base import Backend, Models
    from dnnbench.native.probes import Probes
    from dnnbench.runner.model_trial import Opener
    from dnnbench.runner.problem_runner import ProblemRunner


def _die_with_parent() -> None:
    """The parent holds the other end of stdin, so this fires even if it is killed outright."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _set_environment(request: Configure) -> None:
    """Guests inherit it. OpenMP and oneDNN read it once, when they are loaded or first used."""
    threads = request.target.threads
    os.environ |= {"OMP_NUM_THREADS": str(threads), "OMP_DYNAMIC": "false"}
    # LLVM's and Intel's OpenMP would otherwise undo each change of the floating-point state.
    os.environ["KMP_INHERIT_FP_CONTROL"] = "false"
    if not request.is_timed:
        # Several workers share the cores, and a spinning thread would take one from another.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    elif threads == physical_cores() and "OMP_PROC_BIND" not in os.environ:
        # With fewer threads than cores, runs side by side would all be pinned to the first ones.
        os.environ["OMP_PROC_BIND"] = "close"
        os.environ.setdefault("OMP_PLACES", "cores")
    # These set defaults, which the problems and the request have taken up.
    for name in (*OPENMP_LIMITS, *ISA_CAP, *DEFAULT_FPMATH):
        os.environ.pop(name, None)
    if request.onednn_cap:
        os.environ[ISA_CAP[0]] = request.onednn_cap


def _or_broken(spec: BackendSpec, open_: "Callable[[], Backend]") -> "Backend":
    try:
        return open_()
    except SetupError as error:
        if spec.kind != "plugin":
            raise
        from dnnbench.backends.plugin.broken import BrokenBackend

        return BrokenBackend(str(error))


def _open(request: Configure) -> "tuple[list[Backend], Callable[[], Probes]]":
    """A peer or a plug-in may bring threads, so it shares this process only with references. Those
    use numpy, whose threads a Python plug-in needs for itself."""
    specs, target, is_timed = request.backends, request.target, request.is_timed
    checkouts = [other_checkout(s.argument) if s.kind == "native" else None for s in specs]
    is_foreign = any(spec.kind != "native" for spec in specs)
    is_apart = any(checkouts) or any(spec.is_python for spec in specs)
    if not is_apart and not (is_foreign and (is_timed or len(specs) > 1)):
        backends = [_or_broken(spec, partial(spec.open, target)) for spec in specs]
        from dnnbench.native.probes import Probes

        return backends, partial(Probes, target)
    from dnnbench.runner.guest.remote import Guest, RemoteBackend, RemoteProbes

    def opened(guest: Guest) -> RemoteBackend:
        return RemoteBackend(guest.await_opening())

    def open_probes() -> RemoteProbes:
        (ours,) = parse_backends("native")
        return RemoteProbes(Guest(ours, None, target, is_timed).await_opening())

    guests = [Guest(*pair, target, is_timed) for pair in zip(specs, checkouts, strict=True)]
    openers = (partial(opened, guest) for guest in guests)
    return list(map(_or_broken, specs, openers)), open_probes


@contextmanager
def _apart(spec: BackendSpec, request: Configure) -> "Iterator[Models]":
    from dnnbench.runner.guest.remote import Guest, RemoteBackend

    with closing(Guest(spec, None, request.target, request.is_timed)) as guest:
        models = RemoteBackend(guest.await_opening()).models
        assert models
        yield models


def _references(request: Configure) -> "list[tuple[str, Opener]]":
    """ONNX Runtime first, which can run a file's nodes just as they are."""
    specs = {spec.kind: spec for spec in (*reversed(request.backends), *installed_runtimes())}
    return [
        (kind, partial(_apart, specs[kind], request)) for kind in RUNTIMES[::-1] if kind in specs
    ]


def _configure(request: Configure, worker_status: WorkerStatus) -> "ProblemRunner":
    _set_environment(request)
    if request.target.isa.vector_isa:
        detect_machine()  # Each process must ask the OS for the matrix unit's registers.
    backends, open_probes = _open(request)
    from dnnbench.runner.problem_runner import ProblemRunner
    from dnnbench.runner.roofline import Roofline

    roofline = Roofline(request.target, open_probes)
    return ProblemRunner(backends, roofline, worker_status, partial(_references, request))


def main() -> None:
    shared, requests, answers = map(int, sys.argv[2:])
    channel, worker_status = Channel(requests, answers), WorkerStatus(shared)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    KernelTree.while_building = worker_status.clock_paused
    while True:
        try:
            request = channel.receive()
        except (EOFError, OSError):
            os._exit(0)
        answer: object = None
        try:
            if isinstance(request, Probe):
                answer = detect_machine()
            elif isinstance(request, Configure):
                runner = _configure(request, worker_status)
            elif isinstance(request, MeasurePeaks):
                answer = runner.roofline.measure_all()
            elif isinstance(request, DescribeBackend):
                answer = runner.backends[0].describe()
            elif isinstance(request, FindOrigins):
                answer = [backend.origin() for backend in runner.backends]
            elif isinstance(request, AskModels):
                answer = getattr(runner.backends[0].models, request.method)(*request.arguments)
            else:
                worker_status.start_clock()
                answer = runner.run(request)
        except (UserError, Unsupported) as error:
            answer = error
        worker_status.stop_clock()
        channel.send(answer)
        if isinstance(request, Job) and not gc.isenabled():
            gc.freeze()
            gc.enable()
