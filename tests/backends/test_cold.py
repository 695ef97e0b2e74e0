"""Weights as cold as a model leaves them."""

import pytest

from dnnbench.backends.cold import copies_needed, flushed_and_read, mode_for_model
from dnnbench.core.host import Caches, Target
from dnnbench.core.isa import ISAS
from dnnbench.toolchain.buffers import Buffer
from tests.helpers import jsonl

MIB = 1 << 20
TARGET = Target(ISAS["portable"], 2, Caches(32 << 10, MIB, 32 * MIB))


@pytest.mark.parametrize(("mebibytes", "mode"), [(1, "none"), (11, "l2"), (45, "wei")])
def test_a_model_leaves_its_weights_in_the_first_level_that_holds_them_all(mebibytes, mode):
    assert mode_for_model(mebibytes * MIB, TARGET) == mode


def test_copies_outgrow_the_caches_but_not_the_model():
    assert copies_needed("wei", MIB, TARGET) == 68
    assert copies_needed("l2", MIB, TARGET) == 8
    assert copies_needed("wei", MIB, TARGET, most_bytes=40 * MIB) == 40
    assert (
        copies_needed("wei", MIB, TARGET, seconds=0.01) == copies_needed("none", MIB, TARGET) == 1
    )


def test_weights_that_stay_in_the_last_cache_are_read_before_all_else():
    weights, data = Buffer("wei", 64), Buffer("src", 64)
    flushed, (first, filler, last) = flushed_and_read("l2", [weights], [data, weights])
    assert (flushed, first, last) == ([weights], weights, data) and filler.size > MIB // 4


@pytest.mark.parametrize(("size", "note"), [(1000, None), (1 << 40, "from memory")])
def test_the_set_of_a_model_is_timed_as_cold_as_that_model(write, size, note):
    head = f"driver: conv\nmodel: {{file: m.onnx, bytes: {size}}}"
    write({"set.yaml": f"{head}\nproblems: [ic4ih6oc8kh3]"})
    (record,) = jsonl("run", "set.yaml", "--mode=F").records
    notes = record["notes"] or ""
    assert record["model"] == "m.onnx" and (note in notes if note else "Its weights" not in notes)
