"""The kernels of sdpa, rope and grouped products."""

import re
import tracemalloc

import pytest

from tests.generate import batch
from tests.helpers import dnnbench, jsonl, problem, tuned


def shape(heads, shared, queries, keys, size=24):
    return f"1x{heads}x{queries}x{size}:1x{shared}x{size}x{keys}:1x{shared}x{keys}x{size}"


@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        ("few_rows", f"--ktag=abx,abdc --vtag=abx,abdc {shape(3, 1, 1, 1500)}"),
        ("few_rows", f"--mask=causal_bottom_right --window=0,300 {shape(2, 2, 3, 700)}"),
        ("tiled", f"--ktag=abx,abdc --mask=buffer,causal_top_left {shape(4, 2, 70, 210)}"),
        ("tiled", f"--mask=causal_bottom_right --softcap=3 --window=40 {shape(2, 2, 210, 150)}"),
        ("backward", f"--dir=BWD_D --mask=buffer_1d,causal_top_left {shape(2, 1, 150, 130)}"),
    ],
)
def test_each_implementation_is_reached_and_passes(checker, kernel, text):
    assert {impl.split(":")[0] for impl in checker.passes("sdpa", text)} == {f"sdpa_{kernel}"}


def test_the_keys_of_one_head_are_shared_among_threads(checker):
    ((_, found),) = checker.passed("sdpa", shape(3, 1, 1, 4000))
    assert "parts of each head: 2" in found.plan and found.threads_used == 2


@pytest.mark.sweep
@pytest.mark.parametrize("driver", ["sdpa", "rope"])
def test_random_problems(small_caches, driver):
    assert len(small_caches.passes(driver, batch(driver, 25, 0), threads=3)) == 25


def test_rope_may_bypass_the_caches(checker):
    text = "--pairs=half,adjacent --rotary-dim=32 --position=70000 2x3x9x64"
    assert checker.passes("rope", text, choose=tuned(streams=1))


def test_scratch_memory_does_not_grow_with_the_sequence():
    def kibibytes(tokens):
        (record,) = jsonl("sdpa", shape(1, 1, tokens, tokens), "--mode=I", "--threads=1").records
        return int(re.search(r"(\d+) KiB of scratch", record["plan"])[1])

    assert kibibytes(200_000) <= 1.1 * kibibytes(20_000) < 2048


def test_the_reference_s_memory_grows_only_as_the_inputs_do():
    def peak(tokens):
        attention = problem(shape(1, 1, tokens, tokens, 4), "sdpa")
        inputs = attention.fill("real", 0)
        tracemalloc.start()
        attention.reference(inputs)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(3000) < 1.5 * peak(1000)


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ("", 1),
        ("--mask=causal_top_left", 0.5),
        ("--dir=BWD_D", 2.5),
        ("--mask=causal_top_left --window=2", 19 / 100),
    ],
)
def test_operations_are_counted_as_benchdnn_does(options, share):
    assert problem(f"{options} {shape(3, 1, 10, 10)}", "sdpa").ops == 2 * 3 * 100 * 48 * share


@pytest.mark.parametrize(
    "options",
    [
        "--wtag=any,abc,acb --bia-dt=f32 --attr-post-ops=mul:f32:0+mul:f32:3:grouped",
        "--dt=f32:q4_k:f32",
    ],
)
def test_uneven_and_empty_groups(checker, options):
    impls = checker.passes("matmul", f"{options} --grouped=0:5:0+1+41+0+7 49x256:5x256x19")
    assert {impl.split(":")[0] for impl in impls} == {"matmul_grouped"}


C_PLUGIN = """#include "dnnbench.h"
const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;
const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    plan->layout = "any";
    return 0;
}
/* With one key, each result is its value. */
void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {
    const dnnb_problem *p = args;
    const dnnb_tensor *v = &p->tensors[2], *dst = &p->dst;
    for (int h = 0; h < dst->dims[1]; h++)
        for (int s = 0; s < dst->dims[2]; s++)
            for (int e = 0; e < dst->dims[3]; e++)
                ((float *)dst->data)[h * dst->strides[1] + s * dst->strides[2] + e] =
                    ((float *)v->data)[h * v->strides[1] + e];
}
"""


def test_a_c_plug_in_may_take_the_tensors_as_they_lie(write):
    write({"k.c": C_PLUGIN})
    arguments = "--qtag=acbd", "--dtag=acbd", shape(2, 2, 5, 1), "--backend=plugin:k.c", "--mode=C"
    (record,) = jsonl("sdpa", *arguments).records
    assert record["status"] == "PASSED" and "reorder" not in record["impl"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"sdpa {shape(6, 4, 2, 2)}", "the 4 heads of k and v do not divide the 6 of q"),
        ("sdpa 1x1x4x8:1x1x5x8:1x1x5x8", "the heads of q have 8 values, of k 5; k is written as"),
        ("sdpa 1x2x4x8:1x2x8x5:1x1x5x8", "k has 2 heads, but v has 1"),
        ("sdpa 1x2x4x8:1x2x8x5:1x2x6x8", "k has 5 keys, but v has 6"),
        ("sdpa 4x8:8x5:5x8", "expected BxHxSxD"),
        ("rope --rotary-dim=5 1x1x2x8", "5 of a head's 8 values cannot turn"),
        ("matmul --grouped=0:2:1+2 4x8:2x8x8", "the groups have 3 rows in all, but src has 4"),
        ("matmul --grouped=0:2:1+3 4x8:3x8x8", "2 groups, but wei has 3 matrices"),
        ("matmul --grouped=0:3:1+3 4x8:3x8x8", "3 groups, but lists 2 sizes"),
        ("matmul 4x8:3x8x8", "or give --grouped"),
    ],
)
def test_what_does_not_fit_is_named(command, message):
    done = dnnbench(*command.split(), "--format=jsonl")
    assert done.code and message in done.out + done.err
