"""The ordered lists of implementations, and what a problem builds."""

import numpy as np
import pytest

from dnnbench.core.arrays import table
from dnnbench.core.errors import Unsupported
from dnnbench.core.paths import KERNELS
from dnnbench.toolchain.structs import new_structs
from dnnbench.toolchain.tree import kernel_tree
from tests.helpers import dnnbench, jsonl

DEPTHWISE, NARROW, DENSE = "g32ic32ih14oc32kh3ph1", "ic64ih5oc2kh3ph1", "ic64ih28oc64kh3ph1"
NCHW = "--stag=abx --dtag=abx ic16ih16oc32kh1"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (DEPTHWISE, "dwconv_3x3"),
        (f"--skip-impl=dwconv_3x3 {DEPTHWISE}", "dwconv_wide"),
        (f"--impl=dwconv {DEPTHWISE}", "dwconv"),
        (f"--impl=dwconv_3 {DEPTHWISE}", "dwconv_3x3"),
        ("g32ic32ih14oc32kh5ph2", "dwconv_wide"),
        (NARROW, "conv_dot"),
        (f"--skip-impl=conv_dot {NARROW}", "conv_brgemm"),
        (NCHW, "conv_nchw"),
        (f"--skip-impl=nchw {NCHW}", "conv_brgemm"),
        (f"--alg=auto {DENSE}", "winograd"),
        (f"--alg=auto --skip-impl=wino {DENSE}", "conv_brgemm"),
        (f"--dir=BWD_WB {DEPTHWISE}", "bwd_weights_dwconv_3x3"),
        (f"--dir=BWD_WB --impl=bwd_weights_dwconv {DEPTHWISE}", "bwd_weights_dwconv"),
        (f"--attr-post-ops=dw:k3s1p1 --skip-impl=conv_dot {NARROW}", "conv_brgemm"),
    ],
)
def test_the_first_that_has_no_reason_and_passes_the_filter_runs(checker, text, name):
    ((_, outcome),) = checker.outcomes("conv", text)
    assert (outcome.status, outcome.plan.split(";")[0]) == ("PASSED", name)


@pytest.mark.parametrize(
    "text",
    [
        f"--skip-impl=dw {DEPTHWISE}",
        f"--impl=dwconv {DENSE}",
        f"--impl=matmul {DENSE}",
        f"--alg=wino --skip-impl=wino {DENSE}",
        "--impl=conv_brgemm mb0ic4ih4oc4kh1",
    ],
)
def test_a_filter_that_leaves_nothing_skips_the_problem(checker, text):
    ((_, outcome),) = checker.outcomes("conv", text)
    assert (outcome.status, outcome.reason) == ("SKIPPED", "Skip-impl option hit")


def test_verbose_gives_the_reasons_of_those_before():
    shown = " ".join(dnnbench("conv", DENSE, "--mode=C", "-v").out.split())
    assert (
        "not run winograd: Winograd should be faster here; --alg auto allows it. "
        "conv_nchw: dst is not abx. conv_phases: it takes strided backward data, without groups. "
        "dwconv_nchw, dwconv_3x3_bytes, dwconv_3x3, dwconv_wide, dwconv: it is not depthwise. "
        "conv_dot: the outputs fill more than a vector. conv_padded: it serves a matrix unit. "
        "conv_by_tap: its pixels share their taps."
    ) in shown


def built(cache):
    return [path.name.split("-")[0] for path in cache.glob("builds/*.so")]


def test_one_problem_builds_what_it_needs(tmp_path, quick_builds):
    environment, shape = {"DNNBENCH_CACHE_DIR": str(tmp_path)}, "ic4iw4oc32kw1"
    assert jsonl("conv", shape, "--mode=C", env=environment).statuses == ["PASSED"]
    assert built(tmp_path).count("brgemm") == 1
    assert not {"epilogue", "reorder", "dwconv"} & set(built(tmp_path))


def test_tables_cross_into_c_by_the_names_of_their_fields():
    ffi, owned = kernel_tree(KERNELS).ffi, []
    runs = table(steps=np.array([5, 6]), offset=7, first_step=np.array([1, 2]), tail=0)
    (args,) = new_structs(ffi, "conv_args", [{"runs": runs}], owned)
    assert (args.runs[1].offset, args.runs[1].first_step, args.runs[1].steps) == (7, 2, 6)
    with pytest.raises(Unsupported, match="brgemm_run"):
        new_structs(ffi, "conv_args", [{"runs": table(steps=np.arange(2), offset=7)}], owned)


def test_binary_sums_reach_f32_without_a_second_pass(checker):
    ((_, outcome),) = checker.outcomes("binconv", "ic64ih6oc64kh3ph1")
    assert outcome.status == "PASSED" and "second pass" not in (outcome.notes or "")
