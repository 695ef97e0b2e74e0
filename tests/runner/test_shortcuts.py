"""The default check fails cheap shortcuts, and passes results that are right."""

import pytest

from tests.helpers import jsonl

pytestmark = pytest.mark.usefixtures("write")


def outcome(write, body, *command):
    write({"kernel.py": f"import numpy as np\n{body}"})
    (record,) = jsonl(*command, "--backend=plugin:kernel.py").records
    return record["status"], record["reason"]


@pytest.mark.parametrize("dims", ["1x10", "64x1000"])
@pytest.mark.parametrize(("shift", "status"), [("0", "FAILED"), ("x.max(1)[:, None]", "PASSED")])
def test_a_softmax_must_subtract_its_maximum(write, dims, shift, status):
    body = (
        f"def run(problem, src):\n x = src; e = np.exp(x - {shift}); return e / e.sum(1)[:, None]"
    )
    assert outcome(write, body, "softmax", "--mode=C", dims)[0] == status


@pytest.mark.parametrize("sizes", ["iw10ow6", "iw700ow999"])
@pytest.mark.parametrize(("shift", "status"), [(0.5, "PASSED"), (0.501, "FAILED")])
def test_a_resampling_may_find_its_places_exactly(write, sizes, shift, status):
    body = f"""def run(problem, src):
    size, results = src.size, problem.shapes["dst"][2]
    places = (np.arange(results) + 0.5) * size / results - {shift}
    return np.interp(places, np.arange(size), src.ravel()).reshape(1, 1, -1)"""
    command = "resampling", "--alg=linear", "--mode=C", f"mb1ic1{sizes}"
    assert outcome(write, body, *command)[0] == status
