import platform
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.helpers import jsonl, problem

SMALL = "ic37ih6oc9kh3ph1"


@pytest.mark.parametrize("pad", [0, 1, -1])
def test_the_reference_agrees_with_pytorch(pad):
    binconv = problem(f"--pad-value={pad} ic37ih9oc9kh3sh2ph2dh1", "binconv")
    inputs = binconv.fill("real", 0)
    src, wei = (torch.tensor(inputs[name], dtype=torch.double) for name in ("src", "wei"))
    assert set(src.unique().tolist()) == {-1, 1}
    theirs = functional.conv2d(functional.pad(src, [2] * 4, value=pad), wei, stride=2, dilation=2)
    np.testing.assert_array_equal(binconv.reference(inputs)["dst"].value, theirs)


@pytest.mark.skipif(
    not find_spec("openvino") or platform.machine() != "x86_64",
    reason="needs the openvino extra, whose binary kernel is for x86",
)
def test_openvino_gives_the_same_results():
    options = ["--pad-value=0,1,-1", "--backend=native,openvino", "--fix-times-per-prb=2"]
    done = jsonl("binconv", "mb1ic64ih14oc48kh3ph1", *options)
    assert done.statuses == ["PASSED"] * 6
    assert all(record["speedup"] > 0 for record in done.records[::2])
