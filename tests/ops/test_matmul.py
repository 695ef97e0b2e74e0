"""What matmul, ip and deconv problems mean."""

import numpy as np
import pytest

from dnnbench.core.errors import InputError, InputWarning, Unsupported
from dnnbench.spec import find_driver
from tests.helpers import parse, problem


@pytest.mark.parametrize(
    ("driver", "text", "cause"),
    [
        ("matmul", "2x3", "expected MxK:KxN"),
        ("matmul", "2x3:3x4:2x4", "expected MxK:KxN"),
        ("matmul", "3:3", "2 to 12 dimensions"),
        ("matmul", "2x3:1x3x4", "more dimensions than src"),
        ("matmul", "2x3:4x5", "3 columns, but wei has 4 rows"),
        ("matmul", "2x2x3:3x3x5", "each batch dimension"),
        ("matmul", "--attr-scales=wei:per_ocic:f32:32x1 2x48:48x5", "do not divide"),
        ("matmul", "--dt=f32:u4:f32 --attr-zero-points=wei:common:16:u4 2x4:4x6", "holds 0 to 15"),
        ("matmul", "--stag=ab --strides=4x1:: 2x4:4x6", "both a tag"),
        ("matmul", "--runtime_dims_masks=1 2x4:4x6", "two bit masks"),
        ("matmul", "--encoding=csc:: 2x4:4x6", "unknown encoding"),
        ("matmul", "--attr-dropout=2 2x4:4x6", "not from 0 to 1"),
        ("ip", "mb3ic4", "oc is missing"),
        ("ip", "--dir=BWD_DW ic3oc4", "no BWD_DW"),
        ("deconv", "ic3iw2oc4kw1pw1", "leaves no output"),
        ("deconv", "ic3iw2oc4ow9kw1pw0", "ow9 is too large for iw2"),
        ("deconv", "--alg=auto ic3iw2oc4kw1", "unknown algorithm"),
    ],
)
def test_bad_input_names_its_cause(driver, text, cause):
    with pytest.raises(InputError, match=cause):
        problem(text, driver).validate()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--encoding=csr+0.99::", "sparse"),
        ("--attr-dropout=0.5:7", "dropout"),
        ("--dt=f64", "f64"),
        ("--dt=u8:f32:f32", "not implemented for u8:f32:f32"),
        ("--runtime_dims_masks=1:0", "src has run-time dimensions"),
        ("--stag=ab --runtime_dims_masks=2:0", "only one factor"),
        ("--dt=f4_e2m1 --attr-scales=dst:mx:e8m0:1x32", "the kernel computes"),
    ],
)
def test_what_is_skipped_says_why(options, reason):
    with pytest.raises(Unsupported, match=reason):
        problem(f"{options} 2x32:32x32", "matmul").validate()


def test_masks_without_a_bias_give_one_problem():
    found = parse("matmul", "--bia-dt=undef,f32 --bia_mask=1,2,3 2x3:3x4")
    biases = [entry.problem.tensors.get("bias") for entry in found]
    assert [each and each.dims for each in biases] == [None, (2, 1), (1, 4), (2, 4)]


@pytest.mark.parametrize(
    ("driver", "shape"), [("ip", "ic3oc4"), ("conv", "ic3ih4oc4kh1"), ("binary", "2x3:2x3")]
)
def test_the_third_number_of_an_eltwise_op_is_ignored_with_a_warning(driver, shape):
    with pytest.warns(InputWarning, match=r"\+linear:0.75 would apply it"):
        typed = problem(f"--attr-post-ops=relu:0.5:0:0.75 {shape}", driver)
    assert typed == problem(f"--attr-post-ops=relu:0.5 {shape}", driver)


def test_only_weights_with_a_tag_are_an_activation():
    for driver, shape in (("matmul", "2x3:3x4"), ("ip", "ic3oc4")):
        assert problem(shape, driver).activations == ("src",)
        assert problem(f"--wtag=ba {shape}", driver).activations == ("src", "wei")


def test_grouped_scales_and_zero_points_by_hand():
    text = "--dt=f32:u4:f32 --attr-scales=wei:per_ocic:f32:2x1 --attr-zero-points=wei:per_oc:u4"
    inputs = {
        "src": np.array([[1, 2, 3, 4]], "f4"),
        "wei": np.array([[1, 15], [2, 0], [3, 8], [4, 9]], "u1"),
        "wei_scale": np.array([[1, 0.5], [2, 0.25]], "f4"),
        "wei_zero_point": np.array([[1, 8]], "u1"),
    }
    (dst,) = problem(f"{text} 1x4:4x2", "matmul").reference(inputs).values()
    assert dst.low.tolist() == dst.high.tolist() == [[2 + 2 * 18, -9 / 2 + 1]]


@pytest.mark.parametrize("types", ["f32", "s8:s8:s8", "f8_e4m3", "f4_e2m1", "f32:u4:f32"])
@pytest.mark.parametrize("fill", ["exact", "real", "hard"])
def test_fills_leave_most_results_worth_checking(types, fill):
    scales = "--attr-scales=wei:per_oc" * types.startswith("s8")
    product = problem(f"--dt={types} {scales} 24x512:512x40", "matmul")
    with np.errstate(all="ignore"):
        (dst,) = product.reference(product.fill(fill, 0)).values()
    assert np.isfinite(dst.value).mean() > 0.7 and (dst.free is None or dst.free.mean() < 0.3)
    if fill != "hard":
        assert np.unique(dst.value, return_counts=True)[1].max() < 0.4 * dst.value.size
    if fill == "exact":
        assert np.array_equal(dst.low, dst.high)


def test_a_deconvolution_counts_the_taps_that_land_inside():
    assert problem("mb1ic2iw3oc5kw4sw2pw1", "deconv").ops == 2 * 2 * 5 * (3 * 4 - 2)


@pytest.mark.parametrize(
    ("driver", "text"),
    [("matmul", "3x5x7:1x7x9"), ("ip", "mb3ic4ih2oc5"), ("deconv", "ic4ih5oc6kh4sh2ph1")],
)
def test_smaller_problems_lead_down_to_one_product(driver, text):
    def is_valid(each):
        try:
            each.validate()
        except InputError:
            return False
        return each.ops > 0

    smallest = problem(text, driver)
    while smaller := next(filter(is_valid, find_driver(driver).smaller(smallest)), None):
        smallest = smaller
    assert smallest.ops == 2
