"""The time and memory that the tool itself takes."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.common import COMMAND, heading, row
from dnnbench.spec import DRIVERS


def seconds(arguments, repeats=5, **environment):
    times = []
    for _ in range(repeats):
        started = time.monotonic()
        subprocess.run(
            [*COMMAND, *arguments.split()],
            env=os.environ | environment,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        times.append(time.monotonic() - started)
    return statistics.median(times)


def peak_megabytes(*arguments):
    """Of the parent and its worker together."""
    script = (
        "import sys; from resource import *; from dnnbench.__main__ import main\n"
        "try: main()\n"
        "finally: print(sum(getrusage(who).ru_maxrss for who in (RUSAGE_SELF, RUSAGE_CHILDREN)))"
    )
    *lines, kibibytes = subprocess.check_output(
        [sys.executable, "-c", script, *arguments]
    ).splitlines()
    return round(int(kibibytes) * 1024 / 1e6), lines[-1]


def own_costs(options):
    small, check = "conv mb1ic16ih14oc16kh3ph1", "run resnet50 --mode C --fill exact"
    yield heading("Cost", "Measured")
    with tempfile.TemporaryDirectory() as cache:
        yield row(f"`{small}`, empty cache", f"{seconds(small, 1, DNNBENCH_CACHE_DIR=cache):.1f} s")
        warm = seconds(small, 7, DNNBENCH_CACHE_DIR=cache)
        yield row("The same, warm, with 0.5 s of timing", f"{warm:.2f} s")
        warm = seconds(f"{small} --mode C", 15, DNNBENCH_CACHE_DIR=cache)
        yield row("The same, warm, with `--mode C`", f"{warm:.2f} s")
    yield row(f"`{check}`, warm", f"{seconds(check):.1f} s")
    for problem in ("mb8ic64ih56oc256kh1", "mb80ic64ih56oc256kh1"):
        peak, record = peak_megabytes("conv", problem, "--max-ms-per-prb=10", "--format=jsonl")
        tensors = f"{json.loads(record)['bytes'] / 1e6:.0f} MB of tensors"
        yield row(f"Peak memory of `conv {problem}`", f"{peak} MB, for {tensors}")
    minibatches = ",".join(map(str, range(1, 1001)))
    peak, _ = peak_megabytes("--conv", "--mode=L", f"--mb={minibatches}", *["ic1iw1oc1kw1"] * 50)
    yield row("Peak memory to list 50,000 problems", f"{peak} MB")


def _batches(options, drivers):
    if not options.inputs:
        return
    yield heading("Batch", "Problems", "Checked", "Failed", "Time")
    for driver in drivers:
        name, started = f"test_{driver}_ci", time.monotonic()
        command = [*COMMAND, f"--{driver}", f"--batch={options.inputs / driver / name}"]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        counts = {key: int(n) for key, n in (word.split(":") for word in lines[-2].split())}
        valid = counts["tests"] - sum("Invalid case" in line for line in lines)
        share, taken = counts["passed"] / valid, time.monotonic() - started
        yield row(
            f"`{name}`", f"{counts['tests']:,}", f"{share:.1%}", counts["failed"], f"{taken:.0f} s"
        )


def batches(options):
    return _batches(options, ("conv", "deconv", "matmul", "ip", "bnorm", "prelu"))


def layer_batches(options):
    return _batches(options, DRIVERS[DRIVERS.index("sdpa") : DRIVERS.index("rope")])
