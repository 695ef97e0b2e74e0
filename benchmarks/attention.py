"""Attention, rotary embedding, experts and rnn, each row against the best peer for it."""

import re
import statistics
import tempfile
import tracemalloc
from itertools import groupby

from benchmarks.common import HAS_BF16, heading, records, row
from dnnbench.sets.batch import parse_problem
from dnnbench.spec.groups import routed

MILLISECONDS = 150
# The experts, those that a token uses, K and N: a quarter of Mixtral's width, and OLMoE's.
MIXTURES = ((8, 2, 1024, 3584), (64, 8, 2048, 1024))


def _against_the_best(options, arguments, peers=None):
    """Our records, with the speed-up over the fastest peer and its name."""
    usual = "torch", "onnxruntime", "openvino", f"onednn:{options.onednn}"
    sides = ",".join(("native", *(usual if peers is None else peers), f"ggml:{options.llama}"))
    found = records(arguments, f"--backend={sides}", "--mode=P", f"--max-ms-per-prb={MILLISECONDS}")
    for _, group in groupby(found, lambda each: each["index"]):
        own, *others = group
        timed = (each for each in others if each["time_median_ms"] and "ref" not in each["impl"])
        if best := min(timed, key=lambda each: each["time_median_ms"], default=None):
            ratio = best["time_median_ms"] / own["time_median_ms"]
            yield own | {"ratio": ratio, "peer": best["backend"].partition(":")[0]}


def _table(found, name=lambda each: each["name"]):
    yield heading("Problem", "Our ms", "Best peer", "Ratio", "Rate", "Roof")
    ratios = []
    for each in found:
        ms, unit = each["time_median_ms"], each["unit"]
        rate = each["bytes" if unit == "GB/s" else "ops"] / ms / 1e6
        roof = each["roofline_fraction"] * each["time_min_ms"] / ms
        ratios.append(each["ratio"])
        cells = f"{ms:.3g}", each["peer"], each["ratio"], f"{rate:.0f} {unit}", f"{roof:.0%}"
        yield row(name(each), *cells)
    yield row("Mean", "", "", statistics.geometric_mean(ratios), "", "")


def prefill(options):
    found = _against_the_best(options, "run sdpa_prefill --dt=f32" + ",bf16" * HAS_BF16)
    return _table(found, lambda each: f"{each['name']}, {each['dt'].partition(':')[0]}")


def decoding(options):
    return _table(_against_the_best(options, "run sdpa_decode"))


def recurrent(options):
    for rows in (1, 64):
        yield from _table(
            _against_the_best(options, f"run rnn --mb={rows}"),
            lambda e: f"{e['name']}, mb{e['dims']['mb']}",
        )
        yield ""


def rope(options):
    arguments = "rope --pairs=half,adjacent --tag=abx,acbd --position=4096 1x32x8192x128"
    return _table(_against_the_best(options, arguments), lambda each: f"`{each['problem']}`")


def experts(options):
    lines = [
        f"--grouped={routed(tokens, count, used)} {tokens * used}x{k}:{count}x{k}x{n}"
        f"_n{count}_experts,_{tokens}_token{'s' * (tokens > 1)}"
        for count, used, k, n in MIXTURES
        for tokens in (1, 16, 256)
    ]
    with tempfile.NamedTemporaryFile("w") as batch:
        print(*lines, sep="\n", file=batch, flush=True)
        command = f"matmul --batch={batch.name} --cold-cache=wei"
        # OpenVINO has no grouped operator that ONNX can spell, and holds every expert three times.
        floats = _against_the_best(
            options, command, ("torch", "onnxruntime", f"onednn:{options.onednn}")
        )
        found = [*floats, *_against_the_best(options, f"{command} --dt=f32:q4_k:f32", ())]
    return _table(
        found, lambda each: f"{each['dt'].split(':')[1]}, {each['name'].replace('_', ' ')}"
    )


def memory(options):
    yield heading(
        "Tokens", "q, k, v and dst", "Our scratch, for each thread", "The reference's peak"
    )
    for tokens in (1000, 10_000):
        text = f"--ktag=abdc 1x1x{tokens}x64:1x1x64x{tokens}:1x1x{tokens}x64"
        (record,) = records(f"sdpa {text} --mode=I")
        problem = parse_problem("sdpa", text)
        inputs = problem.fill("real", 0)
        tracemalloc.start()
        problem.reference(inputs)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        scratch = int(re.search(r"(\d+) KiB of scratch", record["plan"])[1]) << 10
        yield row(f"{tokens:,}", *(f"{n / 1e6:.2f} MB" for n in (problem.bytes, scratch, peak)))
