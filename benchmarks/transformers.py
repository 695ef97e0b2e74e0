"""Matrix multiplication and deconvolution against oneDNN."""

import statistics

from benchmarks.common import HAS_BF16, SLOW, against_onednn, heading, mean_speedup, row

ENCODERS = "run bert_base vit_b16 llm_prefill"
WEIGHTS = {
    "f32": "",
    "s8": "--dt=f32:s8:f32 --attr-fpmath=strict:true --attr-scales=wei:per_oc",
    "u4 in groups of 128": "--dt=f32:u4:f32 --attr-fpmath=strict:true "
    "--attr-scales=wei:per_ocic:f32:128x1 --attr-zero-points=wei:per_ocic:u4:128x1",
}
MILLISECONDS = 150


def _figures(ours):
    if not ours:
        return ["no row ran on both sides", "", "", ""]
    speedups = [each["speedup"] for each in ours]
    roof = statistics.median(each["roofline_fraction"] for each in ours)
    return [mean_speedup(ours), statistics.median(speedups), min(speedups), f"{roof:.0%}"]


def whole_sets(options):
    yield heading("`dnnbench` ...", "Mean", "Median", "Lowest", "Roof", f"Rows under {SLOW}")
    types = ("", *[" --dt bf16"] * HAS_BF16, " --dt u8:s8:u8", " --dt s8:s8:f32")
    for arguments in (*(ENCODERS + each for each in types), "run deconv"):
        ours = against_onednn(options, arguments, MILLISECONDS)
        slow = sum(each["speedup"] < SLOW for each in ours)
        yield row(f"`{arguments}`", *_figures(ours), f"{slow} of {len(ours)}")


def decoding(options):
    yield heading("Weights", "M", "Mean", "Median", "Lowest", "Roof", "Mean, cold")
    for name, arguments in WEIGHTS.items():
        warm, cold = (
            against_onednn(
                options, f"run llm_decode {arguments} --cold-cache={cache}", MILLISECONDS
            )
            for cache in ("none", "wei")
        )
        for tokens in (1, 4, 16):
            own = [
                [r for r in each if r["name"].startswith(f"m{tokens}_")] for each in (warm, cold)
            ]
            yield row(name, tokens, *_figures(own[0]), _figures(own[1])[0])
