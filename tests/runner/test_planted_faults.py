"""A checker is worth what it catches."""

import numpy as np
import pytest

from dnnbench.runner.check import compare
from tests.helpers import SKIPPED_TAIL, jsonl, problem

pytestmark = pytest.mark.usefixtures("quick_builds")

GEMM = "conv/gemm.c"
TASK = "const conv_task *task = &args->tasks[task_index];"
SHAPE = "mb1ic24ih9oc35kh3ph1"
DST = "((float *)args->epilogue.dst.data.base)"
BF16 = "return (word_vector)((vi)vf_broadcast(from) & -65536);"

FAULTS = {
    "a wrong border": (
        GEMM, "call->a_rows =", "call->end_runs -= strip->tap_class == 0;\ncall->a_rows =",
        "FAILED", "exact fill: 35 of 2835 values of dst are wrong; at [0, 0, 8, 8]",
    ),
    "a skipped tail": (*SKIPPED_TAIL, "FAILED", "it is nan"),
    "an unwritten output": (
        GEMM, TASK, TASK + " if (task->first_pixel == 0) return;", "FAILED", "it is nan",
    ),
    "an overrun": (GEMM, TASK, f"{TASK} {DST}[35 * 81] = 0;", "CRASHED", "SIGSEGV"),
    "an underrun": (GEMM, TASK, f"{TASK} {DST}[-1] = 0;", "FAILED", "before the start of dst"),
    "a changed input": (
        GEMM, TASK, TASK + " args->src.base[0] = 1;", "FAILED", "changed its input src",
    ),
    "inputs cut to bf16": (
        "ukernel/arithmetic.h", "return vf_broadcast(from);", BF16, "FAILED", "real fill",
    ),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(planted, fault):
    *edit, status, reason = FAULTS[fault]
    done = jsonl("conv", SHAPE, "--mode=C", f"--backend={planted(*edit)},native")
    assert done.code == 1
    assert done.statuses == [status, "PASSED"]
    assert reason in done.records[0]["reason"]


def test_dirty_padding_is_caught(planted):
    backend = planted("reorder/spans.h", "bytes = span.count *", "bytes = (span.count - 1) *")
    (record,) = jsonl("conv", SHAPE, "--dtag=aBx16b", "--mode=C", f"--backend={backend}").records
    assert "the padding of dst is not zero" in record["reason"]


def test_a_crash_costs_one_problem(planted):
    backend = planted(GEMM, TASK, TASK + " if (args->panels->channels == 3) __builtin_trap();")
    done = jsonl(
        "conv", "ic4ih6oc2kh3", "ic4ih6oc3kh3", "ic4ih6oc4kh3", "--mode=F", "--backend", backend
    )
    assert done.statuses == ["EXECUTED", "CRASHED", "EXECUTED"]
    repro = done.records[1]["repro"]
    assert repro in done.err
    assert jsonl(*repro.split()[1:]).statuses == ["CRASHED"]


@pytest.mark.sweep
def test_a_hang_costs_one_problem(planted):
    backend = planted(GEMM, TASK, TASK + ' while (args->panels->channels == 3) __asm__("");')
    done = jsonl(
        "conv", "ic4ih6oc3kh3", "ic4ih6oc4kh3", "--mode=C", "--timeout=5", "--backend", backend
    )
    assert (done.code, done.statuses) == (1, ["TIMEOUT", "PASSED"])


def complaint(text, fill, spoil):
    """Checks what the reference gives for spoiled inputs against what it gives for sound ones."""
    conv = problem(text)
    inputs = conv.fill(fill, 0)
    spoiled = conv.reference({name: spoil(values) for name, values in inputs.items()})
    return compare("", spoiled[conv.result].value, conv.reference(inputs)[conv.result]).complaint


@pytest.mark.parametrize(
    "text",
    ["mb1ic2048ih3oc16kh3ph1", "--alg=wino mb1ic512ih7oc16kh3ph1", "--dir=BWD_W mb8ic4ih56oc8kh1"],
)
def test_long_sums_still_show_a_loss_of_precision(text):
    def to_ten_bits(values):
        return values.astype(np.float16).astype(np.float32)

    assert complaint(text, "real", to_ten_bits)
    assert not complaint(text, "real", lambda values: values)


def test_an_integer_sum_may_not_be_off_by_one():
    conv = problem("--dir=FWD_I --dt=s8:s8:s32 mb1ic4096ih1oc4kh1")
    expected = conv.reference(conv.fill("real", 0))["dst"]
    assert compare("dst", expected.value + (expected.value > 2**24), expected).complaint


@pytest.mark.parametrize(
    "text",
    [
        "--alg=wino mb1ic16ih4oc8kh3ph1",
        "--alg=wino mb1ic16ih12oc8kh3ph1",
        "--alg=wino mb2ic64ih30oc8kh5ph2",
        "--attr-post-ops=clip:-1e9:1e9 mb1ic16ih2oc8kh3ph1",
    ],
)
def test_special_values_leave_most_outputs_to_a_bound(text):
    conv = problem(text)
    with np.errstate(all="ignore"):
        expected = conv.reference(conv.fill("hard", 0))["dst"]
        verdict = compare("dst", np.zeros_like(expected.value), expected)
    free = 0 if expected.free is None else expected.free.sum()
    assert verdict.complaint and verdict.checked == expected.value.size - free > 2 * free
