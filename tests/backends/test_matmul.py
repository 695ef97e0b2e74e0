"""The kernels of matmul, ip and deconv."""

import numpy as np
import pytest

from dnnbench.core.arrays import numpy_type
from dnnbench.core.dtypes import MINIFLOATS, TYPES
from tests.generate import batch
from tests.helpers import ONEDNN, jsonl, needs_onednn, tuned

GROUPED = "--attr-scales=wei:per_ocic:f16:32x1 --attr-zero-points=wei:per_ocic:u4:64x1"
INT8 = "--dt=u8:s8:u8 --attr-scales=wei:per_oc+dst:common:2 --attr-zero-points=src:common:3"


@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        (
            "brgemm",
            "--wtag=any,ab,ba --stag=ab,ba --bia-dt=f32 --attr-post-ops=sum+relu 67x150:150x128",
        ),
        ("brgemm", f"{INT8} --wtag=any,ab,ba 50x203:203x128"),
        ("brgemm", "--dt=bf16 --wtag=abc,acb 3x50x67:3x67x64 3x50x67:1x67x64 1x50x67:3x67x64"),
        ("brgemm", f"--dt=f32:u4:f32 {GROUPED} --wtag=any,ab,ba 67x128:128x128"),
        ("gemv", f"--dt=f32:u4:f32 {GROUPED} --wtag=any,ab 1x192:192x128 7x192:192x126"),
        ("gemv", "--dt=bf16 --wtag=ab 1x300:300x256 3x74:74x113"),
        # Panels go four, two and one at a time, and the last is whole or ragged.
        ("gemv", "--dt=f32,bf16 --wtag=ab --attr-post-ops=,tanh 1x37:37x896 2x37:37x891"),
        ("gemv", "--skip-impl=matmul_outer --wtag=ab --dtag=ab,ba 1x300:300x256 9x7:7x250"),
        ("dot", "--wtag=ba --dt=f32,u8:s8:s32,s8:s8:s32 1x333:333x70 2x515:515x9"),
        ("dot", "--wtag=any,ab 50x333:333x1"),
        ("dot", f"{INT8} --wtag=ba 38x224:224x1 1x333:333x70"),
        ("dot", "--dt=u8:s8:s32 --attr-zero-points=src:per_dim_0 38x224:224x1"),
        ("outer", "--wtag=any,ab --stag=ab,ba 1x1:1x32 5x8:8x33 13x3:3x95 203x2:2x301"),
        ("outer", "--wtag=any,abc --dtag=abc,bac 3x7x4:3x4x40 3x7x4:1x4x40 1x7x4:3x4x40"),
        ("outer", "--strides=9x1:50x1:41x1 7x4:4x37"),
    ],
)
def test_each_implementation_is_reached_and_passes(checker, small_caches, kernel, text):
    for each in (checker, small_caches):
        assert {impl.split(":")[0] for impl in each.passes("matmul", text)} == {f"matmul_{kernel}"}


@pytest.mark.parametrize("driver", ["matmul", "ip", "deconv"])
@pytest.mark.sweep
def test_random_problems(small_caches, driver):
    assert len(small_caches.passes(driver, batch(driver, 25, 0), threads=3)) == 25


def test_widened_weights_that_lie_as_if_packed_are_still_scaled(checker):
    shapes = " ".join(f"--strides=:2x200: 9x96:96x{width}" for width in (4, 8, 16))
    assert checker.passes("matmul", f"--dt=f32:f8_e4m3:f32 --attr-scales=wei:common:1.5 {shapes}")


def test_a_filter_leads_to_the_next_implementation(checker):
    (impl,) = checker.passes("matmul", "--skip-impl=matmul_gemv --wtag=ab 1x30:30x128")
    assert impl.startswith("matmul_brgemm")


def test_a_few_long_rows_of_few_terms_are_split_by_columns(checker):
    (impl,) = checker.passes("matmul", "2x3:3x70000", threads=2)
    assert impl.startswith("matmul_brgemm")


@pytest.mark.parametrize(
    ("choices", "kernel"),
    [({"gemv": 1}, "gemv"), ({"lanewise": 1}, "dot"), ({"gemv": 1, "outer": 1}, "outer")],
)
def test_a_stored_choice_of_kernel_holds_for_few_terms(checker, choices, kernel):
    (impl,) = checker.passes("matmul", "9x7:7x64", choose=tuned(**choices))
    assert impl.startswith(f"matmul_{kernel}")


def test_empty_problems(checker):
    assert checker.passes("matmul", "--dt=f32,f4_e2m1 0x3:3x4 3x0:0x5 3x0:0x64 0x2x3:1x3x4")
    assert checker.passes("ip", "--dir=FWD_B,BWD_WB mb0ic3oc4")
    assert checker.passes("deconv", "--dir=FWD_B,BWD_WB mb0ic3iw4oc4kw2")


def times_one(tmp_path, types, column):
    """Returns dst, for a column of src and a weight of 1."""
    np.save(tmp_path / "src.npy", column[:, None])
    np.save(tmp_path / "wei.npy", np.ones((1, 1)))
    files = (f"--load={tmp_path}", f"--dump={tmp_path}")
    done = jsonl("matmul", f"--dt={types}", f"{len(column)}x1:1x1", "--mode=C", *files)
    assert done.statuses == ["PASSED"]
    return np.load(tmp_path / "0/dst.npy").ravel()


