"""The usual faults of attention, rotary embedding and grouped products fail the default check."""

import pytest

from tests.helpers import ROOT, jsonl

ATTENTION = (ROOT / "docs/examples/attention.py").read_text()
ROPE = """import numpy as np
def run(problem, src):
    half, x = problem.turned // 2, src.copy()
    a, b = x[..., :half], x[..., half : 2 * half]
    if problem.adjacent:
        a, b = x[..., 0 : 2 * half : 2], x[..., 1 : 2 * half : 2]
    positions = (problem.position + np.arange(x.shape[2])[:, None]).astype("f4")
    angles = positions * (problem.base ** (-np.arange(half) / half)).astype("f4")
    cos, sin, old = np.cos(angles), np.sin(angles), a.copy()
    a[...] = a * cos - b * sin
    b[...] = old * sin + b * cos
    return x
"""
GROUPED = """import numpy as np
def run(problem, src, wei, bias, wei_scale):
    sizes = [getattr(problem, f"rows{group}") for group in range(problem.groups)]
    experts = np.arange(len(sizes)).repeat(sizes)
    weights = wei[experts] * wei_scale[experts]
    return (src[:, None].astype(float) @ weights)[:, 0] + bias[experts]
"""

PROMPT, TOKEN = "1x4x70x32:1x2x32x200:1x2x200x48", "1x8x1x64:1x2x64x4100:1x2x4100x64"
MASKED, CAUSAL = f"--mask=buffer {PROMPT}", f"--mask=causal_bottom_right {PROMPT}"
HALVES = "result = (result * gain + weights @ v[:, :, keys]).astype('f2').astype('f4')"
# The problem, a piece of the right kernel, and what takes its place.
ATTENTION_FAULTS = {
    "results are summed in f16": (TOKEN, "result = result * gain + weights @ v[:, :, keys]", HALVES),
    "weights are summed in f16": (TOKEN, "highest = higher", "highest, total = higher, total.astype('f2')"),
    "results are not rescaled": (TOKEN, "result * gain", "result"),
    "the sum is not rescaled": (TOKEN, "total * gain", "total"),
    "no maximum is subtracted": (TOKEN, "higher = np.max", "highest = higher = 0 * total\n        np.max"),
    "an empty row or block gives NaN": (MASKED, "np.finfo(np.float32).min", "np.float32(-np.inf)"),
    "an empty row is divided by zero": (MASKED, "np.where(total == 0, 1, total)", "total"),
    "a finite mask value": (MASKED, "mask[..., keys]", "mask[..., keys].clip(-1e9)"),
    "a finite causal mask": (
        "--mask=causal_bottom_right 1x2x9x8:1x2x8x5:1x2x5x8", "scores, -np.inf", "scores, -1e9"
    ),
    "padded keys have score 0": (
        TOKEN, "return result", "total += -k.shape[3] % BLOCK * np.exp(-highest)\n    return result"
    ),
    "the diagonal is hidden": (CAUSAL, "keys < queries + problem.end_key", "keys + 1 < queries + problem.end_key"),
    "one key past the diagonal": (CAUSAL, "keys < queries", "keys <= queries"),
    "top left for bottom right": (CAUSAL, "problem.end_key", "1"),
    "a window one too long": (f"--window=50 {CAUSAL}", "keys >= queries", "keys + 1 >= queries"),
    "heads take turns": (TOKEN, "// (q.shape[1] // k.shape[1])", "% k.shape[1]"),
    "the scale follows v": (PROMPT, "problem.gain", "v.shape[3] ** -0.5"),
    "the mask is scaled": (MASKED, "mask[..., keys]", "mask[..., keys] * problem.gain"),
    "parts are merged without their maxima": (TOKEN, "higher = np.maximum(highest, ", "highest = higher = (lambda x: x)("),
    "unused cache is read": (TOKEN, "return result", "result[:, -1] += 0 * np.nan\n    return result"),
    "no softcap": (f"--softcap=50 {TOKEN}", "if problem.cap", "if 0"),
}  # fmt: skip
LATE = "--position=30000 --rotary-dim=48 1x2x3x64"
ROPE_FAULTS = {
    "the other pairing": (LATE, "if problem.adjacent", "if not problem.adjacent"),
    "the other sign": (LATE, "np.sin(angles)", "np.sin(-angles)"),
    "the offset is lost": (LATE, "problem.position + ", ""),
    "one position late": (LATE, "problem.position + ", "problem.position + 1 + "),
    "angles in f16": ("1x2x30x64", "    cos, sin", "    angles = angles.astype('f2').astype('f4')\n    cos, sin"),
    "the tail turns": (LATE, "problem.turned", "src.shape[3]"),
    "a is overwritten": (LATE, "a.copy()", "a"),
}  # fmt: skip
EXPERTS = "--dt=f32:s8:f32 --attr-scales=wei:5 --bia-dt=f32 --grouped=0:5:3+0+7+1+5 16x32:5x32x8"
GROUPED_FAULTS = {
    "ends are read as starts": (EXPERTS, ".repeat(sizes)", ".repeat(np.roll(sizes, -1))"),
    "an empty group is dropped": (EXPERTS, "    experts =", "    sizes = [*filter(None, sizes)]\n    experts ="),
    "a tile crosses groups": (EXPERTS, ".repeat(sizes)", ".repeat(sizes)[::2].repeat(2)"),
    "the first bias for all": (EXPERTS, "bias[experts]", "bias[0]"),
    "the first scales for all": (EXPERTS, "wei_scale[experts]", "wei_scale[0]"),
}  # fmt: skip
KERNELS = {
    "sdpa": (ATTENTION, ATTENTION_FAULTS), "rope": (ROPE, ROPE_FAULTS),
    "matmul": (GROUPED, GROUPED_FAULTS),
}  # fmt: skip


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("driver", "fault"), [(driver, fault) for driver, own in KERNELS.items() for fault in own[1]]
)
def test_a_fault_fails_and_the_kernel_without_it_passes(write, driver, fault):
    source, faults = KERNELS[driver]
    text, old, new = faults[fault]
    assert source.count(old) == 1
    write({"wrong.py": source.replace(old, new), "right.py": source})
    types = ["--dt=f32,bf16,f16"] * (driver == "sdpa" and "f16" not in fault)
    types = ["--dt=f32,f16"] if driver == "sdpa" and not types else types
    sides = "--backend=plugin:wrong.py,plugin:right.py"
    records = jsonl(driver, *text.split(), *types, sides, "--mode=C").records
    assert all("values of dst are wrong" in (each["reason"] or "") for each in records[::2])
    assert {each["status"] for each in records[1::2]} == {"PASSED"}


@pytest.mark.parametrize("keys", [32, 32000])
@pytest.mark.parametrize(("dtype", "error"), [("f32", 5e-5), ("f16", 3e-3), ("bf16", 2e-2)])
def test_the_bound_of_attention_is_as_tight_for_many_keys_as_for_few(write, keys, dtype, error):
    write({"k.py": ATTENTION.replace("return result", f"return {1 + error} * result")})
    shape = f"1x8x1x16:1x1x16x{keys}:1x1x{keys}x16"
    done = jsonl("sdpa", f"--dt={dtype}", shape, "--backend=plugin:k.py", "--mode=C", "--fill=real")
    assert done.statuses == ["FAILED"]
