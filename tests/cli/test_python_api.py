"""dnnbench.run"""

from pathlib import Path

import pytest

import dnnbench
from tests.helpers import jsonl


def test_it_gives_the_records_of_jsonl(write):
    records = dnnbench.run(
        "matmul", "2x8:8x3", dt=["f32", "bf16"], bia_dt="f32", bia_mask=2, mode="C", no_tuned=True,
        seed=None, output=[Path("a.csv"), "b.jsonl"],
    )  # fmt: skip
    assert [(each["status"], each["dt"][:3]) for each in records] == [
        ("PASSED", "f32"),
        ("PASSED", "bf1"),
    ]
    assert list(records[0]) == list(jsonl("merge", "b.jsonl").records[0]) and Path("a.csv").exists()


def test_a_failure_is_a_record():
    (record,) = dnnbench.run("matmul", "2x8:7x3", mode="C")
    assert record["status"] == "INVALID_ARGUMENTS"


def test_a_command_with_a_driver_and_a_repeated_option():
    records = dnnbench.run("random", "conv", count=3, where=["kh=1", "oc<3"], mode="L")
    assert [(each["dims"]["kh"], each["dims"]["oc"] < 3) for each in records] == [(1, True)] * 3


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["matmull"], {}, "did you mean 'matmul'"),
        (["matmul", "2x8:8x3"], {"bakend": "x"}, "did you mean 'backend'"),
        (["matmul", "2x8:8x3"], {"dt": "f31"}, "f31"),
        (["matmul"], {}, "give a descriptor"),
    ],
)
def test_bad_input_raises(arguments, options, message):
    with pytest.raises(dnnbench.InputError, match=message):
        dnnbench.run(*arguments, **options)
