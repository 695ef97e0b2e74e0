"""What `dnnbench diff` says of real models, against scripts and faults of known place."""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from benchmarks.common import heading, row
from benchmarks.models import case_arguments, cost, dumped_inputs, records_of
from tests.peers.spoiling import FAULTS, Spoiler

os.environ["ORT_DISABLE_TELEMETRY"], sys.modules["openvino_telemetry"] = "1", None

TRIALS = 20
SPOILED = {
    "MiniLM": "MiniLM",
    "ResNet-18": "ResNet-18",
    "ResNet-18, QDQ": "ResNet-18",
    "ViT-B/16": "ViT-B/16",
}
PAIRS = (
    ("MiniLM", "MiniLM, quantized"), ("ResNet-18", "ResNet-18, QDQ"), ("MiniLM", None),
    ("ViT-B/16", None), ("SmolLM2, 128 tokens", None),
)  # fmt: skip


def _trial(options, case, seed, inputs):
    """Whether the spoiled layer comes first, and by what factor."""
    chance, spoiler = random.Random(seed), Spoiler(case_arguments(options, case)[0])
    layer, path = chance.choice(spoiler.layers), inputs.with_name("spoiled.onnx")
    onnx.save(spoiler.spoil(layer, FAULTS[seed % len(FAULTS)], dict(np.load(inputs))), path)
    reference = case_arguments(options, SPOILED[case])[0]
    found = records_of(
        "diff", reference, path, f"--inputs={inputs}", "--tries=0", "--max-ms-per-prb=10"
    )
    first, second, *_ = sorted(found, key=lambda each: -(each["own_error"] or 0))
    return first["node"] == layer.name, first["own_error"], second["own_error"]


def spoiled_layers(options):
    yield heading("Spoiled model", "Named first", "Its lowest own error", "Highest of any other")
    for case in SPOILED:
        with tempfile.TemporaryDirectory() as folder:
            inputs = dumped_inputs(case_arguments(options, case), folder)
            trials = (_trial(options, case, options.seed + n, inputs) for n in range(TRIALS))
            named, own, others = zip(*trials, strict=True)
        yield row(case, f"{sum(named)} of {TRIALS}", f"{min(own):.2g}", f"{max(others):.2g}")


def _error_by_hand(reference, other, feeds):
    import onnxruntime
    import openvino

    wanted = onnxruntime.InferenceSession(reference).run(None, feeds)
    if other:
        got = onnxruntime.InferenceSession(other).run(None, feeds)
    else:
        got = openvino.compile_model(reference, "CPU")(feeds).to_tuple()
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(got, wanted, strict=True))


def costs(options):
    yield heading(
        "Reference", "Other", "Error", "By hand", "Seconds", "Files MB", "Peak MB", "Ratio"
    )
    for case, other_case in PAIRS:
        arguments = case_arguments(options, case)
        files = [arguments[0], case_arguments(options, other_case or case)[0]]
        with tempfile.TemporaryDirectory() as folder:
            inputs, results = dumped_inputs(arguments, folder), Path(folder, "diff.jsonl")
            sides = files if other_case else [files[0], "--backend=openvino,onnxruntime"]
            seconds, peak = cost("diff", *sides, f"--inputs={inputs}", "-o", results)
            found = map(json.loads, results.read_text().splitlines())
            error = max(each["error"] for each in found if each["output"])
            by_hand = _error_by_hand(files[0], other_case and files[1], dict(np.load(inputs)))
        size = sum(e.stat().st_size for file in files for e in file.parent.glob(f"{file.name}*"))
        yield row(
            case, other_case or "On OpenVINO", f"{error:.3g}", f"{by_hand:.3g}", round(seconds),
            round(size / 1e6), round(peak / 1e6), f"{peak / size:.1f}",
        )  # fmt: skip
