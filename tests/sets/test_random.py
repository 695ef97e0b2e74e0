"""`dnnbench random`"""

from itertools import product
from statistics import median

import pytest

from dnnbench.core.dtypes import FLOATS, MINIFLOATS
from dnnbench.core.errors import InputError
from dnnbench.sets.overrides import Overrides
from dnnbench.sets.random import RandomSource
from dnnbench.spec import DRIVERS, find_driver
from tests.helpers import entries, jsonl


def problems(driver, count, seed=0, is_model_sized=False, **texts):
    source = RandomSource(find_driver(driver), count, seed, is_model_sized, Overrides(texts))
    return [entry.problem for entry in entries(source)]


@pytest.mark.parametrize("driver", DRIVERS)
def test_they_are_valid_and_follow_the_seed(driver):
    found = problems(driver, 300)
    for each in found:
        each.validate()
    assert len(set(found)) > 290 and found[:20] == problems(driver, 20) != problems(driver, 20, 1)


@pytest.mark.parametrize("driver", DRIVERS)
def test_model_sizes_are_valid_and_larger(driver):
    found = problems(driver, 100, 0, True)
    for each in found:
        each.validate()
    assert median(each.ops for each in found) > 20 * median(p.ops for p in problems(driver, 100))
    assert max(each.bytes for each in found) < 1 << 30 and len(set(found)) > 90
    assert found[:20] == problems(driver, 20, 0, True) != problems(driver, 20, 1, True)


@pytest.mark.parametrize("driver", ["conv", "binconv"])
def test_model_sized_convolutions_are_brief_enough_to_time(driver):
    assert all(2e5 <= each.shape.ops <= 4e9 for each in problems(driver, 100, 0, True))


def test_the_command_lists_model_sizes():
    done = jsonl("random", "bnorm", "--sizes=model", "--count=5", "--seed=3", "--mode=L")
    assert done.statuses == ["LISTED"] * 5
    assert [r["problem"] for r in done.records] == list(map(str, problems("bnorm", 5, 3, True)))


def test_they_have_every_form_of_winograd():
    found = [each for each in problems("conv", 400) if each.algorithm == "wino"]
    assert {each.result for each in found} == {"dst", "diff_src", "diff_wei"}
    assert {len(each.shape.axes) for each in found} == {1, 2, 3}
    axes = [axis for each in found for axis in each.shape.axes]
    assert any(axis.stride > 1 for axis in axes) and any(axis.dilation for axis in axes)
    assert {(p.is_float, p.wino_tile is None) for p in found} == {*product((False, True), repeat=2)}


def test_a_deconvolution_has_winograd_with_strides_only_backward():
    found = [each for each in problems("deconv", 400) if each.algorithm == "wino"]
    strided = [each for each in found if any(axis.stride > 1 for axis in each.shape.axes)]
    assert {each.result for each in strided} == {"diff_src", "diff_wei"}


def test_they_favour_edges():
    found = problems("conv", 400)
    axes = [axis for each in found for axis in each.shape.axes]
    assert any(axis.padding > axis.span for axis in axes)
    assert any(axis.stride > axis.span > 1 for axis in axes)
    assert any(len({axis.dilation for axis in each.shape.axes}) > 1 for each in found)
    assert any(each.shape.groups == 7 and not each.shape.is_depthwise for each in found)
    assert any(len(each.attributes.post_ops) >= 6 for each in found)
    assert {each.types[0] for each in found} == {*FLOATS, *MINIFLOATS, "u8", "s8", "s16", "s32"}


def test_an_option_fixes_a_choice_and_they_stay_valid():
    for each in problems("conv", 50, dt="u8:s8:u8"):
        each.validate()
        assert each.types == ("u8", "s8", "u8")


def test_the_command():
    done = jsonl("random", "prelu", "--count=7", "--seed=3", "--sdt=f32")
    assert done.statuses == ["PASSED"] * 7 and done.records[0]["time_min_ms"] is None
    assert [r["problem"] for r in done.records] == list(
        map(str, problems("prelu", 7, 3, sdt="f32"))
    )


def aimed(driver, *where):
    return entries(RandomSource(find_driver(driver), 20, 0, False, Overrides(), where))


@pytest.mark.parametrize(
    ("driver", "where", "holds"),
    [
        ("conv", ("kh=1", "oc < 16"), lambda d: d["kh"] == 1 and d["oc"] < 16),
        ("conv", ("oc=200", "kw=7,11"), lambda d: d["oc"] == 200 and d["kw"] in (7, 11)),
        ("pool", ("ih=iw", "rank=4"), lambda d: d["ih"] == d["iw"] and "id" not in d),
        ("matmul", ("n%16=0", "m!=1"), lambda d: d["n"] % 16 == 0 and d["m"] != 1),
        ("binary", ("d1>=1000",), lambda d: d["d1"] >= 1000),
    ],
)  # fmt: skip
def test_where_aims_the_search(driver, where, holds):
    problems = [entry.problem for entry in aimed(driver, *where)]
    assert len(set(problems)) == 20 and all(holds(each.named_dims()) for each in problems)


def test_where_takes_an_option_too():
    assert {entry.problem.direction for entry in aimed("ip", "dir=BWD_D")} == {"BWD_D"}


@pytest.mark.parametrize(
    ("where", "message"),
    [("kh", "one comparison"), ("khh=1", "did you mean 'kh'"), ("exit(1)=0", "one comparison"),
     ("oc%0=1", "oc%0"), ("oc<1,2", "take a list")],
)  # fmt: skip
def test_a_bad_condition(where, message):
    with pytest.raises(InputError, match=message):
        aimed("conv", where)
