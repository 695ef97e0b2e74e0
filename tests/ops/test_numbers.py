"""Numbers of a problem that a model gives: a normalization's epsilon, and odd zero points."""

import numpy as np
import pytest

from dnnbench.core.errors import InputError
from dnnbench.core.quantization import ADDED_AFTER_ROUNDING
from tests.helpers import problem


@pytest.mark.parametrize(("option", "epsilon"), [("", 1 / 16), ("--eps=1e-05 ", 1e-5)])
def test_the_epsilon_of_lnorm(checker, option, epsilon):
    text = f"--dir=FWD_I {option}1x2"
    norm = problem(text, "lnorm")
    found = norm.reference({"src": np.float32([[-0.01, 0.01]])})["dst"].value
    assert found[0, 1] == pytest.approx(0.01 / (1e-4 + epsilon) ** 0.5)
    assert str(norm) == text and ("eps" in "".join(norm.words(canonical=True))) == bool(option)
    checker.passed("lnorm", f"--dir=FWD_D,BWD_DW --flags=CH,CM {option}16x40")


def test_an_epsilon_is_not_negative():
    with pytest.raises(InputError, match="not negative"):
        problem("--eps=-1 4x4", "lnorm")


@pytest.mark.parametrize(
    ("order", "wanted"), [({}, [58, 60]), ({ADDED_AFTER_ROUNDING: np.array(1)}, [59, 59])]
)
def test_a_tie_has_one_right_value_in_each_order(order, wanted):
    text = "--ddt=u8 --attr-scales=dst:common:2 --attr-zero-points=dst:common:1 2"
    inputs = {"src": [115, 117], "dst_scale": [2], "dst_zero_point": [1]}
    given = {name: np.float32(values) for name, values in inputs.items()} | order
    expected = problem(text, "reorder").reference(given)["dst"]
    assert expected.low.tolist() == expected.high.tolist() == wanted
