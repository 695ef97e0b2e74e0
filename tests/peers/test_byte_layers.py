"""Imported layers of bytes, on the runtimes."""

import pytest

from tests.helpers import jsonl


@pytest.mark.parametrize("dtype", ["s8", "u8"])
def test_a_sum_with_zero_points_keeps_the_runtime_s_kernel(dtype):
    scales = "--attr-scales=src:common:0.0239261+src1:common:0.0238127"
    options = f"--sdt={dtype} --ddt={dtype} {scales} --attr-post-ops=linear:68.3934:-157.393"
    done = jsonl("binary", "--mode=C", "--backend=onnxruntime", *options.split(), "8x64:8x64")
    assert [(each["status"], each["impl"]) for each in done.records] == [("PASSED", "QLinearAdd")]
