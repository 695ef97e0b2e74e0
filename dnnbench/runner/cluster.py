"""Runs problems on a Dask cluster. Each Dask worker keeps a LocalExecutor of its own machine.

A task is one problem with all its backends, so both sides of a comparison stay on one machine.
Dask runs a lost worker's tasks again elsewhere.
"""

import logging
import os
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from dnnbench import __version__
from dnnbench.core.errors import InputError, SetupError, UserError, needing_extra, warn
from dnnbench.runner.local import LocalExecutor
from dnnbench.runner.request import Finished, Item, Request, Sweep

_CONNECT_SECONDS = 15
_CHECKS_PER_TASK = 32
_TASKS_PER_WORKER = 4
# Dask's nanny sets these in every worker. A whole machine would be timed on one core, and a library
# that allocates its results would have their pages mapped anew in every call.
_FROM_THE_NANNY = {
    "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": "65536",
}  # fmt: skip

# On a Dask worker: the one executor that is open, and what it was opened for.
_executor_lock = threading.Lock()
_executors: dict[tuple[Request, Sweep], LocalExecutor] = {}


def _machine_lock(request: Request) -> AbstractContextManager[object]:
    """Workers on one machine take turns while anything is timed, builds included."""
    path = Path(tempfile.gettempdir(), f"dnnbench-timing-{os.getuid()}.lock")
    return FileLock(path) if request.is_timed else nullcontext()


def _close_executors() -> None:
    while _executors:
        _executors.popitem()[1].close()


def _release(request: Request) -> None:
    with _executor_lock:
        if any(opened_for == request for opened_for, _ in _executors):
            _close_executors()


def _run_task(
    version: str, request: Request, sweep: Sweep, items: list[Item]
) -> list[Finished] | list[str | None]:
    """Without items, it gives the marks of the backends' code."""
    if version != __version__:
        raise SetupError(f"a worker has dnnbench {__version__}, not {version}; install the same")
    for name in [name for name, value in _FROM_THE_NANNY.items() if os.environ.get(name) == value]:
        del os.environ[name]
    with _executor_lock, _machine_lock(request):
        try:
            if (request, sweep) not in _executors:
                _close_executors()
                _executors[request, sweep] = LocalExecutor(request)
                _executors[request, sweep].begin(sweep)
            executor = _executors[request, sweep]
            return list(executor.run(items)) if items else executor.code_ids
        except BaseException:
            _close_executors()
            raise


class Cluster:
    def __init__(self, request: Request, address: str) -> None:
        with needing_extra("cluster", "use --scheduler"):
            from distributed import Client
        self._request, self._address, self.is_timed = request, address, request.is_timed
        self._pending: list[Any] = []
        self._ready: deque[Finished] = deque()
        # Dask logs a traceback for each lost connection, which we report in one line.
        logging.disable(logging.CRITICAL)
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SetupError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def isa_names(self, names: Iterable[str]) -> list[str]:
        if "all" in names:
            raise InputError("with --scheduler, name the ISAs: 'all' differs between machines")
        return list(names)

    def _workers(self) -> int:
        try:
            return len(self._client.nthreads())
        except (Exception, CancelledError):
            return 0  # The scheduler is gone, which the next result will say.

    def _submit(self, items: list[Item]) -> Any:
        # Bound like this, the arguments stay one object that Dask does not look into.
        task = partial(_run_task, __version__, self._request, self._sweep, items)
        with self._reported():
            return self._client.submit(task, pure=False)

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise SetupError(f"on a cluster worker: {error}") from None
        except (Exception, CancelledError) as error:
            raise SetupError(
                f"the cluster at {self._address} failed: {error!r}. See that its scheduler runs "
                "and its workers have dnnbench; --resume goes on from the results so far."
            ) from None

    def _collect(self, future: Any) -> list[Any]:
        with self._reported():
            return list(future.result())

    def begin(self, sweep: Sweep) -> None:
        """An empty task opens the backends on one worker, before anything runs."""
        self._sweep = sweep
        if not self._workers():
            warn(f"waiting for a worker to join {self._address}")
        self.code_ids: list[str | None] = self._collect(self._submit([]))

    def run(self, items: Iterable[Item]) -> Iterator[Finished]:
        """Results come as they finish, so that a slow machine holds no other's back."""
        from distributed import as_completed

        remaining, size = iter(items), 1 if self.is_timed else _CHECKS_PER_TASK
        running = as_completed(loop=self._client.loop)

        def top_up() -> None:
            window = _TASKS_PER_WORKER * max(2, self._workers())
            while len(self._pending) < window and (chunk := list(islice(remaining, size))):
                self._pending.append(self._submit(chunk))
                running.add(self._pending[-1])

        top_up()
        for future in running:
            self._pending.remove(future)
            self._ready = deque(self._collect(future))
            while self._ready:
                yield self._ready.popleft()
            top_up()

    def finished_out_of_turn(self) -> list[Finished]:
        done = (future.result() for future in self._pending if future.status == "finished")
        return [*self._ready, *(each for chunk in done for each in chunk)]

    def close(self) -> None:
        with suppress(Exception, CancelledError):
            self._client.cancel(self._pending)
            if not self._pending:
                self._client.run(_release, self._request, on_error="ignore")
            self._client.close()
