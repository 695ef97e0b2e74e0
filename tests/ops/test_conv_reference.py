"""The fills, and the reference against oneDNN."""

import numpy as np
import pytest

from dnnbench.core.postops import BINARY
from dnnbench.spec.sampler import ELTWISE
from tests.helpers import ONEDNN, needs_onednn, problem

SMALL = "mb2ic5ih6oc7kh3ph1"


def reference(text, fill="real"):
    conv = problem(text)
    inputs = conv.fill(fill, 0)
    with np.errstate(all="ignore"):
        return inputs["src"], conv.reference(inputs)["dst"].value


def test_the_real_fill_reaches_past_2_to_the_24():
    _, dst = reference("--dir=FWD_I --dt=s8:s8:s32 mb1ic4096ih1oc4kh1")
    assert dst.max() > 2**24


def test_the_hard_fill_leaves_most_results_finite():
    src, dst = reference("mb2ic16ih12oc16kh3ph1", "hard")
    assert np.isnan(src).any() and np.isinf(src).any()
    assert ((src != 0) & (np.abs(src) < 2**-126)).any()
    assert 0.5 < np.isfinite(dst).mean() < 1


@needs_onednn
@pytest.mark.parametrize("direction", ["FWD_B", "BWD_D", "BWD_WB"])
def test_onednn_passes_every_direction(checker, direction):
    shapes = "ic3ih9oc17kh3sh2ph1 g2ic8iw9oc12kw3dw1pw2 g17ic17ih7oc17kh3ph1 ic16id4oc24kd1"
    checker.passes("conv", f"--dir={direction} {shapes}", backend=ONEDNN, fills=("exact", "real"))


@needs_onednn
def test_onednn_passes_the_post_ops(checker):
    # oneDNN's pow gives other special values than C's for a negative base.
    eltwise = [op for op in ELTWISE if op not in ("pow:0.5:1.5", "pow:1:-2")]
    others = ["sum:0.5+relu", "prelu:per_oc", "scale_shift", "mul:s8:per_tensor"]
    chains = ",".join([*eltwise, *(f"{op}:f32:per_oc" for op in BINARY), *others])
    # On AVX-512, oneDNN 3.2 cannot generate a comparison for a partial vector of channels.
    whole = "mb2ic5ih6oc16kh3ph1"
    text = f"--attr-post-ops={chains} {whole} --attr-post-ops=relu+dw:k3s2p1+relu ic16ih8oc32kh1"
    checker.passes("conv", text, backend=ONEDNN, fills=("exact", "real"))


@needs_onednn
def test_a_kernel_that_onednn_cannot_generate_costs_only_its_problem(checker):
    text = f"--attr-post-ops=eq:f32:per_oc,add:f32:per_oc {SMALL}"
    _, (_, after) = checker.outcomes("conv", text, backend=ONEDNN, fills=("exact",))
    assert after.status == "PASSED"


@needs_onednn
def test_onednn_passes_quantization_on_the_exact_fill(checker):
    text = (
        "--dt=u8:s8:u8,s8:s8:s8,u8:s8:s32,s8:s8:f32 --attr-post-ops=,sum:0.5+relu "
        "--attr-scales=,src:common:0.25+wei:per_oc+dst:common:2 "
        f"--attr-zero-points=,src:common:2+dst:common:1 {SMALL} g8ic8ih6oc8kh3ph1"
    )
    checker.passes("conv", text, backend=ONEDNN, fills=("exact",))
