"""Plug-ins, --load, and the ways in which a failure explains itself."""

import math
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import dnnbench, jsonl, problem

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
SHAPE = "mb3ic5ih9oc20kh3ph1"
STORE = "dst[y * w.output + x] = sum;"


@pytest.fixture
def plugin(tmp_path):
    def edited(old, new, example="naive.c"):
        text = (EXAMPLES / example).read_text()
        assert old in text
        (tmp_path / "mine.c").write_text(text.replace(old, new))
        return f"--backend=plugin:{tmp_path}/mine.c"

    return edited


def test_the_examples_pass_in_any_layout(checker):
    naive, tiled = (f"plugin:{EXAMPLES / name}" for name in ("naive.c", "tiled.c"))
    text = f"--stag=any,axb --dtag=any,aBx8b {SHAPE} ic3ih9iw7oc2kh2kw3sh2sw1ph3pw0dh1dw0"
    assert checker.passes("conv", text, backend=naive)[1].endswith(":naive+reorder")
    assert checker.passes("conv", "--dir=FWD_I mb3ic5ih7oc35kh1", backend=tiled)
    ((_, outcome),) = checker.outcomes("conv", f"--dir=BWD_D {SHAPE}", backend=naive)
    assert (outcome.status, outcome.reason[:15]) == ("SKIPPED", "only 2D forward")


def test_a_plugin_is_timed_beside_ours():
    backends = f"--backend=plugin:{EXAMPLES}/naive.c,native"
    assert jsonl("conv", SHAPE, backends, "--max-ms-per-prb=10").records[0]["speedup"] > 0


OTHER_DRIVERS = """
#include <math.h>
#include <string.h>
#include "dnnbench.h"
#include "beside.h"
const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;
static const float *named(const dnnb_problem *p, const char *name) {
    for (int i = 0;; i++) if (!strcmp(p->tensors[i].name, name)) return p->tensors[i].data;
}
const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    plan->tasks = p->dst.dims[1], plan->scratch_bytes = 4;
    return NULL;
}
void dnnb_plugin_run(const void *args, int64_t c, int64_t thread) {
    const dnnb_problem *p = args;
    float *kept = (float *)(p->scratch.base + thread * p->scratch.thread_stride);
    if (!strcmp(p->driver, "bnorm")) {
        *kept = ((float *)p->src.data)[c] - named(p, "mean")[c];
        *kept /= sqrtf(named(p, "variance")[c] + p->epsilon);
    } else {
        const uint32_t *wei = (uint32_t *)p->wei.data + c * p->wei.strides[0];
        *kept = BITS - 2 * __builtin_popcount(*(uint32_t *)p->src.data ^ *wei);
    }
    ((float *)p->dst.data)[c] = *kept;
}
"""


def test_other_drivers_and_a_changed_header(write):
    write({"mine.c": OTHER_DRIVERS, "beside.h": "#define BITS 32"})
    options = ("--backend=plugin:mine.c", "--mode=C")
    assert jsonl("bnorm", "--dir=FWD_I", "--flags=G", "mb1ic9", *options).statuses == ["PASSED"]
    assert jsonl("binconv", "g1mb1ic32iw1oc5kw1", *options).statuses == ["PASSED"]
    write({"beside.h": "#define BITS 31"})
    assert jsonl("binconv", "mb1ic32iw1oc5kw1", *options).statuses == ["FAILED"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (STORE, "dst[y = ;", "mine.c:"),
        ("void dnnb_plugin_run", "void run", "does not define dnnb_plugin_run"),
        ("dnnb_plugin_version", "version", "does not define dnnb_plugin_version"),
        ("= DNNB_INTERFACE_VERSION", "= 7", "interface version 7, and this dnnbench has version 1"),
        (STORE, "extern void helper(void); helper();", "uses helper, which nothing defines"),
    ],
)
def test_a_plugin_that_cannot_load(plugin, old, new, message):
    done = dnnbench("conv", SHAPE, plugin(old, new))
    assert (done.code, done.out) == (2, "") and message in done.err


@pytest.mark.parametrize(
    ("old", "new", "ending"),
    [
        ("row >= h.input", "row >= h.input - 1", "; only the bottom border (2 wide)"),
        (
            STORE,
            f"sum += oc >= 16; {STORE}",
            "; only the last 4 channels (channels 16 to 19 of 20)",
        ),
        (STORE, f"sum += image == 1; {STORE}", "; only image 1 of 3"),
        (STORE, f"if (oc != 7) {STORE}", "; never written; only channel 7 of 20"),
    ],
)
def test_a_failure_names_its_pattern(plugin, old, new, ending):
    (record,) = jsonl("conv", SHAPE, "--mode=C", plugin(old, new)).records
    assert record["reason"].endswith(ending)


