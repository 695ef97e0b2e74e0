"""`make test-opencl`: every variant and form, on PoCL, Intel's CPU runtime and oclgrind."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.helpers import COMMAND, INTEL_OPENCL
from tests.isa import tools
from tests.opencl import gpu_builds
from tests.opencl.cases import BACKWARD, CHAINS, EDGES, FORWARD, IN_WARPS, SLICED

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
# The simulator reports what it finds here, and exits with 0 all the same.
OCLGRIND = "oclgrind --data-races --uniform-writes"


def run(cases, form, name, environment):
    """Returns what is wrong. `name` is the form as `impl` must give it."""
    with tempfile.NamedTemporaryFile("w") as batch:
        batch.write("".join(f"--reset {text}\n" for _, text in cases))
        batch.flush()
        options = [f"--backend=opencl:{form}", "--mode=C", "--fill=exact,real,hard", "--threads=1"]
        done = subprocess.run(
            [*COMMAND, "conv", f"--batch={batch.name}", *options, "--format=jsonl"],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
    records = [json.loads(line) for line in done.stdout.splitlines()]
    found = [(each["status"], *(each["impl"] or "").split(":")[:2]) for each in records]
    wanted = [("PASSED", variant, f"ocl_{name}") for variant, _ in cases]
    if form == "baseline":
        found, wanted = ([(status, last) for status, *_, last in each] for each in (found, wanted))
    is_quiet = "DNNBENCH_WORKER" not in environment or not done.stderr
    return [] if found == wanted and is_quiet else [f"{found}\n{done.stderr[:4000]}"]


def main():
    missing = [name for name in ("oclgrind", "clang") if not shutil.which(name)]
    missing += ["libomp-dev"] * ("clang" in missing)  # make test-isa takes it to come with clang.
    tools.install(missing + ["pocl-opencl-icd"] * (not POCL.exists()))
    variants = [*FORWARD, *BACKWARD]
    pocl = {"OCL_ICD_VENDORS": str(POCL)}
    simulated = {"DNNBENCH_WORKER": f"{OCLGRIND} {sys.executable}"}
    passes = [
        ("PoCL", "vector", "vector", [*variants, *EDGES, *CHAINS], pocl),
        ("PoCL", "lanes", "lanes", [*variants, *SLICED], pocl),
        ("PoCL", "baseline", "baseline", [FORWARD[-1], BACKWARD[0]], pocl),
        ("oclgrind", "lanes", "lanes", [*variants, *EDGES, *SLICED], simulated),
        ("oclgrind", "vector", "vector", variants, simulated),
    ]
    if tools.HOST == "x86_64":
        intel = {"OCL_ICD_VENDORS": str(INTEL_OPENCL)}
        passes += [
            ("Intel", "subgroup", "subgroup_khr", [*variants, *EDGES], intel),
            ("Intel", "lanes", "lanes_khr", [*FORWARD, *CHAINS, *SLICED], intel),
            ("Intel", "mma", "mma_emulated", IN_WARPS, intel),
            ("Intel", "vector", "vector", FORWARD, intel),
        ]
    else:
        print("Intel's runtime is for x86-64, so sub-groups and the dot product do not run here")
    complaints = gpu_builds.complaints()
    print(
        "\n".join(complaints) or "clang: no warnings and no spills for NVPTX and AMDGPU", flush=True
    )
    for runtime, form, name, cases, environment in passes:
        started, found = time.monotonic(), run(cases, form, name, environment)
        verdict = f"{'FAILED' if found else 'ok'}  ({time.monotonic() - started:.0f} s)"
        print(f"{runtime:<10}{name:<14}{len(cases)} problems  {verdict}", *found, flush=True)
        complaints += found
    sys.exit(bool(complaints))


if __name__ == "__main__":
    main()
