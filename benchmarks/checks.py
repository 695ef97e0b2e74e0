"""Whether the kernels are right on this machine, before any of them is timed."""

import subprocess
from collections import Counter

from benchmarks.common import COMMAND, heading, records, row
from dnnbench.spec import DRIVERS
from dnnbench.toolchain.machine import detect_machine

RANDOM_PROBLEMS = 100
ON_A_DEVICE = "--dt=u8:s8:u8 --backend=opencl"


def has_opencl():
    """Of any kind. GPUs come first among the devices."""
    command = [*COMMAND, "conv", *ON_A_DEVICE.split(), "--mode=I", "ic4iw4oc4kw1"]
    return subprocess.run(command, capture_output=True).returncode == 0


def _checked(name, runs):
    found = [each for run in runs for each in records(run, "--mode=C", "--fill=exact,real,hard")]
    counts = Counter(each["status"] for each in found)
    failed = [each for each in found if each["status"] not in ("PASSED", "SKIPPED")]
    first = f"`{failed[0]['repro']}`" if failed else ""
    return row(name, counts["PASSED"], counts["SKIPPED"], len(failed), first)


def every_isa(options):
    yield heading("On", "Passed", "Skipped", "Failed", "The first failure")
    *others, best = detect_machine().isas()
    sets = "run smoke regressions"
    drawn = (f"random {driver} --count={RANDOM_PROBLEMS}" for driver in DRIVERS)
    yield _checked(f"`{best.name}`", [sets, *drawn])
    for isa in reversed(others):
        yield _checked(f"`{isa.name}`", [f"{sets} --isa={isa.name}"])
    if has_opencl():
        yield _checked("OpenCL", [f"run resnet50 {ON_A_DEVICE}"])
