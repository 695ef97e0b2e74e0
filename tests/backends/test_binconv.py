import numpy as np
import pytest

from dnnbench.core.errors import InputError
from tests.generate import batch
from tests.helpers import dnnbench, problem

SMALL = "ic37ih6oc9kh3ph1"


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
@pytest.mark.sweep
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
