import pytest

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.core.quantization import SCALES, ZERO_POINTS
from tests.helpers import problem


@pytest.mark.parametrize(
    ("option", "text", "dims"),
    [
        (SCALES, "wei:common:2", (1, 1)),
        (SCALES, "wei:per_dim_1:bf16", (1, 48)),
        (SCALES, "wei:3:f32:32x1", (4, 48)),
        (SCALES, "src:per_tensor:e8m0:1x16", (128, 3)),
        (ZERO_POINTS, "wei:per_dim_01:u4:64x1", (2, 48)),
    ],
)
def test_masks_and_groups_give_the_number_of_values(option, text, dims):
    (quantizer,) = parsed = option.parse(text)
    assert quantizer.dims((128, 48)) == dims
    assert option.show(parsed) == text


@pytest.mark.parametrize("groups", ["48x1", "1x1x1", "0x1", "2y1", "32x", "32x1:4"])
def test_groups_that_do_not_fit_are_refused(groups):
    with pytest.raises(InputError):
        SCALES.parse(f"wei:3:f32:{groups}")[0].validate_groups((128, 48))


def test_convolution_says_that_it_takes_no_groups():
    with pytest.raises(Unsupported, match="no groups"):
        problem("--dt=u8:s8:u8 --attr-scales=wei:per_oc:f32:2x1 ic4ih4oc4kh1").validate()
