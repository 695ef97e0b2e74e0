import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnnbench.core.errors import InputError, InputWarning, Unsupported
from dnnbench.core.layout import Layout
from dnnbench.core.tags import parse_tag
from dnnbench.spec import DRIVERS
from dnnbench.spec.sampler import Sampler
from dnnbench.spec.window import parse_shape
from tests import generate
from tests.helpers import parse, problem

pytestmark = pytest.mark.filterwarnings("ignore::dnnbench.core.errors.InputWarning")
GOLDEN = [json.loads(line) for line in (Path(__file__).parents[1] / "data/conv_desc.jsonl").open()]
FIELDS = {
    "i": "input",
    "o": "output",
    "k": "kernel",
    "s": "stride",
    "p": "padding",
    "d": "dilation",
}


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["desc"])
def test_conv_descriptor_matches_benchdnn(case):
    shape, name = parse_shape(case["desc"])
    dims = case["dims"]
    assert str(shape) + (f"n{name}" if name else "") == case["short"]
    assert (shape.mb, shape.ic, shape.oc) == (dims["mb"], dims["ic"], dims["oc"])
    assert (shape.groups, shape.has_groups) == (dims["g"], dims["has_groups"])
    assert len(shape.axes) == dims["ndims"] - 2
    for letter, axis in zip("whd", reversed(shape.axes), strict=False):
        assert all(getattr(axis, field) == dims[key + letter] for key, field in FIELDS.items())
        assert axis.right_padding == dims[f"p{letter}_r"]
    assert shape.ops == case.get("ops_without_padding", case["ops"])
    if case["valid"]:
        shape.validate()
    else:
        with pytest.raises(InputError):
            shape.validate()


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("ic4ic9ih6oc8kh3", "ic is given twice"),
        ("ic4ih6oc8kh3nfoo_sh2ph1", "part of the name"),
        ("ic4ih6oc8kh3iw6kw3sh2", "sw stays 1"),
        ("ic4ih6oc8kh3ph1pw0", "pw0 is overwritten by ph"),
        ("ic4ih2oc8kh3sh2", "kernel is larger"),
        ("ic4ih9oh2oc8kh3", "negative padding"),
    ],
)
def test_surprising_descriptors_warn(text, warning):
    with pytest.warns(InputWarning, match=warning):
        parse_shape.__wrapped__(text)


def test_letter_case_does_not_matter():
    loud = "--DIR=fwd_i --dt=BF16 --stag=NCHW16C --attr-post-ops=RELU+ADD:F32:PER_OC IC4IH6OC8KH3"
    quiet = "--dir=FWD_I --dt=bf16 --stag=nChw16c --attr-post-ops=relu+add:f32:per_oc ic4ih6oc8kh3"
    assert problem(loud) == problem(quiet)


@pytest.mark.parametrize(
    ("tag", "dims", "strides", "blocks"),
    [
        ("abx", (2, 3, 4, 5), (60, 20, 5, 1), ()),
        ("nhwc", (2, 3, 4, 5), (60, 1, 15, 3), ()),
        ("xba", (2, 3, 4, 5), (1, 2, 30, 6), ()),
        ("aBx16b", (2, 17, 5), (160, 80, 16), ((1, 16),)),
        ("hwigo", (2, 3, 4, 5, 6), (3, 1, 6, 144, 24), ()),
        ("OIhw4i2o", (3, 5, 1, 1), (16, 8, 8, 8), ((1, 4), (0, 2))),
    ],
)
def test_tags_give_their_layout(tag, dims, strides, blocks):
    assert Layout.from_tag(dims, parse_tag(tag)) == Layout(dims, strides, blocks)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g3ic4ih6oc8kh3", "does not divide"),
        ("--dir=BWD_DW ic4ih6oc8kh3", "no BWD_DW"),
        ("--stag=ncdhw ic4ih6oc8kh3", "has 5 dimensions"),
        ("--strides=1x1x1x1:: ic4ih6oc8kh3", "overlap"),
        ("--stag=abx --strides=200x40x6x1:: ic4ih6oc8kh3", "both a tag"),
        ("--attr-post-ops=clip:6:0 ic4ih6oc8kh3", "lower bound"),
    ],
)
def test_meaningless_problems_say_why(text, cause):
    with pytest.raises(InputError, match=cause):
        problem(text).validate()


@pytest.mark.parametrize("options", ["--dt=f64", "--dt=u8:s8:u8 --dir=BWD_W", "--attr-dropout=0.5"])
def test_what_is_not_implemented_is_told_apart(options):
    with pytest.raises(Unsupported):
        problem(f"{options} ic4ih6oc8kh3").validate()


@pytest.mark.parametrize("driver", DRIVERS)
@given(seed=st.integers(0, 10**6))
def test_a_printed_problem_parses_back(driver, seed):
    original = problem(generate.line(driver, Sampler(seed)), driver)
    assert problem(str(original), driver) == original
    assert re.fullmatch(r"[\w:=+. -]+", str(original)), "it must need no quoting in a shell"


def test_numbers_keep_the_digits_that_a_repro_line_prints():
    with pytest.warns(InputWarning, match="rounded to six digits"):
        typed = problem("--attr-post-ops=linear:0.123456789:1e+8 ic4ih6oc8kh3")
    assert str(typed) == "--attr-post-ops=linear:0.123457:1e+08 ic4ih6oc8oh4kh3ph0"
    assert problem(str(typed)) == typed


@pytest.mark.parametrize("driver", DRIVERS)
@settings(max_examples=300)
@given(
    seed=st.integers(0, 10**6),
    place=st.floats(0, 1),
    cut=st.integers(0, 3),
    noise=st.text(max_size=3),
)
@pytest.mark.sweep
def test_damaged_input_gives_nothing_but_clean_errors(driver, seed, place, cut, noise):
    text = generate.line(driver, Sampler(seed))
    at = int(place * len(text))
    try:
        for entry in parse(driver, text[:at] + noise + text[at + cut :]):
            entry.problem.validate()
    except (InputError, Unsupported) as error:
        assert str(error)
