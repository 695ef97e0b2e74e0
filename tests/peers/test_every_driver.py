"""Each peer that a driver's folder maps must agree with its reference."""

import re

import pytest

from dnnbench.sets.overrides import Overrides
from dnnbench.sets.random import RandomSource
from dnnbench.spec import DRIVERS, find_driver, part_of
from tests.helpers import ONEDNN, entries
from tests.peers.gguf_models import GGML

PEERS = {"onednn": ONEDNN, "torch": "torch", "onnx": "onnxruntime", "ggml": GGML}
# What every peer has: inference in f32, on plain layouts, without attributes.
PLAIN = {
    **dict.fromkeys(("dt", "sdt", "ddt", "ss_dt"), "f32"),
    **dict.fromkeys(("tag", "stag", "dtag"), "abx"),
    **dict.fromkeys(("attr-post-ops", "attr-scales", "attr-zero-points"), ""),
    "dir": "FWD_I",
}


@pytest.mark.parametrize(
    ("driver", "part"),
    [
        (driver, part)
        for part in PEERS
        for driver in DRIVERS
        if PEERS[part] and part_of(driver, part)
    ],
)
@pytest.mark.xdist_group("runtimes")
def test_random_problems_pass(checker, driver, part):
    # ggml can express few of them, and its GELU has a test of its own.
    source = RandomSource(
        find_driver(driver), 60 if part == "ggml" else 20, 3, False, Overrides(PLAIN)
    )
    text = " --reset ".join(str(each.problem) for each in entries(source))
    found = checker.outcomes(driver, text, backend=PEERS[part], fills=("exact",))
    found = [(p, each) for p, each in found if part != "ggml" or "gelu_tanh" not in p]
    assert [(p, each.reason) for p, each in found if each.status not in ("PASSED", "SKIPPED")] == []
    # The release of the `onednn` extra has no group normalization, and no fused attention.
    too_old = re.compile("lacks dnnl_|oneDNN 3.2.0 does not fuse")
    assert any(each.status == "PASSED" or too_old.search(each.reason) for _, each in found)
