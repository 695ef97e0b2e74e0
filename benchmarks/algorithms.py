"""`--alg auto` against `--alg direct`. Both run in turns in one process, which is this module's."""

import json
import os
import statistics
import subprocess
import sys

from benchmarks.ablation import NETWORKS, ratio_in_turns
from benchmarks.common import heading, records, row
from dnnbench.backends.native.backend import open_backend
from dnnbench.core.host import default_threads
from dnnbench.sets.batch import parse_problem
from dnnbench.sets.entry import ANY_IMPL
from dnnbench.toolchain.machine import detect_machine

LOSING, ATTEMPTS = 0.95, 3
PINNED = {"OMP_PROC_BIND": "close", "OPENBLAS_NUM_THREADS": "1"}


def _ratios(lines):
    """Of those that take Winograd. One that loses is timed again, and the median counts."""
    backend = open_backend("", detect_machine().targets((), [default_threads()])[0])
    for line in lines:
        problem = parse_problem("conv", line)
        inputs = problem.fill("real", 0)
        chosen = backend.prepare(problem.but(algorithm="auto"), inputs, ANY_IMPL)
        if chosen.facts.impl.startswith("winograd"):
            direct = backend.prepare(problem.but(algorithm="direct"), inputs, ANY_IMPL)
            times = [ratio_in_turns(chosen, direct)]
            if times[0] < 1:
                times += [ratio_in_turns(chosen, direct) for _ in range(ATTEMPTS - 1)]
            yield statistics.median(times), line


def auto_against_direct(options):
    sets = NETWORKS.replace("deconv", "vgg16")
    sources = {
        "The built-in networks": f"run {sets}",
        "The same, backward": f"run {sets} --dir=BWD_D,BWD_WB",
        "The same, in int8": f"run {sets} --dt=u8:s8:u8",
        "400 random ones": f"random conv --sizes=model --count=400 --seed={options.seed}",
    }
    yield heading("Convolutions", "Problems", "Take Winograd", "Mean", "Lowest", f"Under {LOSING}")
    for name, arguments in sources.items():
        lines = list(dict.fromkeys(each["problem"] for each in records(arguments, "--mode=L")))
        done = subprocess.run(
            [sys.executable, "-m", __name__], input=json.dumps(lines), text=True, check=True,
            stdout=subprocess.PIPE, env=os.environ | PINNED,
        )  # fmt: skip
        found = sorted(json.loads(done.stdout))
        for ratio, line in (each for each in found if each[0] < LOSING):
            print(f"{ratio:.2f} {line}", file=sys.stderr)
        ratios = [ratio for ratio, _ in found] or [1.0]
        losing = sum(each < LOSING for each in ratios)
        yield row(
            name, len(lines), len(found), statistics.geometric_mean(ratios), ratios[0], losing
        )


if __name__ == "__main__":
    json.dump(list(_ratios(json.load(sys.stdin))), sys.stdout)
