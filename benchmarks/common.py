"""What the sections of the benchmark share. Each yields the lines of a table."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import contextmanager

from dnnbench.toolchain.machine import detect_machine

COMMAND = (sys.executable, "-m", "dnnbench")
# As on a shared CI machine: another job's checks, which keep one core busy.
NEIGHBOUR = [*COMMAND, "random", "conv", "--count=1000000", "--jobs=1", "--threads=1"]
# Without it, the peers have only reference kernels for bf16.
HAS_BF16 = detect_machine().isas()[-1].name.endswith(("bf16", "amx", "i8mm"))
LONG_MS, RETIMED, SLOW = 300, 8, 0.8


@contextmanager
def neighbour(command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def records(arguments, *more, **environment):
    command = [*COMMAND, *arguments.split(), *more, "--format=jsonl"]
    is_chosen = "--tuned" in " ".join(command) or arguments.startswith("model ")
    tuning = [] if is_chosen else ["--no-tuned"]
    done = subprocess.run(
        [*command, *tuning], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def compared(found):
    """Our records, of the rows where the other side ran something better than a reference."""
    pairs = zip(found[::2], found[1::2], strict=True)
    return [
        {**own, "by_shortest": other["time_min_ms"] / own["time_min_ms"]}
        for own, other in pairs
        if own["speedup"] and "ref" not in other["impl"]
    ]


def against_onednn(options, arguments, milliseconds, *more):
    sides = f"--backend=native,onednn:{options.onednn}"
    # One call of a reference implementation can take minutes, and its row would be left out.
    timing = "--mode=P", f"--max-ms-per-prb={milliseconds}", "--skip-impl=ref"
    return compared(records(arguments, sides, *timing, *more))


def retimed(options, ours, *more):
    """The lowest of many short timings is low by luck too, so the lowest ones are taken again."""
    lowest = sorted(ours, key=lambda record: record["speedup"])[:RETIMED]
    lines = (f"{each['driver']} {each['problem']} --isa={each['isa']}" for each in lowest)
    again = (against_onednn(options, line, LONG_MS, *more)[0] for line in lines)
    return [each for each in ours if each not in lowest] + list(again)


def mean_speedup(ours):
    return statistics.geometric_mean(record["speedup"] for record in ours)


def total_speedup(ours):
    times = [record["count"] * record["time_median_ms"] for record in ours]
    return sum(t * record["speedup"] for t, record in zip(times, ours, strict=True)) / sum(times)


def row(*cells):
    return f"| {' | '.join(f'{c:.2f}' if isinstance(c, float) else str(c) for c in cells)} |"


def heading(first, *others):
    return f"{row(first, *others)}\n|---|{'--:|' * len(others)}"
