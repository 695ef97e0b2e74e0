"""Against ONNX Runtime, PyTorch and OpenVINO: on built-in sets, and on exported models."""

import re
import statistics
import subprocess
import tempfile
import time

from benchmarks.common import COMMAND, compared, heading, mean_speedup, records, row, total_speedup
from benchmarks.transformers import WEIGHTS

PEERS = ("onnxruntime", "torch", "openvino")
INT8 = "--dt u8:s8:u8 --reduce-range"
CASES = {
    "`resnet50`": "resnet50",
    "`resnet50`, int8": f"resnet50 {INT8}",
    "`bert_base`": "bert_base",
    "`bert_base`, int8": f"bert_base {INT8}",
    **{f"`llm_decode`, {name}": f"llm_decode {options}" for name, options in WEIGHTS.items()},
}
PROFILES = 3


def _ratios(arguments, peer):
    timing = "--mode=P", "--max-ms-per-prb=150"
    if not (ours := compared(records(f"run {arguments} --backend=native,{peer}", *timing))):
        return "none ran"
    lowest = min(each["speedup"] for each in ours)
    return f"{mean_speedup(ours):.2f}, {total_speedup(ours):.2f}, {lowest:.2f}"


def on_sets(options):
    yield heading("Mean, total, lowest", *(f"`{peer}`" for peer in PEERS))
    for name, arguments in CASES.items():
        yield row(name, *(_ratios(arguments, peer) for peer in PEERS))


def _covered_ms(model, folder):
    """What the imported nodes take inside a run of the whole model."""
    command = [*COMMAND, "import", model, "-o", f"{folder}/set.yaml"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    share, whole = re.search(r"take ([0-9.]+)% of ([0-9.]+) ms", said).groups()
    return float(share) / 100 * float(whole)


def _total_ms(found, backend):
    return sum(r["count"] * (r["time_min_ms"] or 0) for r in found if r["backend"] == backend)


def on_models(options):
    yield heading(
        "Model",
        "Covered",
        "Passed",
        "In the model, ms",
        "`onnxruntime` ms",
        "`native` ms",
        "Seconds",
    )
    for model in sorted(options.models.glob("*.onnx")):
        records(f"run {model} --mode=I")
        with tempfile.TemporaryDirectory() as folder:
            inside = statistics.median(_covered_ms(model, folder) for _ in range(PROFILES))
            started = time.monotonic()
            sides = f"--backend=native,onednn:{options.onednn},onnxruntime"
            found = records(f"run {model} {sides} -o {folder}/report.html")
            seconds = time.monotonic() - started
        ours = [each["status"] for each in found if each["backend"] == "native"]
        totals = (f"{_total_ms(found, backend):.1f}" for backend in ("onnxruntime", "native"))
        passed = f"{ours.count('PASSED')} of {len(ours)}"
        covered = f"{found[0]['coverage']:.1%}"
        yield row(model.stem, covered, passed, f"{inside:.1f}", *totals, round(seconds))
