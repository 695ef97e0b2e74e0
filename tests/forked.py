"""Runs the command in a fork of a Python that has imported it, since most tests of the command
would spend longer on its imports than on its work. Its workers are started as always."""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_STREAMS = "stdout", "stderr"
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [__name__, "dnnbench.cli.driver", "dnnbench.cli.run", "dnnbench.ops.conv.driver"]
)


def _command(arguments, environment, cwd, streams):
    from dnnbench.__main__ import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    for number, name in enumerate(_STREAMS, 1):
        with open(streams / name, "a") as file:
            os.dup2(file.fileno(), number)
    sys.argv = ["dnnbench", *arguments]
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # A fork of multiprocessing ends without them.


def run(arguments, cwd, timeout):
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder)
        given = arguments, dict(os.environ), cwd or os.getcwd(), streams
        process = _SERVER.Process(target=_command, args=given)
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        out, err = ((streams / name).read_text() for name in _STREAMS)
        return subprocess.CompletedProcess(arguments, process.exitcode, out, err)
