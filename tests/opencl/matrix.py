"""`make test-opencl`: every variant and form, on PoCL, Intel's CPU runtime and oclgrind."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dnnbench.backends.opencl.constants import conv_constants
from dnnbench.backends.opencl.forms import Abilities, Limits, choose_form
from dnnbench.backends.opencl.plan import choose_layouts, make_plan
from dnnbench.backends.opencl.sources import program_text
from tests.helpers import COMMAND, INTEL_OPENCL, problem
from tests.isa import tools
from tests.opencl.cases import BACKWARD, CHAINS, EDGES, FORWARD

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


def compile_for_nvidia():
    """No NVIDIA GPU is needed to see that its form builds cleanly, and into dp4a."""
    form = choose_form("", Abilities(is_cpu=False, dot="dp4a", has_sub_group_reads=False))
    limits, complaints = Limits(1024, (1024, 1024), 48 << 10, 1 << 32, 1 << 34, 132), []
    for variant, text in (*BACKWARD, *EDGES):
        flow = choose_layouts(problem(text), form)
        plan = make_plan(flow, form, limits)
        done = subprocess.run(
            [
                "clang", "-x", "cl", "-cl-std=CL1.2", "--target=nvptx64-nvidia-nvcl", "-O2", "-S",
                "-march=sm_70", "-Wall", "-Wextra", "-Werror", "-pedantic-errors",
                "-Wno-unused-parameter",
                "-Wno-unused-function", "-Wno-constant-logical-operand", "-include", "opencl-c.h",
                "-o", "-", "-",
            ],
            input=program_text(plan.source, conv_constants(flow, form, plan, {}, 1.0, 0)),
            capture_output=True,
            text=True,
        )  # fmt: skip
        if done.returncode or ("dp4a" in done.stdout) == variant.startswith("depthwise"):
            complaints.append(f"{text}\n{done.stderr[:4000]}")
    return complaints


def main():
    missing = [name for name in ("oclgrind", "clang") if not shutil.which(name)]
    missing += ["libomp-dev"] * ("clang" in missing)  # make test-isa takes it to come with clang.
    tools.install(missing + ["pocl-opencl-icd"] * (not POCL.exists()))
    variants = [*FORWARD, *BACKWARD]
    pocl = {"OCL_ICD_VENDORS": str(POCL)}
    simulated = {"DNNBENCH_WORKER": f"{OCLGRIND} {sys.executable}"}
    passes = [
        ("PoCL", "vector", "vector", [*variants, *EDGES, *CHAINS], pocl),
        ("PoCL", "lanes", "lanes", variants, pocl),
        ("PoCL", "baseline", "baseline", [FORWARD[-1], BACKWARD[0]], pocl),
        ("oclgrind", "lanes", "lanes", [*variants, *EDGES], simulated),
        ("oclgrind", "vector", "vector", variants, simulated),
    ]
    if tools.HOST == "x86_64":
        intel = {"OCL_ICD_VENDORS": str(INTEL_OPENCL)}
        passes += [
            ("Intel", "subgroup", "subgroup_khr", [*variants, *EDGES], intel),
            ("Intel", "lanes", "lanes_khr", [*FORWARD, *CHAINS], intel),
            ("Intel", "vector", "vector", FORWARD, intel),
        ]
    else:
        print("Intel's runtime is for x86-64, so sub-groups and the dot product do not run here")
    complaints = compile_for_nvidia()
    print("\n".join(complaints) or "clang: no warnings, and dp4a for NVIDIA", flush=True)
    for runtime, form, name, cases, environment in passes:
        started, found = time.monotonic(), run(cases, form, name, environment)
        verdict = f"{'FAILED' if found else 'ok'}  ({time.monotonic() - started:.0f} s)"
        print(f"{runtime:<10}{name:<14}{len(cases)} problems  {verdict}", *found, flush=True)
        complaints += found
    sys.exit(bool(complaints))


if __name__ == "__main__":
    main()
