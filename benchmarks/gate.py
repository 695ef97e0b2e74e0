"""Counts the gate's false alarms and catches, on really timed runs."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.common import COMMAND, NEIGHBOUR, heading, neighbour, row
from dnnbench.core.paths import KERNELS

RUNS = 20
SLOWED_LAYER = "s1b1_3x3"
# A planner whose table of tasks for that layer has 15% of them twice.
SLOWED_PLANNER = """

_plan_gemm = plan_gemm


def plan_gemm(given, order="any"):
    plan = _plan_gemm(given, order)
    if (given.geometry.inputs, given.geometry.shape.taps) == (64, 9):
        count = round(1.15 * len(plan.tasks))
        vars(plan)["tasks"] = plan.tasks[np.arange(count) * len(plan.tasks) // count]
    return plan
"""


def slowed_checkout(folder):
    for name in ("dnnbench", "kernels_c"):
        shutil.copytree(KERNELS.parent / name, Path(folder, name))
    planner = Path(folder, "dnnbench/ops/conv/native/brgemm.py")
    planner.write_text(planner.read_text() + SLOWED_PLANNER)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return f"native:{folder}"


def measure(new, runs, planted):
    seconds, slowdowns, alarms, caught, verdicts = [], [], 0, 0, Counter()
    for _ in range(runs):
        started = time.monotonic()
        command = ["compare", "--base=native", f"--new={new}", "resnet50", "--format=jsonl"]
        done = subprocess.run([*COMMAND, *command], capture_output=True, text=True)
        seconds.append(time.monotonic() - started)
        records = [json.loads(line) for line in done.stdout.splitlines()]
        named = {each["name"] or each["problem"] for each in records if each["regressed"]}
        assert done.returncode == bool(named), done.stderr
        caught, alarms = caught + bool(named & set(planted)), alarms + bool(named - set(planted))
        slowdowns += [1 / each["speedup"] - 1 for each in records if each["name"] in planted]
        verdicts.update(each["verdict"] for each in records)
        print(f"{seconds[-1]:.0f} s: {done.stderr.splitlines()[0]}", file=sys.stderr)
    return (
        f"{runs} | {alarms} | "
        f"{caught}, at {statistics.median(slowdowns):.1%} | "
        f"{verdicts['inconclusive'] / verdicts.total():.0%} | "
        f"{statistics.median(seconds):.0f} s, at most {max(seconds):.0f} s"
    )


def _rows(company):
    yield heading("`resnet50` against", "Runs", "False alarms", "Caught", "Inconclusive", "Time")
    with tempfile.TemporaryDirectory() as folder, neighbour(company):
        slowed = measure(slowed_checkout(folder), RUNS, [SLOWED_LAYER])
        yield row("a planner that slows one layer by 15%", slowed)


def quiet(options):
    return _rows(["true"])


def busy(options):
    return _rows(NEIGHBOUR)
