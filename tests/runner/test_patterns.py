"""The words for where wrong values lie."""

import numpy as np
import pytest

from dnnbench.runner.patterns import patterns
from tests.helpers import problem

IMAGES = problem("mb6ic1ih9oc32kh1").dim_names("dst")
MATRICES = problem("6x32x9x4:6x32x4x9", "matmul").dim_names("dst")
at = np.s_


@pytest.mark.parametrize(
    ("axes", "place", "wanted"),
    [
        (IMAGES, at[:, -3:], ["only the last 3 channels (channels 29 to 31 of 32)"]),
        (IMAGES, at[..., -1], ["only the right border (1 wide)"]),
        (IMAGES, at[1::2], ["only every second image (1, 3, ...)"]),
        (IMAGES, at[:, np.arange(32) % 16 >= 8], ["only channels 8 to 15 of every 16"]),
        (IMAGES, at[2, :, ::4], ["only image 2 of 6", "only every 4th row (0, 4, ...)"]),
        (IMAGES, at[:, [3, 4, 9]], ["only among channels 3 to 9 of 32"]),
        (IMAGES, at[:], []),
        (MATRICES, at[..., -1], ["only the last column (column 8 of 9)"]),
        (MATRICES, at[1:3], ["only dim 0 indices 1 to 2 of 6"]),
    ],
)
def test_each_pattern(axes, place, wanted):
    wrong = np.zeros((6, 32, 9, 9), bool)
    wrong[place] = True
    assert list(patterns(wrong, axes)) == wanted
