import re
from pathlib import Path

import pytest

from dnnbench.core.errors import InputError
from dnnbench.sets.overrides import Overrides
from tests.helpers import parse

pytestmark = pytest.mark.filterwarnings("ignore::dnnbench.core.errors.InputWarning")
SMALL = "ic4ih6oc8oh4kh3ph0"


def texts(words, overrides=None):
    return [str(entry.problem) for entry in parse("conv", words, overrides)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff--mb=3\r\nic4ih6oc8kh3\r\n",
        "# note\r--mb=3\ric4ih6oc8kh3\r",
        "\t--mb=3\t\n\n\u00a0IC4IH6OC8KH3   # note",
        "--skip-impl=ref \\\n--mb=3 ic4ih6oc8kh3",
        "--skip-impl=ref\\\n--mb='3' ic4ih6oc8kh3",
    ],
)
def test_files_as_people_save_them(text, write):
    write({"a": text})
    assert texts("--batch=a") == [f"mb3{SMALL}"]


def test_other_encodings_are_named(write):
    write({"a": "ic4ih6oc8kh3".encode("utf-16"), "b": "ic4ih6oc8kh3".encode("utf-16-le")})
    for name in "ab":
        with pytest.raises(InputError, match="not UTF-8"):
            texts(f"--batch={name}")


def test_an_error_names_file_line_and_token(write):
    write({"a": "--batch=b", "b": "ic4ih6oc8kh3\n\n--dri=FWD_D\n"})
    with pytest.raises(InputError, match=re.escape("b:3: --dri=FWD_D") + ".*did you mean '--dir'"):
        texts("--batch=a")


def test_the_command_line_overrides_a_file(write):
    write({"a": "--reset --mb=2,4 --dir=FWD_I ic4ih6oc8kh3"})
    assert texts("--batch=a", Overrides({"mb": "5"})) == [f"--dir=FWD_I mb5{SMALL}"]


def test_a_sibling_comes_before_an_earlier_folder(write):
    write({"s/a": "--batch=b", "s/b": f"mb3{SMALL}", "t/a": "--batch=b", "t/b": f"mb4{SMALL}"})
    assert texts("--batch=s/a --batch=t/a") == [f"mb3{SMALL}", f"mb4{SMALL}"]


def test_match_goes_on_after_a_miss():
    assert texts(f"--match=BWD --dir=BWD_D,FWD_D,BWD_W {SMALL}") == [
        f"--dir=BWD_D {SMALL}",
        f"--dir=BWD_W {SMALL}",
    ]


@pytest.mark.parametrize(
    ("leaf", "levels", "cause"), [(SMALL, 30, "10,000,000"), (SMALL, 40, "32 deep")]
)
def test_nested_files_are_bounded(leaf, levels, cause, write):
    write({f"f{i}": f"--batch=f{i + 1} " * 2 for i in range(levels)} | {f"f{levels}": leaf})
    with pytest.raises(InputError, match=cause):
        texts("--batch=f0")


def test_a_billion_empty_includes_are_passed_over(write):
    write({f"f{i}": f"--batch=f{i + 1} " * 2 for i in range(30)} | {"f30": "# nothing"})
    assert texts(f"--batch=f0 {SMALL}") == [SMALL]


def test_a_huge_file_is_refused(write):
    with Path("a").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(InputError, match="64 MiB"):
        texts("--batch=a")


def test_an_empty_item_of_a_hint_is_its_default():
    texts = [str(entry.problem) for entry in parse("conv", "--attr-fpmath=,bf16 ic4ih6oc8kh3")]
    assert [text.partition("ic4")[0] for text in texts] == ["", "--attr-fpmath=bf16 "]


@pytest.mark.parametrize(
    ("old", "today"),
    [
        ("""--attr="post_ops='relu'" """, "--attr-post-ops=relu"),
        ("--attr=post_ops='sum:0.5;gelu;';", "--attr-post-ops=sum:0.5+gelu_tanh"),
        ("--attr-post-ops='sum;relu'", "--attr-post-ops=sum+relu"),
        (
            "--attr=irmode=nearest;oscale=common:2.25;post_ops='relu'",
            "--attr-oscale=common:2.25 --attr-post-ops=relu",
        ),
        ("--attr=zero_points=src:1_dst:-2*", "--attr-zero-points=src:common:1+dst:common:-2"),
        ("--attr=post_ops='relu' --attr=", ""),
    ],
)
def test_the_attr_option_of_onednn_1(old, today):
    ours, theirs = (parse("conv", f"--dt=u8:s8:u8 {each} ic4ih6oc8kh3") for each in (old, today))
    assert [entry.problem for entry in ours] == [entry.problem for entry in theirs]


def test_benchdnns_own_batches_are_found_through_a_variable(write, monkeypatch):
    write({"inputs/conv/shapes_basic": "ic4ih6oc8kh3"})
    with pytest.raises(InputError, match="set DNNBENCH_INPUTS"):
        parse("conv", "--batch=shapes_basic")
    for folder in ("inputs", "inputs/conv"):
        monkeypatch.setenv("DNNBENCH_INPUTS", folder)
        assert len(parse("conv", "--batch=shapes_basic")) == 1
