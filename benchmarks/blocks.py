"""Block weights against ggml and ONNX Runtime, and GGUF files against llama-bench."""

import json
import os
import statistics
import subprocess

from benchmarks.common import compared, heading, mean_speedup, records, row
from dnnbench.core.dtypes import BLOCK_TYPES

FILE_TYPES = ("Q4_K_M", "Q4_0", "Q8_0")
FEW_TOKENS, TURNS, PROMPT, WRITTEN = (2, 3, 5, 8, 12, 24, 32), 3, 512, 128
N_BITS = "--dt=f32:s4:f32 --attr-scales=wei:per_ocic:f32:32x1 --src-quant=q8"
COLD = "--cold-cache=wei"


def _beside(peer, arguments, milliseconds=150):
    timing = "--mode=P", f"--max-ms-per-prb={milliseconds}"
    return compared(records(arguments, f"--backend=native,{peer}", *timing))


def _mean_and_lowest(ours):
    return mean_speedup(ours), min(each["speedup"] for each in ours)


def _with_tokens(ours, counts):
    return [each for each in ours if each["dims"]["m"] in counts]


def prefill(options):
    yield heading("Type", "Mean", "Lowest", "Our GOPS", "Of the int8 peak")
    found, every = [], []
    for name in BLOCK_TYPES:
        found.append(_beside(f"ggml:{options.llama}", f"run llm_prefill --dt=f32:{name}:f32", 300))
    # Products of a few bits may have a higher roof, so all are held against that of whole bytes.
    peak = max(r["peak_gflops"] for ours in found for r in ours if "q8_0" in r["dt"])
    for name, ours in (*zip(BLOCK_TYPES, found, strict=True), ("All", every)):
        rate = statistics.geometric_mean(r["ops"] / r["time_median_ms"] / 1e6 for r in ours)
        yield row(name, *_mean_and_lowest(ours), round(rate), f"{rate / peak:.0%}")
        every += ours * (ours is not every)


def decoding(options):
    yield heading("Type", "1 token: mean", "Lowest", "GB/s", "2 to 32 tokens: mean", "Lowest")
    peer, every = f"ggml:{options.llama}", []
    few = f"matmul {{{','.join(map(str, FEW_TOKENS))}}}x2048:2048x2048"
    for name in (*BLOCK_TYPES, "All"):
        ours = every
        if name in BLOCK_TYPES:
            given = f"--dt=f32:{name}:f32 {COLD}"
            ours = _beside(peer, f"run llm_decode {given}") + _beside(peer, f"{few} {given}")
            every += ours
        one, more = _with_tokens(ours, [1]), _with_tokens(ours, range(2, 33))
        rate = statistics.geometric_mean(r["bytes"] / r["time_median_ms"] / 1e6 for r in one)
        yield row(name, *_mean_and_lowest(one), round(rate), *_mean_and_lowest(more))


def against_n_bits(options):
    yield heading("Tokens", "Mean", "Lowest")
    yield row(256, *_mean_and_lowest(_beside("onnxruntime", f"run llm_prefill {N_BITS}", 300)))
    ours = _beside("onnxruntime", f"run llm_decode {N_BITS} {COLD}")
    for tokens in (1, 4, 16):
        yield row(f"{tokens}, cold", *_mean_and_lowest(_with_tokens(ours, [tokens])))


def _llama_bench(options, path, *sizes):
    threads = f"{len(os.sched_getaffinity(0))}"
    command = options.llama / "build/bin/llama-bench", "-m", path, "-t", threads, "-o", "json"
    done = subprocess.run([*command, *map(str, sizes), "-r", "3"], capture_output=True, check=True)
    return json.loads(done.stdout)[0]["avg_ts"]


def whole_models(options):
    """llama-bench writes its tokens one after another, so on average half of them are cached."""
    yield heading("File", "Tokens", "`dnnbench model`", "llama-bench", "Ratio")
    cases = {
        PROMPT: (f"--tokens={PROMPT}", ("-p", PROMPT, "-n", 0)),
        1: (f"--tokens=1 --context={WRITTEN // 2}", ("-p", 0, "-n", WRITTEN)),
    }
    for kind in FILE_TYPES:
        path = options.models / f"smollm2_{kind}.gguf"
        own = f"--backend=ggml:{options.llama} --threads={len(os.sched_getaffinity(0))}"
        for tokens, (arguments, sizes) in cases.items():
            turns = [
                (
                    records(f"model {path} {arguments} {own}")[0]["tokens_per_second"],
                    _llama_bench(options, path, *sizes),
                )
                for _ in range(TURNS)
            ]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            yield row(kind, tokens, round(ours), round(theirs), ours / theirs)
