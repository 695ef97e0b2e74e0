"""The parent's handle on a worker process, and a worker's on a guest."""

import atexit
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dnnbench
from dnnbench.core.environment import words_from_environment
from dnnbench.core.errors import Crashed, SetupError
from dnnbench.core.host import shared_memory
from dnnbench.runner.protocol import ERRORS, Channel
from dnnbench.runner.status import STATUS_BYTES, WorkerStatus
from dnnbench.toolchain.crash_log import VARIABLE as CRASH_LOG
from dnnbench.toolchain.crash_log import CrashLog

if TYPE_CHECKING:
    from dnnbench.runner.jobs import WorkerConfig
    from dnnbench.toolchain.machine import Machine

HOME = Path(dnnbench.__file__).parent.parent
# Unlike -m, this finds the package that is meant, and no stray module of the working directory.
# Imports make many objects and no garbage, so the collector waits until they are done.
_START = "import gc, sys; gc.disable(); sys.path[0] = sys.argv[1]; import dnnbench; del sys.path[0]"


class Child:
    """A Python that runs the `main` of a module of the dnnbench in `home`. Its arguments are that
    folder, the `shared` descriptors and its two pipes.

    It is started by exec, since a fork of a process that has run OpenMP hangs.
    """

    def __init__(self, module: str, home: Path, shared: Sequence[int] = (), **options: Any) -> None:
        python = words_from_environment("DNNBENCH_WORKER") or (sys.executable,)
        requests, answers = os.pipe(), os.pipe()
        self.channel, theirs = Channel(answers[0], requests[1]), (*shared, requests[0], answers[1])
        self._crash_log = CrashLog()
        log = self._crash_log.file.fileno()
        code = f"{_START}; from {module} import main; main()"
        try:
            self._process = subprocess.Popen(
                [*python, "-c", code, home, *map(str, theirs)],
                pass_fds=(*theirs, log),
                # Whatever a kernel or library prints must stay out of the results.
                stdout=2,
                # BLAS threads would go on spinning into the next measurement.
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", CRASH_LOG: str(log)},
                **options,
            )
        except OSError as error:
            raise SetupError(f"cannot start a worker with {python[0]}: {error.strerror}") from None
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self.pid = self._process.pid

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.channel.close()
        self._crash_log.file.close()

    def send(self, method: str, *arguments: Any) -> None:
        self.channel.send(method, arguments)

    def receive(self, building: Callable[[], AbstractContextManager[None]] = nullcontext) -> Any:
        """What the method returned. `building` encloses each run of a compiler before that."""
        with ExitStack() as builds:
            while True:
                match self.channel.receive():
                    case ("building", True):
                        builds.enter_context(building())
                    case ("building", False):
                        builds.close()
                    case ("done", value):
                        return value
                    case ("error", kind, text):
                        raise ERRORS[kind](text) if kind in ERRORS else Crashed(f"raised {text}")
                    case _:
                        raise self._death()

    def _death(self) -> Crashed:
        code = self._process.wait()
        if code >= 0:
            return Crashed(f"exited with status {code}", *self._crash_log.read())
        if code == -signal.SIGALRM:
            return Crashed("ran out of time (--timeout)")
        how = f"was killed by {signal.Signals(-code).name} ({signal.strsignal(-code)})"
        return Crashed(how, *self._crash_log.read())


class WorkerProcess(Child):
    def __init__(self) -> None:
        memory = shared_memory("dnnbench", STATUS_BYTES)
        self.status = WorkerStatus(memory)
        options = {"stdin": subprocess.PIPE, "start_new_session": True}
        super().__init__("dnnbench.runner.worker", HOME, [memory], **options)

    def ask(self, method: str, *arguments: Any) -> Any:
        """For calls that only a broken set-up can die of. Any failure ends the worker."""
        try:
            self.send(method, *arguments)
            return self.receive()
        except BaseException as error:
            self.close()
            if isinstance(error, Crashed):
                raise SetupError(f"the worker process {error.reason('while starting')}") from None
            raise

    def close(self) -> None:
        """Also ends its guests, and any compiler that it started."""
        if self._process.stdin and not self._process.stdin.closed:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.stdin.close()
        super().close()


# At most one: started, but not yet configured.
_spares: list[WorkerProcess] = []


def take_worker() -> WorkerProcess:
    return _spares.pop() if _spares else WorkerProcess()


def keep_spare(worker: WorkerProcess) -> None:
    _spares.append(worker)


@atexit.register
def _close_spares() -> None:
    while _spares:
        _spares.pop().close()


def probe_machine() -> "Machine":
    """As a worker sees it, which may run under an emulator."""
    worker = take_worker()
    machine: Machine = worker.ask("machine")
    keep_spare(worker)
    return machine


def start_worker(config: "WorkerConfig") -> WorkerProcess:
    """With its backends open."""
    worker = take_worker()
    worker.ask("configure", config)
    return worker
