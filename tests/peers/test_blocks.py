"""Block weights against the gguf package, ggml and ONNX Runtime."""

import os
import shutil

import gguf
import numpy as np
import pytest

from dnnbench.core.dtypes import BLOCK_TYPES
from dnnbench.ops.matmul.blocks import decoded
from tests.backends.test_blocks import ALL_TYPES
from tests.helpers import jsonl, problem
from tests.peers.gguf_models import GGML


@pytest.mark.parametrize("dtype", BLOCK_TYPES)
@pytest.mark.parametrize("fill", ["exact", "real", "hard"])
def test_the_reference_dequantizes_as_the_package_does(dtype, fill):
    rows = problem(f"--dt=f32:{dtype}:f32 1x512:512x9", "matmul").fill(fill, 0)["wei"]
    theirs = gguf.dequantize(rows, gguf.GGMLQuantizationType[dtype.upper()])
    np.testing.assert_allclose(decoded(rows, dtype).values(), theirs, rtol=0, atol=2e-6)
    assert theirs.std() > 0.1


def test_ggml_s_kernels_pass(checker):
    text = f"{ALL_TYPES} --src-quant=q8,any 1x512:512x16 13x256:256x19"
    assert len(checker.passes("matmul", text, backend=GGML)) == 4 * len(BLOCK_TYPES)


@pytest.mark.parametrize(("mode", "status"), [("strict", "FAILED"), ("f16", "PASSED")])
def test_ggml_s_gelu_is_one_in_f16(checker, mode, status):
    text = (
        f"--dir=FWD_I --alg=gelu_tanh --attr-fpmath={mode} --attr-post-ops=mul:f32:per_tensor 8x99"
    )
    ((_, found),) = checker.outcomes("eltwise", text, backend=GGML, fills=("exact", "real"))
    assert (found.status, found.impl) == (status, "geglu")


def test_two_builds_meet_in_the_gate(tmp_path):
    prefix = GGML.removeprefix("ggml:")
    shutil.copytree(f"{prefix}/lib", tmp_path / "lib", True, copy_function=_link_or_copy)
    done = jsonl(
        "compare", f"--base={GGML}", f"--new=ggml:{tmp_path}", "--driver=matmul", "--mode=C",
        "--dt=f32:q4_k:f32", "2x256:256x8",
    )  # fmt: skip
    assert done.records[0]["verdict"] == "untimed"


def _link_or_copy(source, target):
    return shutil.copy(source, target) if "ggml" in source else os.symlink(source, target)


@pytest.mark.parametrize(
    "options",
    [
        "--dt=f32:s4:f32 --attr-scales=wei:per_ocic:f32:32x1",
        "--dt=f32:u4:f32 --attr-scales=wei:per_ocic:f32:128x1 "
        "--attr-zero-points=wei:per_ocic:u4:128x1",
    ],
)
@pytest.mark.xdist_group("runtimes")
def test_matmul_n_bits_rounds_as_we_do(checker, options):
    text = f"{options} --src-quant=q8 1x256:256x24 19x256:256x24"
    found = checker.passes("matmul", text, backend="onnxruntime", fills=("exact", "real"))
    assert set(found) == {"MatMulNBits"}
