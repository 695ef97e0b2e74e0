import platform
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch.nn import functional

from dnnbench.core.errors import InputError
from tests.generate import batch
from tests.helpers import dnnbench, jsonl, problem

SMALL = "ic37ih6oc9kh3ph1"


@pytest.mark.parametrize("pad", [0, 1, -1])
def test_the_reference_agrees_with_pytorch(pad):
    binconv = problem(f"--pad-value={pad} ic37ih9oc9kh3sh2ph2dh1", "binconv")
    inputs = binconv.fill("real", 0)
    src, wei = (torch.tensor(inputs[name], dtype=torch.double) for name in ("src", "wei"))
    assert set(src.unique().tolist()) == {-1, 1}
    theirs = functional.conv2d(functional.pad(src, [2] * 4, value=pad), wei, stride=2, dilation=2)
    np.testing.assert_array_equal(binconv.reference(inputs)["dst"].value, theirs)


def test_binarize_stores_the_comparison_with_its_polarity(tmp_path):
    for name, options in (("sums", []), ("bits", ["--attr-post-ops=binarize"])):
        assert dnnbench("binconv", SMALL, *options, "--mode=C", "--dump", tmp_path / name).code == 0
    sums = np.load(tmp_path / "sums/0/dst.npy")
    bits, threshold, polarity = (
        np.load(tmp_path / f"bits/0/{name}.npy") for name in ("dst", "post_op0", "post_op0_second")
    )
    np.testing.assert_array_equal(bits, np.where((sums > threshold) == polarity, 1, -1))
    assert set(polarity.ravel()) == {0, 1}


@pytest.mark.parametrize("threads", [1, 3, 64])
def test_random_problems(checker, threads):
    checker.passes("binconv", batch("binconv", 80, threads), threads=threads)


def test_counts_that_would_overflow_a_byte_or_a_half_word(checker):
    deep = "mb1ic248iw3oc70kw1 mb1ic252iw3oc70kw1 mb1ic7424ih3oc40kh3 mb1ic70000iw2oc3kw1"
    checker.passes("binconv", f"--dt=f32,s32 {deep}")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--attr-post-ops=binarize+relu", "must come last"),
        ("--attr-post-ops=sum+binarize", "sum cannot go with binarize"),
        ("--attr-post-ops=sum+relu+sum", "only one sum"),
        ("--attr-post-ops=dw:k3s1p1+binarize", "not both"),
        ("--dt=bin --attr-post-ops=sum", "sum cannot go with binarize"),
        ("--dt=f32 --attr-post-ops=binarize", "needs binconv with --dt=bin"),
        ("--pad-value=2", "out of range"),
    ],
)
def test_an_impossible_chain_is_refused_with_its_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        problem(f"{options} {SMALL}", "binconv").validate()


def test_tables_say_gops():
    assert "GOPS" in dnnbench("binconv", SMALL, "--mode=F").out
    assert "GOPS" in dnnbench("conv", SMALL, "--dt=u8:s8:u8", "--mode=F").out


@pytest.mark.skipif(
    not find_spec("openvino") or platform.machine() != "x86_64",
    reason="needs the openvino extra, whose binary kernel is for x86",
)
def test_openvino_gives_the_same_results():
    options = ["--pad-value=0,1,-1", "--backend=native,openvino", "--fix-times-per-prb=2"]
    done = jsonl("binconv", "mb1ic64ih14oc48kh3ph1", *options)
    assert done.statuses == ["PASSED"] * 6
    assert all(record["speedup"] > 0 for record in done.records[::2])
