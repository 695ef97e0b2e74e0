"""The entry point."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress

from dnnbench.core.errors import ONLY_ON_LINUX, SetupError

_NEED_NO_WORKER = {
    "list", "cache", "merge", "report", "history", "import", "completion",
    "-h", "--help", "--version",
}  # fmt: skip


def _open_closed_streams() -> None:
    """Otherwise a worker's pipe would get the number of one."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def main() -> None:
    if sys.platform != "linux":
        print(f"error: {ONLY_ON_LINUX}", file=sys.stderr)
        sys.exit(2)
    _open_closed_streams()
    # Collecting seldom saves tens of milliseconds over the imports, and more at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        if len(sys.argv) > 1 and _NEED_NO_WORKER.isdisjoint(sys.argv[1:]):
            # Both processes begin with a tenth of a second of imports, so they do it side by side.
            from dnnbench.runner.process import WorkerProcess, keep_spare

            with suppress(SetupError):  # The next start fails too, and can report it.
                keep_spare(WorkerProcess())
        from dnnbench import cli
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    cli.main()


if __name__ == "__main__":
    main()
