"""All built-in convolution sets against oneDNN."""

import statistics
import subprocess
import tempfile

import matplotlib
from matplotlib.figure import Figure

from benchmarks.common import (
    COMMAND,
    SLOW,
    against_onednn,
    heading,
    mean_speedup,
    records,
    retimed,
    row,
    total_speedup,
)

SETS = (
    "resnet50 mobilenet_v2 vgg16 inception_v3 resnext50 efficientnet_b0 yolov3 unet3d conv_tasnet"
)
CASES = {
    "f32 forward": "", "`--alg auto`": "--alg auto", "`--dir BWD_D`": "--dir BWD_D",
    "`--dir BWD_WB`": "--dir BWD_WB",
    "`--dir BWD_WB --stag axb --dtag axb`": "--dir BWD_WB --stag axb --dtag axb",
    "`--dt u8:s8:u8`": "--dt u8:s8:u8",
    "`--dt u8:s8:u8 --alg auto`": "--dt u8:s8:u8 --alg auto",
    "`--stag abx --dtag abx`": "--stag abx --dtag abx",
}  # fmt: skip
BRIEF_MS = 40


def _plot(curves, path):
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dnnbench"}):
        figure = Figure(figsize=(8, 4), layout="constrained")
        axes, ticks = figure.subplots(), (0.5, 0.8, 1, 1.5, 2, 4, 8)
        for name, speedups in curves.items():
            axes.plot(sorted(speedups), label=name.strip("`"))
        axes.axhline(1, color="k", lw=0.8)
        axes.set(yscale="log", ylim=(0.4, 8), xlabel="layers, each curve from its lowest")
        axes.set_yticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.set_ylabel("oneDNN's time over ours")
        axes.grid(alpha=0.3)
        axes.legend()
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date")))


def all_sets(options):
    yield heading("Case", "Mean", "Median", "By shortest", "Total", "Lowest", f"Rows under {SLOW}")
    curves = {}
    for name, arguments in CASES.items():
        ours = against_onednn(options, f"run {SETS} {arguments}", BRIEF_MS)
        curves[name] = speedups = [each["speedup"] for each in retimed(options, ours)]
        middle = statistics.median(each["speedup"] for each in ours)
        shortest = statistics.median(each["by_shortest"] for each in ours)
        slow = f"{sum(speedup < SLOW for speedup in speedups)} of {len(ours)}"
        yield row(
            name, mean_speedup(ours), middle, shortest, total_speedup(ours), min(speedups), slow
        )
    _plot(curves, options.page.with_suffix(".svg"))


def _scaling():
    """One process has one thread count, so the two take turns as whole runs."""
    best = {}
    for _ in range(3):
        for each in records("run resnet50 --mode=P --threads=1,2 --max-ms-per-prb=50"):
            key = each["name"], each["threads"]
            best[key] = min(best.get(key, each["time_min_ms"]), each["time_min_ms"])
    return [best[name, 1] / best[name, 2] for name, threads in best if threads == 1]


def tuned_and_scaled(options):
    yield heading("`resnet50`", "Mean", "Lowest")
    with tempfile.TemporaryDirectory() as folder:
        file = f"--tuned={folder}/plans.json"
        subprocess.run([*COMMAND, "tune", "resnet50", "--budget=2m", file], check=True)
        ours = against_onednn(options, "run resnet50", 200, file)
        tuned = sum(each["impl"].endswith("+tuned") for each in ours)
        lowest = min(each["speedup"] for each in retimed(options, ours, file))
        name = f"Against oneDNN after `tune --budget 2m`, which stored {tuned} plans"
        yield row(name, mean_speedup(ours), lowest)
    ratios = _scaling()
    yield row("Two threads against one", statistics.geometric_mean(ratios), min(ratios))
