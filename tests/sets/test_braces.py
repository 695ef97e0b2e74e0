"""Sweeps in a descriptor."""

import pytest

from dnnbench.core.errors import InputError
from dnnbench.sets.yaml_sets import YamlSource
from tests.helpers import entries, jsonl, parse


def sizes(found, *names):
    return [tuple(entry.problem.named_dims()[name] for name in names) for entry in found]


@pytest.mark.parametrize(
    ("braces", "values"),
    [
        ("{16,32}", [16, 32]), ("{2..4}", [2, 3, 4]), ("{8..30+8}", [8, 16, 24]),
        ("{3..24*2}", [3, 6, 12, 24]), ("{1,8..16*2,5}", [1, 8, 16, 5]),
    ],
)  # fmt: skip
def test_each_form(braces, values):
    assert sizes(parse("conv", f"ic4ih5oc{braces}kh1"), "oc") == [(each,) for each in values]


def test_braces_are_crossed_and_a_name_ties_them():
    found = parse("matmul", "{1,2}x{k=8,16}:{k}x3_nk{k}")
    assert sizes(found, "m", "k") == [(1, 8), (1, 16), (2, 8), (2, 16)]
    assert [entry.name for entry in found] == ["k8", "k16"] * 2


def test_braces_in_a_name_are_text():
    (entry,) = parse("conv", "ic4ih5oc4kh1n{1,2}")
    assert entry.name == "{1,2}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{1,2x4:4x4", "no partner"), ("{9..1}x4:4x4", "is empty"), ("{1..9*1}x4:4x4", "never"),
        ("{1..9+0}x4:4x4", "never"), ("{k}x4:4x4", "has no values"), ("{2**3}x4:4x4", "expected"),
        ("{k=1}x{k=2}:4x4", "a name once"), ("{1..9999}x4:4x{1..9999}", "10,000,000"),
        ("1x{4,5}:4x4", "src has 5 columns"),
    ],
)  # fmt: skip
def test_bad_sweeps(text, message):
    with pytest.raises(InputError, match=message):
        [entry.problem.validate() for entry in parse("matmul", text)]


def test_a_dimension_in_yaml_may_be_a_list(write):
    write({"s.yaml": "driver: conv\nproblems:\n  - {ic: 4, ih: [5, 6], oc: [2, 3], kh: 1}\n"})
    assert sizes(entries(YamlSource(["s.yaml"])), "iw", "oc") == [(5, 2), (5, 3), (6, 2), (6, 3)]


def test_records_have_the_dimensions_and_the_label():
    done = jsonl("matmul", "--mode=L", "--dt=bf16", "--label=mine", "{2,4}x8:8x3")
    assert [(r["dims"]["m"], r["dims"]["n"], r["dt"], r["label"]) for r in done.records] == [
        (2, 3, "bf16:bf16:bf16", "mine"),
        (4, 3, "bf16:bf16:bf16", "mine"),
    ]
