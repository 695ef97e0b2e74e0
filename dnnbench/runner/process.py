"""The parent's handle on one worker process."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import dnnbench
from dnnbench.core.errors import SetupError, UserError
from dnnbench.runner.board import BOARD_BYTES, Board
from dnnbench.toolchain.compiler import words_from_environment

# Unlike -m, this finds the parent's own package, and no stray module of the working directory.
_START = (
    "import sys; sys.path[0] = sys.argv[1]; from dnnbench.runner.worker import main; "
    "sys.path.append(sys.path.pop(0)); main()"
)


class WorkerDied(Exception):
    """The text says how."""


class WorkerProcess:
    """Started by exec, since a fork of a process that has run OpenMP hangs."""

    def __init__(self) -> None:
        python = words_from_environment("DNNBENCH_WORKER") or (sys.executable,)
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as file:
            file.truncate(BOARD_BYTES)
            self.board = Board(file.fileno())
            self.board.clear_activity()
            descriptors = (theirs.fileno(), file.fileno())
            home = Path(dnnbench.__file__).parent.parent
            try:
                self._process = subprocess.Popen(
                    [*python, "-c", _START, str(home), *map(str, descriptors)],
                    pass_fds=descriptors,
                    stdin=subprocess.PIPE,
                    # Whatever a kernel or library prints must stay out of the results.
                    stdout=2,
                    # BLAS threads would go on spinning into the next measurement.
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                    start_new_session=True,
                )
            except OSError as error:
                ours.close()
                raise SetupError(
                    f"cannot start a worker with {python[0]}: {error.strerror}"
                ) from None
        self.connection = Connection(ours.detach())

    def send(self, message: object) -> None:
        with suppress(OSError):  # If the worker is dead, receive() says so.
            self.connection.send(message)

    def receive(self) -> Any:
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            raise WorkerDied(self._cause_of_death()) from None
        if isinstance(answer, UserError):
            raise answer
        return answer

    def answer(self) -> Any:
        """Like receive(), for messages that only a broken set-up can die of."""
        try:
            return self.receive()
        except WorkerDied as death:
            raise SetupError(f"the worker process {death} while starting") from None

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        if code >= 0:
            return f"exited with status {code}"
        return f"was killed by {signal.Signals(-code).name} ({signal.strsignal(-code)})"

    def close(self) -> None:
        """Also ends any compiler that it started."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()
        self.connection.close()
