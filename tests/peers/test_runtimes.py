"""The backends for ONNX Runtime, PyTorch and OpenVINO."""

import os

import pytest

from tests.helpers import jsonl

RUNTIMES = ("onnxruntime", "torch", "openvino")
INT8 = "--reduce-range --attr-scales=src:common:0.5+wei:per_oc --attr-zero-points=src:common:3"
INFERENCE = [
    ("conv", "--dir=FWD_B --attr-post-ops=,sum+relu g2mb1ic32ih9oc32kh3sh2ph1"),
    ("conv", f"--dir=FWD_I --dt=u8:s8:u8,u8:s8:f32 {INT8} mb1ic16ih6oc16kh3ph1"),
    ("deconv", "--dir=FWD_B mb1ic8ih5oc6oh10kh4sh2ph1"),
    ("matmul", "--wtag=any,abc --attr-post-ops=,gelu_erf 2x5x24:1x24x16"),
    ("matmul", f"--dt=u8:s8:f32 {INT8} 5x64:64x16"),
    ("matmul", "--dt=f32:s8:f32 --attr-fpmath=strict:true --attr-scales=wei:per_oc 2x64:64x32"),
    ("ip", "--dir=FWD_B mb3ic20oc7"),
    ("prelu", "2x6x5x5:1x6x1x1"),
    ("pool", "--dir=FWD_I --alg=max,avg_p mb1ic16ih9oh5kh3sh2ph1"),
    ("softmax", "--dir=FWD_I --axis=2 2x3x40"),
    ("lnorm", "--dir=FWD_I --flags=CH 6x48"),
    ("eltwise", "--dir=FWD_I --alg=relu --alpha=0.25 3x50"),
    ("binary", "--alg=add,mul 2x8x5:1x8x1"),
    ("reorder", "--stag=abx --dtag=axb 2x8x5x3"),
    ("reduction", "--alg=mean 2x8x20:2x8x1"),
    ("resampling", "--dir=FWD_I --alg=nearest mb1ic4ih3oh6"),
    ("concat", "--stag=abx,axb 2x3x5:2x8x5"),
    ("sum", "--sdt=f32:f32:f32 --scales=1,0.5:2:-1 3x50"),
    ("lrn", "--dir=FWD_I ic16ih5 ic9iw7ls4alpha0.1k2"),
    ("shuffle", "--group=3 --axis=1,2 2x12x6"),
]


@pytest.mark.parametrize("backend", RUNTIMES)
@pytest.mark.xdist_group("runtimes")
def test_each_driver_passes(checker, backend):
    for driver, text in INFERENCE:
        assert all(checker.passes(driver, text, backend=backend, fills=("exact", "real")))


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.xdist_group("runtimes")
def test_forms_that_are_written_for_each_runtime(checker, backend):
    nibbles = "--dt=f32:s4:f32,f32:u4:f32 --attr-fpmath=strict:true --attr-scales=,wei:per_oc"
    for driver, text in [
        ("matmul", f"{nibbles} --attr-zero-points=wei:common:3 2x33:33x7"),
        ("lnorm", "--dir=FWD_I --flags=CM 6x48"),
        ("gnorm", "--dir=FWD_I --flags=CH g2mb2ic8ih5"),
    ]:
        assert all(checker.passes(driver, text, backend=backend, fills=("exact", "real")))


@pytest.mark.xdist_group("runtimes")
def test_pytorch_skips_bytes_whose_depth_would_crash_it(checker):
    ((_, outcome),) = checker.outcomes("matmul", "--dt=bf16:s8:bf16 4x40:40x16", backend="torch")
    assert outcome.status == "SKIPPED" and "16" in outcome.reason


def test_only_pytorch_has_gradients(checker):
    text = "--dir=BWD_D,BWD_WB mb2ic4ih6oc5kh3"
    checker.passed("conv", text, backend="torch", fills=("exact", "real"))
    reasons = {each.reason for _, each in checker.outcomes("conv", text, backend="onnxruntime")}
    assert reasons == {"ONNX has no backward passes"}


def test_they_are_timed_in_turns_and_record_what_ran():
    backends = f"--backend={','.join(RUNTIMES)},native"
    *peers, ours = jsonl("matmul", "--max-ms-per-prb=10", backends, "16x32:32x16").records
    assert ours["status"] == "PASSED" and ours["overhead_ms"] is None
    for each in peers:
        assert each["impl"] and each["backend_version"][0].isdigit()
        assert each["speedup"] > 0 and each["overhead_ms"] > 0


BYTES = "--attr-scales=src:common:0.5+wei:per_oc+dst:common:64 --attr-zero-points=src:common:-3"


@pytest.mark.parametrize(
    ("driver", "text", "kernel"),
    [
        ("conv", f"--dt=s8:s8:s8 {BYTES}+dst:common:-5 ic8ih6oc16kh3ph1", "QLinearConv"),
        ("conv", f"--dt=s8:s8:s8 {BYTES} --attr-post-ops=relu ic8ih6oc8kh1", "QLinearConv"),
        ("conv", "--dir=FWD_I --dt=u8:s8:s32 ic8ih6oc8kh3", "ConvInteger"),
        ("matmul", f"--dt=s8:s8:s8,s8:s8:f32 {BYTES} --reduce-range 5x64:64x16", "MatMul"),
        ("gnorm", "--dir=FWD_I --flags=CH g8mb2ic8ih5 g2mb2ic8ih5", "InstanceNormalization"),
        ("pool", "--dir=FWD_I --dt=u8 --alg=avg_np ic8ih9kh3sh2", "QLinearAveragePool"),
        ("resampling", "--dir=FWD_I ic4ih3iw5oh9ow10 ic4ih3oh7", "Resize"),
    ],
)  # fmt: skip
@pytest.mark.xdist_group("runtimes")
def test_onnxruntime_takes_the_kernels_that_it_takes_in_models(checker, driver, text, kernel):
    for impl in checker.passes(driver, text, backend="onnxruntime", fills=("exact", "real")):
        assert kernel in impl
        assert ("BitwiseXor" in impl) == ("--dt=s8" in text and os.uname().machine == "x86_64")
