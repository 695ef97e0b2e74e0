from pathlib import Path

import pytest

from dnnbench.core.errors import InputError
from dnnbench.sets.overrides import Overrides
from dnnbench.sets.yaml_sets import YamlSource, builtin_sets
from tests.helpers import entries

SAMPLE = Path(__file__).parents[1] / "data/set_v1.yaml"
PROBLEM = "driver: conv\nproblems: [ic4ih6oc8kh3]\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, overrides=None, **others):
        for name, content in {"set": text, **others}.items():
            (tmp_path / f"{name}.yaml").write_bytes(content.encode())
        found = entries(YamlSource([str(tmp_path / "set.yaml")], overrides))
        return [(entry.name, entry.count, str(entry.problem)) for entry in found]

    return read_text


def test_the_first_format_still_reads(read):
    assert read(SAMPLE.read_text()) == [
        ("", 1, "--dir=FWD_I mb1ic64ih56oc256oh56kh1ph0"),
        ("", 1, "--dir=FWD_I mb8ic64ih56oc256oh56kh1ph0"),
        ("s1_3x3", 3, "--dir=FWD_I --attr-post-ops=relu mb4ic64ih56oc64oh56kh3ph1"),
        ("s2_reduce", 2, "--dir=FWD_I --dt=u8:s8:u8 mb1ic256ih56oc128oh56kh1ph0"),
        ("s2_reduce", 2, "--dir=FWD_I --dt=u8:s8:u8 mb8ic256ih56oc128oh56kh1ph0"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("  ", "\t"),
        lambda text: text.replace(": ", ":\N{NO-BREAK SPACE}"),
        lambda text: "---\n" + text.replace("\n", "  # note\n\n") + "---\n",
        lambda text: text.upper().replace("S1_3X3", "s1_3x3").replace("S2_REDUCE", "s2_reduce"),
    ],
)
def test_files_as_people_save_them(read, change):
    assert read(change(SAMPLE.read_text())) == read(SAMPLE.read_text())


def test_scalars_stay_text(read):
    names = ["11:11", "0x6", "no", "1e3", "010"]
    problems = "".join(f"  - name: {name}\n    desc: ic4ih6oc8kh3\n" for name in names)
    assert [name for name, _, _ in read(f"driver: conv\nproblems:\n{problems}")] == names


def test_later_options_win(read):
    inner = "driver: conv\noptions: {mb: 3, dir: FWD_I}\nproblems: [ic4ih6oc8kh3]"
    outer = "driver: conv\ninclude: [inner.yaml]\noptions: {mb: 4}"
    assert read(outer, inner=inner)[0][2] == "--dir=FWD_I mb4ic4ih6oc8oh4kh3ph0"
    assert read(outer, Overrides({"mb": "5"}), inner=inner)[0][2].startswith("--dir=FWD_I mb5")


def test_merge_keys_and_built_in_includes(read):
    text = (
        "driver: conv\ninclude: resnet50\nproblems:\n"
        "  - &base {ic: 4, oc: 8, ih: 6, kh: 3}\n  - {<<: *base, oc: 9}\n"
    )
    assert [text for _, _, text in read(text)[23:]] == ["ic4ih6oc8oh4kh3ph0", "ic4ih6oc9oh4kh3ph0"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PROBLEM + "problems: []", r"set.yaml:3: problems is given twice"),
        (PROBLEM + "optoins: {}", r"set.yaml:3: .*did you mean 'options'"),
        (PROBLEM + "options: {backend: plugin:x.c}", r"set.yaml:3: unknown key"),
        (PROBLEM + "options:\n  dt: fp32", r"set.yaml:4: .*did you mean 'f32'"),
        (PROBLEM + "options: {mb: []}", "empty list"),
        (PROBLEM + "include: [set.yaml]", "includes itself"),
        (PROBLEM + "include: [gone.yaml]", r"set.yaml:3: no such file"),
        ("problems: [ic4ih6oc8kh3]", "driver is missing"),
        ("driver: conv\nproblems:\n  - {desc: ic4ih6oc8kh3, ic: 5}", "not both"),
        ("driver: conv\nproblems:\n  - {ic: 4, oc: 8, ih: 6x6, kh: 3}", "ih: '6x6'"),
        ("driver: conv\nproblems:\n  - ic4ih6oc8", r"set.yaml:3: .*kh is missing"),
        ("driver: conv\nproblems:\n  - &a {<<: *a}", "set.yaml:3: a mapping merges itself"),
        (PROBLEM + "coverage: {share: -1}", "set.yaml:3: share: it must be finite"),
        ("driver: conv\nproblems: [a", "bad YAML"),
        ("driver: !!python/name:os.system conv", "no meaning"),
        ("--dir=FWD_I\nic4ih6oc8kh3", "for a batch file"),
        ("[" * 100 + "]" * 100, "nested more than"),
    ],
    ids=lambda text: text[-30:],
)
def test_errors_name_the_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_aliases_count_against_the_limit(read):
    minibatches = ", ".join(map(str, range(1, 5001)))
    first = f"&one {{desc: ic4ih6oc8kh3, options: {{mb: [{minibatches}]}}}}"
    with pytest.raises(InputError, match="10,000,000"):
        read(f"driver: conv\nproblems: [{first}{', *one' * 2000}]")


def test_merges_that_double_at_each_level_are_read_once(read):
    levels = "".join(f"  - &m{n + 1} {{<<: [*m{n}, *m{n}]}}\n" for n in range(100))
    assert len(read(f"driver: conv\nproblems:\n  - &m0 {{desc: ic4ih6oc8kh3}}\n{levels}")) == 101


@pytest.mark.parametrize("name", builtin_sets())
def test_built_in_sets_are_valid(name):
    found = entries(YamlSource([name]))
    assert found
    for entry in found:
        entry.problem.validate()


@pytest.mark.parametrize(("name", "layers"), [("resnet50", 53), ("mobilenet_v2", 52)])
def test_counts_add_up_to_the_networks(name, layers):
    assert sum(entry.count for entry in entries(YamlSource([name]))) == layers
