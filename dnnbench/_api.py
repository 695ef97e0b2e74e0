"""dnnbench.run. The command has its own process, and leaves the caller's signals alone."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from dnnbench.core.errors import ONLY_ON_LINUX, InputError

Word = str | int | float | os.PathLike[str]
_START = "import sys; sys.path[0] = sys.argv.pop(1); from dnnbench.cli.call import main; main()"


def run(
    command: str, *arguments: Word, **options: Word | Sequence[Word] | None
) -> list[dict[str, Any]]:
    """Runs a command, and returns the records that `--format jsonl` would print.

        run("matmul", "128x768:768x768", backend="native,onednn", dt="bf16")

    An option's hyphens are written as underscores. A list is a comma list, or repeats the option;
    True sets a flag, and None leaves the option out. A problem that fails is a record like any
    other. What the command line would end with exit code 2 raises InputError.
    """
    if sys.platform != "linux":
        raise InputError(ONLY_ON_LINUX)
    # Every command imports this module, and few need these.
    import json
    import subprocess

    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    call = json.dumps([command, arguments, options], default=_plain)
    process = subprocess.Popen(
        [sys.executable, "-c", _START, home], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        stderr=subprocess.PIPE, encoding="utf-8", errors="replace",
    )  # fmt: skip
    try:
        printed, said = process.communicate(call)
    except BaseException:
        process.terminate()  # It then completes its output files.
        process.communicate()
        raise
    said, has_ended, ending = said.rpartition("\0")
    if not has_ended:
        raise RuntimeError(f"dnnbench {command} ended with status {process.returncode}: {ending}")
    outcome = json.loads(ending.partition("\n")[0])
    sys.stderr.write(said if outcome["has_records"] else printed + said)
    if outcome["error"]:
        raise InputError(outcome["error"])
    return list(map(json.loads, printed.splitlines())) if outcome["has_records"] else []


def _plain(value: object) -> object:
    return list(value) if isinstance(value, Sequence) else str(value)
