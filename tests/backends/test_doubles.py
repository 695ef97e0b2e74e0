"""eltwise and softmax in f64."""

import numpy as np
import pytest

from dnnbench.core.postops import ELTWISE, ELTWISE_DST
from dnnbench.runner.check import compare
from tests.backends.test_plugin_kinds import EXAMPLES
from tests.helpers import problem


def test_every_function_and_derivative(checker):
    smooth = ",".join(name for name in (*ELTWISE, *ELTWISE_DST) if name != "round")
    text = f"--dt=f64 --alg=round 5x67 --dir=FWD_I,BWD_D --alpha=0.3 --beta=0.5 --alg={smooth} 5x67"
    checker.passes("eltwise", f"{text} --alg=tanh --inplace=true --tag=aBx8b 3x16x1001")


def test_softmax_along_rows_and_columns(checker):
    text = (
        "--sdt=f64 --ddt=f64 --dir=FWD_I,BWD_D --axis=0,1 "
        "--alg=SOFTMAX,LOGSOFTMAX,SOFTMAX_INF_AS_ZERO --inplace=true 35x37 "
        "--alg=SOFTMAX --stag=aBx8b 5x16x301 --inplace=false --stag=abx --ddt=f32,bf16 35x37"
    )
    checker.passes("softmax", text)


@pytest.mark.parametrize(
    ("driver", "text"),
    [
        ("eltwise", "--dt=f64 --alg=relu 9x70"),
        ("eltwise", "--dt=f64 --alg=tanh 9x70"),
        ("softmax", "--sdt=f64 --ddt=f64 9x70"),
    ],
)
def test_results_with_the_digits_of_f32_fail(driver, text):
    asked = problem(text, driver)
    expected = asked.reference(asked.fill("real", 0))["dst"]
    assert compare("dst", expected.value, expected).errors == 0
    cut = expected.value.astype(np.float32).astype(float)
    assert compare("dst", cut, expected).errors > 0.9 * np.count_nonzero(cut)


@pytest.mark.parametrize(
    ("text", "backend", "reason"),
    [
        ("--attr-post-ops=relu", "native", "without post-ops"),
        ("--dtag=axb", "native", "tensors of one layout"),
        ("--stag=aBx8b", "native", "without padding"),
        ("", f"plugin:{EXAMPLES}/softmax.py", "f64 is not implemented on this backend"),
    ],
)
def test_what_is_not_implemented_says_so(checker, text, backend, reason):
    ((_, outcome),) = checker.outcomes("softmax", f"--sdt=f64 {text} 2x3x5", backend=backend)
    assert outcome.status == "SKIPPED" and reason in outcome.reason
