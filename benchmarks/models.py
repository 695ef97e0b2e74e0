"""What we say of real models, against the same runtimes run by hand."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import COMMAND, heading, row

RUNTIMES, THREADS, TURNS, AGREEMENT = ("onnxruntime", "openvino"), (1, 2), 3, 1.5
ENCODER = "--shape=batch_size=1,sequence_length=128"
DECODER = "--shape=sequence_length={},past_sequence_length={},total_sequence_length=128"
# Piper's phonemes have a blank between each two.
PHONEMES = np.random.default_rng(0).integers(14, 60, 100) * (np.arange(100) % 2 == 0)
CASES = {
    "MiniLM": ("minilm", ENCODER),
    "MiniLM, quantized": ("minilm_int8", ENCODER),
    "Piper": (
        "piper",
        f"--input=input={','.join(map(str, PHONEMES))}",
        "--input=scales=0.667,1,0.8",
    ),
    "ResNet-18": ("resnet18",),
    "ResNet-18, QDQ": ("resnet18_qdq",),
    "ViT-B/16": ("vit",),
    "SmolLM2, 1 token": ("smollm2", DECODER.format(1, 127)),
    "SmolLM2, 128 tokens": ("smollm2", DECODER.format(128, 0)),
}


def case_arguments(options, case):
    name, *more = CASES[case]
    return [options.models / f"{name}.onnx", *more]


def records_of(*arguments):
    done = subprocess.run([*COMMAND, *arguments, "--format=jsonl"], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def dumped_inputs(arguments, folder):
    records_of("model", *arguments, "--backend=onnxruntime", "--mode=R", f"--dump={folder}")
    return Path(folder, "0/inputs.npz")


def _by_hand(runtime, model, inputs, threads):
    """Its median in milliseconds, and its peak in bytes. OpenVINO fails now and then on Piper."""
    command = [sys.executable, Path(__file__).with_name("by_hand.py"), runtime, model, inputs]
    for _ in range(TURNS):
        done = subprocess.run([*command, str(threads)], stdout=subprocess.PIPE)
        if not done.returncode:
            break
    done.check_returncode()
    return tuple(map(float, done.stdout.split()))


def whole_runs(options):
    columns = (f"{name} {column}" for name in RUNTIMES for column in ("ms", "by hand", "ratio"))
    yield heading("Model", "Threads", *columns, "Same order")
    for case in CASES:
        arguments = case_arguments(options, case)
        with tempfile.TemporaryDirectory() as folder:
            inputs = dumped_inputs(arguments, folder)
            for threads in THREADS:
                ours, theirs = ({name: [] for name in RUNTIMES} for _ in range(2))
                for _ in range(TURNS):
                    for each in records_of("model", *arguments, f"--threads={threads}", "--mode=P"):
                        ours[each["backend"]] += filter(None, [each["time_median_ms"]])
                    for name in RUNTIMES:
                        theirs[name].append(_by_hand(name, arguments[0], inputs, threads)[0])
                pairs = [
                    (statistics.median(ours[n]), statistics.median(theirs[n])) for n in RUNTIMES
                ]
                cells = (cell for a, b in pairs for cell in (f"{a:.1f}", f"{b:.1f}", a / b))
                is_alike = len({first < second for first, second in zip(*pairs, strict=True)}) == 1
                yield row(case, threads, *cells, "yes" if is_alike else "no")


def _shares(found, runtime):
    layers = [each for each in found if each["backend"] == runtime and each["in_model_share"]]
    ratios = ((each, (each["time_median_ms"] or 0) / each["in_model_ms"]) for each in layers)
    agreeing = [each for each, ratio in ratios if 1 / AGREEMENT <= ratio <= AGREEMENT]
    return (f"{sum(each['in_model_share'] for each in own):.0%}" for own in (layers, agreeing))


def layers_alone(options):
    columns = (f"{name}: {column}" for name in RUNTIMES for column in ("held", "agree"))
    yield heading("Model", "Threads", "Problems", "Failed", *columns)
    for case in CASES:
        for threads in THREADS:
            found = records_of("run", *case_arguments(options, case), f"--threads={threads}")
            failed = sum(each["status"] in ("FAILED", "CRASHED", "TIMEOUT") for each in found)
            shares = (share for runtime in RUNTIMES for share in _shares(found, runtime))
            yield row(case, threads, found[0]["batch_size"] - 1, failed, *shares)


def cost(*arguments):
    """Its seconds, and the peak memory of all its processes, with shared pages counted once."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started, peak, process = time.monotonic(), 0, psutil.Popen([*COMMAND, *arguments], **quiet)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = process, *process.children(recursive=True)
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.05)
    return time.monotonic() - started, peak


def costs(options):
    yield heading(
        "Model", "File MB", "`model` s", "`model` MB", "`run` s", "`run` MB", "Both by hand, MB"
    )
    for case in CASES:
        arguments = case_arguments(options, case)
        size = sum(each.stat().st_size for each in options.models.glob(f"{arguments[0].name}*"))
        records_of("run", *arguments, "--mode=I", "--backend=native")
        with tempfile.TemporaryDirectory() as folder:
            inputs = dumped_inputs(arguments, folder)
            needed = sum(_by_hand(name, arguments[0], inputs, 2)[1] for name in RUNTIMES)
        figures = (cost(command, *arguments) for command in ("model", "run"))
        cells = (
            cell for seconds, peak in figures for cell in (f"{seconds:.1f}", round(peak / 1e6))
        )
        yield row(case, round(size / 1e6), *cells, round(needed / 1e6))


def node_tests(options):
    from tests.peers.round_trip import node_test_counts

    yield heading("Weights", "Agree", "Left out", "No work", "Differ")
    for name, has_constants in (("Inputs, as published", False), ("Constants", True)):
        yield row(name, *node_test_counts(has_constants).values())