@pytest.mark.parametrize("dtype", MINIFLOATS)
def test_every_minifloat_and_every_tie_between_two(tmp_path, dtype):
    values = np.arange(1 << TYPES[dtype].bits, dtype="u1").view(numpy_type(dtype)).astype("f4")
    np.testing.assert_array_equal(times_one(tmp_path, f"{dtype}:f32:f32", values), values)
    finite = np.unique(values[np.isfinite(values)])
    ties, beyond = (finite[1:] + finite[:-1]) / 2, finite[-1] * np.array([1.03, 1.04, 1.1, 9], "f4")
    near = np.concatenate([finite, ties, np.nextafter(ties, 0), ties * 1.000001, beyond, -beyond])
    wanted = near.astype(numpy_type(dtype)).astype("f4")
    np.testing.assert_array_equal(times_one(tmp_path, f"f32:f32:{dtype}", near), wanted)


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        (
            ("matmul/gemv.c", "group * w->group_stride", "0"),
            f"--dt=f32:u4:f32 {GROUPED} 1x128:128x64",
        ),
        (
            ("matmul/gemm.c", "if (args->a_offset)", "if (0)"),
            f"{INT8} --reduce-range --wtag=abx 1x2x1x1x50x64:1x2x1x1x64x64",
        ),
    ],
)
def test_a_planted_fault_is_caught(planted, quick_builds, fault, text):
    done = jsonl("matmul", *text.split(), "--mode=C", f"--backend={planted(*fault)}")
    assert done.statuses == ["FAILED"]


@needs_onednn
@pytest.mark.parametrize(
    ("driver", "text"),
    [
        ("matmul", "--wtag=any,acb --bia-dt=undef,f32 --bia_mask=4,6 3x17x40:1x40x33"),
        ("matmul", f"{INT8} --attr-post-ops=sum+add:f32:per_oc 17x40:40x33"),
        ("matmul", "--stag=ab --wtag=ab --dtag=ab --runtime_dims_masks=1:0,3:3 17x40:40x33"),
        ("ip", "--dir=FWD_B,BWD_D,BWD_WB mb5ic9ih3oc20"),
        ("ip", "--dt=u8:s8:f32 --attr-scales=wei:per_oc ic9oc20"),
        ("deconv", "--dir=FWD_B,BWD_D,BWD_WB g2ic8ih5oc6kh4sh2ph1 ic3iw7oc5ow16kw3sw2pw1dw1"),
        ("deconv", f"{INT8} ic16ih5oc16kh3sh2ph1"),
    ],
)
def test_onednn_agrees_with_the_reference(checker, driver, text):
    assert checker.passes(driver, text, backend=ONEDNN, fills=("exact",))


def test_the_speed_is_in_bytes_where_memory_is_the_bound():
    shapes = ("1x64:64x64", "64x64:64x64")
    for record in jsonl("matmul", *shapes, "--mode=P", "--max-ms-per-prb=10").records:
        assert record["unit"] == {"memory": "GB/s", "compute": "GFLOPS"}[record["bound"]]


PACKING_PLUGIN = """
#include <string.h>
#include "dnnbench.h"
const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;
const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    plan->packed_bytes = 4 * p->wei.dims[0] * p->wei.dims[1];
    return NULL;
}
void dnnb_plugin_pack(const dnnb_problem *p) {
    memcpy(p->packed.base, p->wei.data, 4 * p->wei.dims[0] * p->wei.dims[1]);
}
void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {
    const dnnb_problem *p = args;
    const float *a = p->src.data, *b = HEEDS && p->weights_change ? p->wei.data : p->packed.base;
    const int64_t terms = p->wei.dims[0], columns = p->wei.dims[1];
    for (int64_t i = 0; i < p->dst.dims[0] * columns; i++) {
        float sum = 0;
        for (int64_t k = 0; k < terms; k++)
            sum += a[i / columns * terms + k] * b[k * columns + i % columns];
        ((float *)p->dst.data)[i] = sum;
    }
}
"""


@pytest.mark.parametrize(("heeds", "with_a_tag"), [(1, "PASSED"), (0, "FAILED")])
def test_a_plugin_may_pack_only_constant_weights(write, heeds, with_a_tag):
    write({"mine.c": PACKING_PLUGIN.replace("HEEDS", str(heeds))})
    done = jsonl("matmul", "--wtag=any,ab,ba", "5x7:7x9", "--mode=C", "--backend=plugin:mine.c")
    assert done.statuses == ["PASSED", with_a_tag, with_a_tag]


def test_transposed_factors_may_end_within_a_word_or_a_vector(checker):
    shapes = "2x39:39x200 3x131:131x35 10x2:2x17"
    text = f"--dt=f32,bf16,u8:s8:u8 --stag=ba --wtag=ba --impl=matmul_brgemm {shapes}"
    checker.passes("matmul", text, threads=3, fills=("hard",))


def test_threads_take_whole_rows_of_a_small_product(checker):
    outcomes = checker.passed("matmul", "--wtag=any,ab 41x40:40x200")
    assert all(each.plan.endswith("; 2 tasks") for _, each in outcomes)
    assert not any("up to 41 rows" in each.plan for _, each in outcomes)


def test_far_rows_of_bytes_that_evict_each_other_are_packed_in_low_blocks(small_caches):
    text = "--dt=u8:s8:f32 --stag=ab --wtag=ab --bia-dt=f32 1x301:301x1024 7x390:390x512"
    assert small_caches.passes("matmul", text, threads=2)
