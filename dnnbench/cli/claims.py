"""Keeps a run from destroying files: its own inputs, and the results of another run."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from os.path import exists
from pathlib import Path

from dnnbench.core.errors import InputError, file_errors
from dnnbench.runner.result_files import read_groups
from dnnbench.runner.session import Batch


def check_not_overwritten(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = list(filter(exists, inputs))
    for path in filter(exists, outputs):
        if path.is_file() and any(map(path.samefile, existing)):
            raise InputError(f"{path} is both read and written; give -o another name")


def check_no_other_shard(paths: Iterable[Path], batch: Batch, batch_id: str | None) -> None:
    for path in (path for path in paths if batch_id and path.is_file()):
        first = None
        with suppress(InputError, StopIteration), closing(read_groups(path)) as groups:
            first = next(groups).results[0]
        if first and first.batch_id == batch_id and first.index % batch.shards != batch.shard:
            raise InputError(
                f"{path} holds another shard of this batch; give each shard its own -o and join "
                "them with 'dnnbench merge', or add to the file with --resume"
            )


@contextmanager
def _claimed(path: Path) -> Iterator[None]:
    is_new = not exists(path)
    with file_errors("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    with os.fdopen(descriptor, "ab"):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing {path}; give each its own -o") from None
        except OSError:
            pass  # Some network file systems have no locks.
        try:
            yield
        except BaseException:
            if is_new and os.fstat(descriptor).st_size == 0:
                path.resolve().unlink(missing_ok=True)
            raise


@contextmanager
def claimed(outputs: Iterable[Path], inputs: Iterable[Path]) -> Iterator[None]:
    """No other run may write these meanwhile. Their content is left as it is."""
    paths = list(outputs)
    check_not_overwritten(paths, inputs)
    with ExitStack() as stack:
        for path in paths:
            if path.is_file() or path.is_dir() or not exists(path):
                stack.enter_context(_claimed(path))
        yield
