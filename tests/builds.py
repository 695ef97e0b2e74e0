"""Makes the tests' builds quicker, through the launcher `precompiling`."""

import atexit
import os
import shlex
import shutil
import tempfile
from pathlib import Path

PRECOMPILING = str(Path(__file__).with_name("precompiling"))


def precompile_headers():
    """For this process and its children. A compiler does not notice that a precompiled header is
    stale, so they last for one run."""
    if "PRECOMPILED_HEADERS" not in os.environ:
        os.environ["PRECOMPILED_HEADERS"] = tempfile.mkdtemp(prefix="dnnbench-headers-")
        atexit.register(shutil.rmtree, os.environ["PRECOMPILED_HEADERS"])
        os.environ["CC"] = f"{shlex.quote(PRECOMPILING)} {os.environ.get('CC') or 'cc'}"
