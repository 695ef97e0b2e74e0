"""The derived bound passes right kernels, and fails near misses."""

import pytest

from tests.definitions.examples import FAULTS, NARROW, ORDERS, definition, plugin
from tests.helpers import jsonl

IN_NUMPY = [name for name in FAULTS if name != "swiglu"]


def with_backends(write, name, ways):
    write({f"{name}.py": definition(name)})
    write({f"way{n}.py": plugin(name, way) for n, way in enumerate(ways)})
    return (
        f"{name}.py",
        "--dt=f32,bf16",
        f"--backend={','.join(f'plugin:way{n}.py' for n in range(len(ways)))}",
    )


def check_verdicts(write, name):
    ways = (*ORDERS, NARROW, *FAULTS[name])
    done = jsonl("op", *with_backends(write, name, ways), "--mode=C")
    found = [(e["dt"], ways[e["side"]], e["status"], e["weakness"]) for e in done.records]
    assert found == [
        (dt, way, "PASSED" if way in ORDERS else "FAILED", None)
        for dt in ("f32", "bf16")
        for way in ways
    ]
    assert all("wrong" in each["reason"] for each in done.records if each["reason"])


@pytest.mark.parametrize("name", IN_NUMPY)
@pytest.mark.sweep
def test_two_orders_pass_and_three_near_misses_fail(write, name):
    check_verdicts(write, name)


@pytest.mark.parametrize("name", ["attention", "norm_to_int8", "cross_entropy"])
@pytest.mark.sweep
def test_no_right_kernel_fails_at_random_sizes(write, name):
    done = jsonl("random", "op", *with_backends(write, name, ORDERS), "--count=20")
    assert done.statuses == ["PASSED"] * 80