@pytest.mark.parametrize(
    ("new", "status", "reason"),
    [
        (STORE.replace("=", "+="), "FAILED", "it is nan"),
        (f"{STORE} dst[h.output * w.output] = 0;", "CRASHED", "SIGSEGV"),
        (f"{STORE} *(float *)src = 77;", "FAILED", "changed its input src"),
    ],
)
def test_a_reorder_hides_no_fault(plugin, new, status, reason):
    arguments = ("--stag=axb", "--dtag=axb", "--mode=C", plugin(STORE, new))
    (record,) = jsonl("conv", "mb1ic2ih3oc3kh1", *arguments).records
    assert record["status"] == status and reason in record["reason"]


def test_a_failure_has_sizes_examples_and_a_map(plugin):
    backend = plugin(STORE, f"sum += 2 * (oc >= 16 && x == 8 && y < 2); {STORE}")
    lines = [line.strip() for line in dnnbench("conv", SHAPE, "--mode=C", backend).out.splitlines()]
    assert any(line.startswith("dst: errors are up to 2, median 2") for line in lines)
    assert sum(line.startswith("at [0, 1") for line in lines) == 5
    start = lines.index("images   xxx")
    assert lines[start + 1 : start + 5] == [
        "channels ................xxxx", "pixels   ........x", "........x", ".........",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("row < rows;", "row < rows - (rows < ROWS && outputs > WIDTH);", "FAILED"),
        ("row < rows;", "row < ROWS;", "CRASHED"),
    ],
)
def test_shrink_cuts_a_resnet_layer_down(plugin, old, new, status):
    backend = plugin(old, new, "tiled.c")
    done = dnnbench("shrink", "conv", backend, "--dir=FWD_I", "mb1ic512ih7oc2048kh1")
    words = shlex.split(done.out)
    assert done.code == 1 and jsonl(*words[1:]).statuses == [status]
    assert math.prod(problem(words[-1]).shape.dst_dims) == (17 if status == "FAILED" else 1)


def test_shrink_drops_options_and_post_ops(planted, quick_builds):
    backend = planted("ukernel/operations.h", "return x * x;", "return x * x + 1;")
    options = ("--dt=bf16", "--stag=aBx8b", "--attr-post-ops=sum+square+abs", "--fill=exact")
    done = dnnbench("shrink", "conv", f"--backend={backend}", *options, "g2ic8id5oc6kd3pd1sd2")
    assert done.out.endswith("--seed=0 --attr-post-ops=square mb1ic1iw1oc1ow1kw1pw0\n")


def test_nothing_to_shrink():
    done = dnnbench("shrink", "prelu", "2x3:1x3")
    assert (done.code, done.out) == (0, "") and "PASSED" in done.err


def test_load_runs_on_the_users_tensors(write):
    Path("mine").mkdir()
    np.save("mine/src.npy", np.arange(6.0).reshape(1, 2, 3))
    np.save("mine/wei.npy", np.array([[[1], [10]]]))
    command = ("conv", "--dir=FWD_I", "mb1ic2iw3oc1kw1", "--load=mine", "--max-ms-per-prb=10")
    (record,) = jsonl(*command, "--dump=out").records
    assert record["status"] == "PASSED" and record["gflops"] and "--load=" in record["repro"]
    assert np.load("out/0/dst.npy").tolist() == [[[30, 41, 52]]]
    for change, message in (
        ("--mb=2", "its shape is (1, 2, 3), and the problem needs (2, 2, 3)"),
        ("--dir=FWD_B", "bias.npy is missing"),
        ("--load=nowhere", "there is no folder"),
    ):
        done = dnnbench(*command, change)
        assert done.code == 2 and message in done.err
    np.save("mine/src.npy", np.full((1, 2, 3), 0.5))
    assert "whole numbers from 0 to 255" in dnnbench(*command, "--dt=u8:s8:u8").err
    write({"mine/src.npy": "0.5, 0.5"})
    assert "not an array" in dnnbench(*command).err


def test_a_dump_loads_again(write):
    options = ("--dt=u8:s8:s8", "--attr-scales=src:common:0.5+wei:per_oc", "--mode=C")
    command = ("conv", *options, "--attr-post-ops=sum+add:bf16:per_oc", "g2ic4ih5oc6kh3")
    assert jsonl(*command, "--dump=first").code == 0
    assert jsonl(*command, "--load=first/0", "--dump=second", "--seed=5").code == 0
    assert np.array_equal(np.load("first/0/dst.npy"), np.load("second/0/dst.npy"))
