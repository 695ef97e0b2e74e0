"""The parent's handle on a worker process, and a worker's on a guest."""

import atexit
import errno
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import dnnbench
from dnnbench.core.environment import words_from_environment
from dnnbench.core.errors import Crashed, SetupError, UserError
from dnnbench.runner.channel import Channel
from dnnbench.runner.status import STATUS_BYTES, WorkerStatus
from dnnbench.toolchain.crash_log import VARIABLE as CRASH_LOG
from dnnbench.toolchain.crash_log import CrashLog

HOME = Path(dnnbench.__file__).parent.parent
# Unlike -m, this finds the package that is meant, and no stray module of the working directory.
# Imports make many objects and no garbage, so the collector waits until they are done.
_START = "import gc, sys; gc.disable(); sys.path[0] = sys.argv[1]; import dnnbench; del sys.path[0]"


class Child:
    """A Python that runs `code` with the dnnbench in `home`. Its arguments are that folder, the
    `shared` descriptors and its two pipes.

    It is started by exec, since a fork of a process that has run OpenMP hangs.
    """

    def __init__(self, code: str, home: Path, shared: Sequence[int] = (), **options: Any) -> None:
        python = words_from_environment("DNNBENCH_WORKER") or (sys.executable,)
        requests, answers = os.pipe(), os.pipe()
        self.channel, theirs = Channel(answers[0], requests[1]), (*shared, requests[0], answers[1])
        try:
            self._crash_log = CrashLog()
        except OSError as error:
            hint = "; raise 'ulimit -f'" * (error.errno == errno.EFBIG)
            raise SetupError(f"cannot start a worker: {error.strerror}{hint}") from None
        log = self._crash_log.file.fileno()
        try:
            self._process = subprocess.Popen(
                [*python, "-c", f"{_START}; {code}", home, *map(str, theirs)],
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

    def signal(self, number: int) -> bool:
        """Returns whether it is still there."""
        self._process.send_signal(number)
        return self._process.returncode is None

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self.channel.close()
        self._crash_log.file.close()

    def send(self, message: object) -> None:
        with suppress(OSError):  # If it is dead, receive() says so.
            self.channel.send(message)

    def receive(self) -> Any:
        try:
            return self.channel.receive()
        except (EOFError, OSError):
            code = self._process.wait()
        if code >= 0:
            raise Crashed(f"exited with status {code}", *self._crash_log.read())
        if code == -signal.SIGALRM:
            raise Crashed("ran out of time (--timeout)")
        how = f"was killed by {signal.Signals(-code).name} ({signal.strsignal(-code)})"
        raise Crashed(how, *self._crash_log.read())


class WorkerProcess(Child):
    _early: ClassVar[list["WorkerProcess"]] = []

    @classmethod
    def start_early(cls) -> None:
        """For `take`. If it fails, so will the next start, which can report it."""
        with suppress(SetupError):
            cls._early.append(cls())
            atexit.register(cls._early[-1].close)

    @classmethod
    def take(cls) -> "WorkerProcess":
        return cls._early.pop() if cls._early else cls()

    def __init__(self) -> None:
        memory = os.memfd_create("dnnbench")
        os.ftruncate(memory, STATUS_BYTES)
        self.worker_status, self._is_closed = WorkerStatus(memory), False
        self.worker_status.clear_activity()
        code = "from dnnbench.runner.worker import main; main()"
        super().__init__(code, HOME, [memory], stdin=subprocess.PIPE, start_new_session=True)

    def receive(self) -> Any:
        answer = super().receive()
        if isinstance(answer, UserError):
            raise answer
        return answer

    def answer(self) -> Any:
        """Like receive(), for messages that only a broken set-up can die of."""
        try:
            return self.receive()
        except Crashed as death:
            raise SetupError(f"the worker process {death.reason('while starting')}") from None

    def close(self) -> None:
        """Also ends its guests, and any compiler that it started."""
        if not self._is_closed:
            self._is_closed = True
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.end()
        if self._process.stdin:
            self._process.stdin.close()
