"""Imported layers of bytes, on the runtimes."""

import pytest

from tests.helpers import jsonl


@pytest.mark.parametrize("dtype", ["s8", "u8"])
def test_a_sum_with_zero_points_keeps_the_runtime_s_kernel(dtype):
    scales = "--attr-scales=src:common:0.0239261+src1:common:0.0238127"
    options = f"--sdt={dtype} --ddt={dtype} {scales} --attr-post-ops=linear:68.3934:-157.393"
    done = jsonl("binary", "--mode=C", "--backend=onnxruntime", *options.split(), "8x64:8x64")
    assert [(each["status"], each["impl"]) for each in done.records] == [("PASSED", "QLinearAdd")]


@pytest.mark.parametrize(
    "problem",
    ["reorder --ddt=u8 64x100", "conv --dir=FWD_I --dt=u8:s8:u8 mb1ic4ih8oc16kh3"],
)
def test_each_runtime_rounds_ties_in_its_own_order(problem):
    odd = "--attr-scales=dst:common:2", "--attr-zero-points=dst:common:1", "--fill=exact"
    done = jsonl(*problem.split(), "--mode=C", "--backend=native,onnxruntime,openvino", *odd)
    assert done.statuses == ["PASSED"] * 3
