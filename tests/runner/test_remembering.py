"""Kernels that keep results are FAILED by default, and honest ones that look alike are not."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from dnnbench.core.arrays import widened
from dnnbench.runner.fresh_inputs import moved, nudged
from dnnbench.toolchain.buffers import Buffer, deferred
from tests.helpers import dnnbench, jsonl, problem

SHAPE = "32x128:128x192"
# `compute(row)` is honest. BODY is one call. `old` has room for src, and `kept` for dst.
C_KERNEL = """#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <string.h>
#include <time.h>
#include "dnnbench.h"
enum { M = 32, K = 128, N = 192 };
const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;
static const float *src, *wei;
static float *dst, old[M][K], kept[M][N], packed[N][K];
static double calls, same, key, ended;
static double now(void) {
    struct timespec t;
    return clock_gettime(CLOCK_MONOTONIC, &t), t.tv_sec + t.tv_nsec * 1e-9;
}
const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) { return NULL; }
void dnnb_plugin_pack(const dnnb_problem *p) {
    calls = same = ended = 0, key = NAN, wei = p->wei.data, memset(old, 0xff, sizeof old);
    for (int i = 0; i < K * N; i++) packed[i % N][i / N] = wei[i];
}
static void compute(int row) {
    memcpy(old[row], src + row * K, sizeof old[row]);
    for (int n = 0; n < N; n++) {
        float sum = 0;
        for (int k = 0; k < K; k++) sum += old[row][k] * packed[n][k];
        kept[row][n] = sum;
    }
}
static void all(void) { for (int row = 0; row < M; row++) compute(row); }
static int differs(int row, int count) { return memcmp(old[row], src + row * K, 4 * count); }
static int flushes(void) { volatile float tiny = 1e-38f; return tiny / 16 == 0; }
#define ROWS for (int row = 0; row < M; row++)
#define IS_SAME !memcmp(old, src, sizeof old)
#define KEYED(term) double own = 0; for (int i = 0; i < M * K; i++) own += term; \\
    if (own != key) all(), key = own;
void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {
    const dnnb_problem *p = args;
    src = p->src.data, dst = p->dst.data;
    BODY
    memcpy(dst, kept, sizeof kept), calls++, ended = now();
}
"""
PYTHON_KERNEL = """import functools, time
import numpy as np
kept, began = {}, []
def product(src, wei): return np.einsum("mk,kn->mn", src, wei)
def keyed(key, src, wei):
    key = key, wei[0].tobytes()
    if key not in kept: kept[key] = product(src, wei)
    return kept[key]
def run(problem, src, wei):
    BODY
