"""`make test-docs` runs the manual's commands in a fresh clone, and prints what they print.

Lines that install, and make's own targets, are left to `.ci/run`.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers import ROOT

CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
PAGES = ["README.md", *(f"docs/{each.name}" for each in sorted((ROOT / "docs").glob("*.md")))]
# The reference's examples name files that only the reader has.
PAGES.remove("docs/reference.md")
_STOP_BACKGROUND_JOBS = "trap 'jobs -p | xargs -r kill; wait' EXIT"


def scripts(page):
    """Each block as a shell script, with the exit code that it must give."""
    for language, code in CODE_BLOCK.findall(page.read_text()):
        lines = re.findall(r"^\$ (.*)", code, re.MULTILINE) if language == "console" else []
        lines += code.splitlines() if language == "sh" else []
        if kept := [line for line in lines if not line.startswith(("pip ", "make "))]:
            yield "\n".join(kept), int(" FAILED " in code)


def main():
    failures = []
    with tempfile.TemporaryDirectory() as clone:
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
        environment = os.environ | {"PATH": path, "PYTHONPATH": clone, "COLUMNS": "80"}
        for name in sys.argv[1:] or PAGES:
            for script, expected in scripts(Path(clone, name)):
                print(f"\n--- {name}\n{script}\n---", flush=True)
                command = ["bash", "-ec", f"{_STOP_BACKGROUND_JOBS}\n{script}"]
                done = subprocess.run(command, cwd=clone, env=environment, stdin=subprocess.DEVNULL)
                if done.returncode != expected:
                    failures.append(f"{name}: exit code {done.returncode} from\n{script}")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
