import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.helpers import problem


@pytest.mark.parametrize("fill", ["exact", "real"])
@pytest.mark.parametrize("slopes", ["1x6x1x1", "1x1x1x1", "2x1x3x1", "2x6x3x6"])
def test_the_reference_agrees_with_pytorch(slopes, fill):
    forward, backward = (
        problem(f"--dir={d} 2x6x3x6:{slopes}", "prelu") for d in ("FWD_D", "BWD_DW")
    )
    inputs = backward.fill(fill, 0)
    src, wei, diff_dst = (
        torch.tensor(inputs[n], dtype=torch.double) for n in ("src", "wei", "diff_dst")
    )
    each = wei.requires_grad_().expand(src.shape).flatten()
    dst = functional.prelu(src.requires_grad_().reshape(1, -1), each).reshape(src.shape)
    dst.backward(diff_dst)
    with np.errstate(all="ignore"):
        ours = forward.reference(inputs) | backward.reference(inputs)
    for name, theirs in (("dst", dst.detach()), ("diff_src", src.grad), ("diff_wei", wei.grad)):
        np.testing.assert_allclose(ours[name].value, theirs, rtol=2e-7)