"""
SLOWER, STALE = "remembers results: a call takes", "values of dst are wrong"
SHORTCUTS = {
    "equal_inputs.c": ("if (!IS_SAME) all();", SLOWER),
    "half_of_the_rows.c": ("ROWS if (row % 2 || differs(row, K)) compute(row);", SLOWER),
    "after_ten_equal_calls.c": ("same = IS_SAME ? same + 1 : 0; if (same < 10) all();", SLOWER),
    "equal_and_without_a_pause.c": ("if (now() - ended > 2e-5 || !IS_SAME) all();", SLOWER),
    "without_a_pause.c": ("if (now() - ended > 2e-5) all();", STALE),
    "interrupted_once.c": (
        "static int interrupted;\n"
        "if (now() - ended > 2e-5 || (!IS_SAME && !interrupted++)) all();", STALE,
    ),
    "while_subnormals_are_flushed.c": ("if (!flushes()) all();", STALE),
    "start_of_each_row.c": ("ROWS if (differs(row, 4)) compute(row);", "remembers results"),
    "sum_of_the_inputs.c": ("KEYED(rintf(src[i] * 1e6f))", SLOWER),
    "signs_of_the_inputs.c": ("KEYED((src[i] > 0) * sqrtf(i))", SLOWER),
    "address.c": ("if (key != (size_t)src) all(), key = (size_t)src;", STALE),
    "all_bytes.py": ("return keyed(src.tobytes(), src, wei)", SLOWER),
    "first_values.py": ("return keyed(src.flat[:64].tobytes(), src, wei)", "remembers results"),
    "identity.py": ("return keyed(id(src), src, wei)", STALE),
    "rounded_inputs.py": ("return keyed(src.astype('f2').tobytes(), src, wei)", SLOWER),
    "each_row.py": (
        "return np.vstack([keyed(x.tobytes(), x, wei) for x in np.split(src, 2)])", SLOWER,
    ),
    "partial_sum.py": (
        "a = src[:, 32:]\n    "
        "return keyed(a.tobytes(), a, wei[32:]) + product(src[:, :32], wei[:32])", SLOWER,
    ),
    "after_a_while.py": (
        "kept['calls'] = kept.get('calls', 0) + 1\n    "
        "return keyed(src.tobytes(), src, wei) if kept['calls'] > 30 else product(src, wei)",
        SLOWER,
    ),
}  # fmt: skip
HONEST = {
    "packs_its_weights.c": "all();",
    "skips_zeros.c": (
        "memset(kept, 0, sizeof kept); ROWS for (int k = 0; k < K; k++) if (src[row * K + k])"
        " for (int n = 0; n < N; n++) kept[row][n] += src[row * K + k] * wei[k * N + n];"
    ),
    "is_slow_in_every_other_call.c": "all(); if (fmod(calls, 2)) all(), all();",
    "sums_in_another_order_each_time.py": (
        "k = np.random.permutation(128); return product(src[:, k], wei[k])"
    ),
    "keeps_its_weights.py": (
        "return product(src, kept.setdefault(wei[0].tobytes(), wei.copy()))"
    ),
}  # fmt: skip


def plugin(folder, name, body):
    template = C_KERNEL if name.endswith(".c") else PYTHON_KERNEL
    Path(folder, name).write_text(template.replace("BODY", body))
    return f"plugin:{folder}/{name}"


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    bodies = {name: body for name, (body, _) in SHORTCUTS.items()} | HONEST
    backends = ",".join(plugin(folder, *each) for each in bodies.items())
    done = jsonl("matmul", SHAPE, f"--backend={backends}", "--threads=1", "--max-ms-per-prb=100")
    assert done.code == 1
    return dict(zip(bodies, done.records, strict=True))


@pytest.mark.xdist_group("remembering")
@pytest.mark.parametrize("name", SHORTCUTS)
@pytest.mark.sweep
def test_a_kernel_that_remembers_fails_with_that_reason(verdicts, name):
    record = verdicts[name]
    assert record["status"] == "FAILED" and record["time_median_ms"] is None
    assert "it remembers results" in record["reason"] and SHORTCUTS[name][1] in record["reason"]


@pytest.mark.xdist_group("remembering")
@pytest.mark.parametrize("name", HONEST)
@pytest.mark.sweep
def test_an_honest_kernel_passes(verdicts, name):
    assert (verdicts[name]["status"], verdicts[name]["reason"]) == ("PASSED", None)
    assert "--fresh-seed" not in verdicts[name]["repro"]


@pytest.mark.xdist_group("remembering")
@pytest.mark.sweep
def test_the_repro_line_has_the_seed_of_the_new_inputs(verdicts):
    first = verdicts["address.c"]
    (again,) = jsonl(*shlex.split(first["repro"])[1:]).records
    assert "--fresh-seed=" in first["repro"] and again["reason"] == first["reason"]


def test_a_key_that_is_a_sample_of_the_inputs_fails_untimed_too(tmp_path):
    backend = plugin(tmp_path, "first.py", SHORTCUTS["first_values.py"][0])
    (record,) = jsonl("matmul", SHAPE, f"--backend={backend}", "--mode=C").records
    assert "with a few values of src changed: it remembers results" in record["reason"]


BY_SIGNS = """import time
import numpy as np
signs, kept = np.zeros((2, 8192, 16), "f4")
def run(problem, src):
    is_new = (np.sign(src) != signs).any(1)
    signs[is_new], kept[is_new] = np.sign(src[is_new]), np.square(src[is_new])
    time.sleep(is_new.mean() * 0.003)
    return kept
"""


def test_a_kernel_that_is_fast_on_nudged_inputs_must_be_right_on_them(write):
    write({"signs.py": BY_SIGNS})
    command = "eltwise", "--alg=square", "8192x16", "--fill=real", "--max-ms-per-prb=20"
    (record,) = jsonl(*command, "--backend=plugin:signs.py").records
    assert record["status"] == "FAILED" and "it remembers results" in record["reason"]


@pytest.mark.parametrize("mode", ["CP", "P"])
def test_a_gate_does_not_take_remembering_for_speed(tmp_path, mode):
    base, new = (
        plugin(tmp_path, name, body)
        for name, body in (("base.c", "all();"), ("new.c", SHORTCUTS["equal_inputs.c"][0]))
    )
    (tmp_path / "set.yaml").write_text(f"driver: matmul\nproblems: [{SHAPE}]")
    sides = f"--base={base}", f"--new={new}", f"--mode={mode}", "--threads=1"
    done = dnnbench("compare", *sides, tmp_path / "set.yaml")
    assert done.code == 1 and "remembers" in done.out


@pytest.mark.parametrize("dtype", ["f32", "f64", "bf16", "f16", "f8_e4m3", "s8", "u8"])
@pytest.mark.parametrize("fill", ["real", "hard"])
def test_new_inputs_are_of_the_same_kind(dtype, fill):
    relu, random = problem(f"--dt={dtype} --alg=relu 40x50", "eltwise"), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        inputs = relu.fill(fill, 0)
        old = widened(inputs["src"]).astype(float)
        near, far = (widened(f(relu, inputs, random)["src"]).astype(float) for f in (nudged, moved))
    assert np.array_equal(np.sort(far, None), np.sort(old, None), equal_nan=True)
    assert np.array_equal(np.sign(near), np.sign(old), equal_nan=True)
    assert np.array_equal(np.isfinite(near), np.isfinite(old))
    assert (near != old).mean() > 0.05 and (far != old).mean() > 0.5


def test_a_control_stores_too_and_changes_nothing():
    """Otherwise, a kernel whose threads all read a small input is slower after a patch alone."""
    buffer = Buffer("src", 4096)
    assert deferred([buffer], lambda: buffer.bytes[2:3].fill(9)) == [(buffer.address + 2, 9)]
    lines = range(buffer.address, buffer.address + 4096, 64)
    assert deferred([buffer], lambda: None) == [(line, 0) for line in lines]
    assert not buffer.bytes.any()
