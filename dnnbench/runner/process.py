"""The parent's handle on one worker process."""

import atexit
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, ClassVar

import dnnbench
from dnnbench.core.environment import words_from_environment
from dnnbench.core.errors import SetupError, UserError
from dnnbench.runner.board import BOARD_BYTES, Board
from dnnbench.runner.channel import Channel

# Unlike -m, this finds the parent's own package, and no stray module of the working directory.
# Imports make many objects and no garbage, so the collector waits until the first job is done.
_START = (
    "import gc, sys; gc.disable(); sys.path[0] = sys.argv[1]; import dnnbench; del sys.path[0]; "
    "from dnnbench.runner.worker import main; main()"
)


class WorkerDied(Exception):
    """The text says how."""


class WorkerProcess:
    """Started by exec, since a fork of a process that has run OpenMP hangs."""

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
        python = words_from_environment("DNNBENCH_WORKER") or (sys.executable,)
        requests, answers, board = os.pipe(), os.pipe(), os.memfd_create("dnnbench")
        os.ftruncate(board, BOARD_BYTES)
        self.board, self.channel = Board(board), Channel(answers[0], requests[1])
        self.board.clear_activity()
        theirs = (requests[0], answers[1], board)
        home = os.path.dirname(os.path.dirname(dnnbench.__file__))
        try:
            self._process = subprocess.Popen(
                [*python, "-c", _START, home, *map(str, theirs)],
                pass_fds=theirs,
                stdin=subprocess.PIPE,
                # Whatever a kernel or library prints must stay out of the results.
                stdout=2,
                # BLAS threads would go on spinning into the next measurement.
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        except OSError as error:
            raise SetupError(f"cannot start a worker with {python[0]}: {error.strerror}") from None
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    def send(self, message: object) -> None:
        with suppress(OSError):  # If the worker is dead, receive() says so.
            self.channel.send(message)

    def receive(self) -> Any:
        try:
            answer = self.channel.receive()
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
        self.channel.close()
