"""What must hold for any driver, from its declaration alone."""

from itertools import islice

import numpy as np
import pytest

from dnnbench.core.errors import InputError, Unsupported
from dnnbench.runner.check import compare
from dnnbench.sets.importing.workload import Workload
from dnnbench.sets.overrides import Overrides
from dnnbench.sets.random import RandomSource
from dnnbench.sets.yaml_sets import YamlSource
from dnnbench.spec import DRIVERS, find_driver
from tests.helpers import entries, parse

pytestmark = pytest.mark.parametrize("driver", DRIVERS)

FAULTS = {
    "one value is a tenth off": lambda right: _with_largest(right, 0.9),
    "one value is missing": lambda right: _with_largest(right, 0),
    "all lie one place further": lambda right: np.roll(right, 1),
}


def _with_largest(values, factor):
    changed = values.copy()
    changed.flat[np.abs(np.nan_to_num(values.astype(float), posinf=0, neginf=0)).argmax()] *= factor
    return changed


def drawn(driver, count):
    source = RandomSource(find_driver(driver), count, 11, False, Overrides())
    return [entry.problem for entry in entries(source)]


def examples(driver):
    return [entry.problem for entry in parse(driver, find_driver(driver).example)]


def test_the_example_of_its_help_is_valid(driver):
    assert examples(driver)
    for each in examples(driver):
        each.validate()


def test_its_problems_come_back_from_yaml(driver, tmp_path):
    problems, workload = list(dict.fromkeys(drawn(driver, 30))), Workload(keeps_values=True)
    for each in problems:
        workload.add(each)
    (tmp_path / "set.yaml").write_text(workload.as_yaml("drawn"))
    assert {e.problem for e in entries(YamlSource([str(tmp_path / "set.yaml")]))} == set(problems)


def test_its_problems_shrink(driver):
    def valid_and_smaller(problem):
        for each in problem.smaller():
            try:
                each.validate()
            except (InputError, Unsupported):
                continue
            if each.bytes < problem.bytes:
                yield each

    start = smallest = examples(driver)[0]
    while found := list(islice(valid_and_smaller(smallest), 1)):
        (smallest,) = found
    assert smallest.bytes < min(start.bytes, 2000)


@pytest.mark.parametrize("fault", FAULTS)
def test_its_check_passes_the_reference_and_fails_a_spoiled_result(driver, fault):
    """A few results, such as constant ones, cannot show a fault."""
    caught = []
    for problem in (each for each in drawn(driver, 12) if not each.is_empty):
        with np.errstate(all="ignore"):
            results = problem.reference(problem.fill("real", 0))
            name, expected = next(iter(results.items()))
            right = expected.value
            assert compare(name, right, expected).complaint is None
            if not np.array_equal(wrong := FAULTS[fault](right), right, equal_nan=True):
                caught.append(compare(name, wrong, expected).complaint is not None)
    assert len(caught) >= 6 and caught.count(False) <= 1
