"""The gate's verdicts on simulated rounds, and the command on real ones and on files."""

import csv
import json
import random
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dnnbench.cli import dispatch
from dnnbench.compare.gate import CONFIRMING_ROUNDS, SCREENING_ROUNDS, Gate
from dnnbench.compare.rounds import Rounds
from dnnbench.compare.statistics import confirmed
from dnnbench.core.settings import Settings
from dnnbench.runner.request import Request
from dnnbench.runner.result_files import read_results
from tests.helpers import dnnbench, jsonl

SAMPLE = Path(__file__).parents[1] / "data/results_v1.jsonl"
RESULT = replace(
    read_results(SAMPLE)[0],
    status="PASSED",
    reason=None,
    speedup=None,
    time_median_ms=1.0,
    time_spread=0.02,
)
SET = "driver: conv\nproblems: [{name: tail, desc: mb1ic8ih6oc20kh3}]\n"
QUICK = ("--fill=exact", "--max-ms-per-prb=10", "--threads=1")


def simulated(speedup_of, problems):
    """`speedup_of(index, round)` gives a ratio, or a status that the new side ends with."""

    def run_round(number, items):
        for index, _ in items:
            base, outcome = (
                replace(RESULT, index=index, name=f"l{index}"),
                speedup_of(index, number),
            )
            field = "status" if isinstance(outcome, str) else "speedup"
            yield base, replace(base, **{field: outcome})

    gate = Gate(run_round, 0.05, lambda text: None)
    gate.check([(index, None) for index in range(problems)])
    gate.time()
    return gate.comparisons()


def noisy(seed, truths):
    generator = random.Random(seed)

    def speedup_of(index, number):
        wild = generator.random() < 0.1
        return truths.get(index, 1) * generator.lognormvariate(0, 0.3 if wild else 0.05)

    return speedup_of


@pytest.mark.sweep
def test_noise_alone_raises_no_alarm():
    verdicts = {each.verdict for seed in range(10) for each in simulated(noisy(seed, {}), 30)}
    assert verdicts == {"same", "inconclusive"}


@pytest.mark.parametrize("seed", range(3))
def test_changes_are_confirmed_and_named(seed):
    found = simulated(noisy(seed, {3: 0.8, 7: 1.3}), 30)
    changed = [(c.name, c.verdict, c.regressed) for c in found if c.verdict in ("slower", "faster")]
    assert changed == [("l3", "slower", True), ("l7", "faster", False)]
    assert found[3].speedup_low < 0.8 < found[3].speedup_high
    assert found[3].rounds == CONFIRMING_ROUNDS


def test_a_bad_spell_during_screening_is_not_believed():
    first, _ = simulated(lambda index, number: 0.5 if number <= 12 else 1.0, 1)
    assert (first.verdict, first.speedup) == ("same", 1)


def test_a_sure_change_under_the_threshold_is_the_same():
    *problems, mean = simulated(lambda index, number: 0.97, 3)
    assert {(each.verdict, each.rounds) for each in problems} == {("same", SCREENING_ROUNDS)}
    assert (mean.kind, mean.verdict) == ("mean", "same")


def test_the_mean_has_a_verdict_of_its_own():
    *_, mean = simulated(lambda index, number: 0.9 + index / 100 + number / 1e4, 3)
    assert (mean.problem, mean.verdict, mean.regressed) == ("geometric mean", "slower", True)


def test_a_crash_while_timing_is_a_new_failure():
    found = simulated(lambda index, number: "CRASHED" if (index, number) == (1, 4) else 1.0, 2)
    assert [(each.verdict, each.regressed) for each in found[:2]] == [("same", 0), ("failing", 1)]


def test_holms_correction():
    # Eight of one sign have a chance of 1/128: enough alone, and not as one of two tests.
    eight = [0.9 - step / 100 for step in range(8)]
    assert confirmed({"a": eight}) == {"a"}
    assert confirmed({"a": eight, "b": [1.0] * 8}) == set()


def test_the_sides_swap_places_between_rounds():
    times, opened = {"base": 1.0, "new": 2.0}, []

    class Executor:
        def __init__(self, request):
            opened.append(request.backends)

        begin = close = lambda *_: None

        def run(self, items):
            first, last = opened[-1]
            speedup = times[last] / times[first]
            yield (
                None,
                [replace(RESULT, backend=first, speedup=speedup), replace(RESULT, backend=last)],
            )

    rounds = Rounds(Request(Settings(), ("base", "new"), frozenset(), None, 1), None, Executor)
    pairs = [pair for number in (1, 2) for pair in rounds(number, [])]
    assert opened == [("new", "base"), ("base", "new")]
    assert [(base.backend, new.backend, new.speedup) for base, new in pairs] == [
        ("base", "new", 0.5)
    ] * 2


@pytest.mark.parametrize(("speedup", "verdict", "code"), [(1.01, "same", 0), (0.8, "slower", 1)])
def test_a_real_gate(write, monkeypatch, capsys, speedup, verdict, code):
    """The check and the first timed round are real. Only the ratios are not this machine's."""
    real_round, pairs = Rounds.__call__, []

    def scripted_round(rounds, number, items):
        if number < 2:
            pairs[:] = real_round(rounds, number, items)
        for base, new in pairs:
            assert base.time_median_ms and new.speedup
            yield base, replace(new, speedup=speedup + number / 1e4)

    monkeypatch.setattr(Rounds, "__call__", scripted_round)
    write({"set.yaml": SET})
    arguments = ["compare", "--base=native", "--new=native", "set.yaml", *QUICK, "--format=jsonl"]
    assert dispatch([*arguments, "-ogate.xml", "-ogate.csv"]) == code
    first, mean = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["verdict"], mean["verdict"]) == (verdict, verdict)
    assert first["problem"] == "mb1ic8ih6oc20oh4kh3ph0" and first["paired"]
    assert speedup < first["speedup_low"] < first["speedup"] < first["speedup_high"]
    assert ElementTree.parse("gate.xml").getroot().get("failures") == str(2 * code)
    rows = csv.DictReader(Path("gate.csv").read_text().splitlines())
    assert [row["verdict"] for row in rows] == [verdict] * 2


def test_only_a_new_failure_fails_the_gate(write, planted):
    write({"set.yaml": SET})
    faulty = planted("conv/gemm.c", "i < task->end_strip", "i + 1 < task->end_strip")
    for base, new, code, verdict in (
        ("native", faulty, 1, "failing"),
        (faulty, "native", 0, "fixed"),
        (faulty, faulty, 0, "broken"),
    ):
        done = jsonl("compare", f"--base={base}", f"--new={new}", "set.yaml", *QUICK)
        assert (done.code, [each["verdict"] for each in done.records]) == (code, [verdict])
        assert "values of dst are wrong" in done.records[0]["reason"]


def test_a_stopped_gate_does_not_read_as_a_pass(write, planted):
    write({"set.yaml": SET + "---\ndriver: prelu\nproblems: ['2x3:1x3']"})
    new = f"--new={planted('prelu/prelu.c', '#include', 'oops')}"
    done = dnnbench("compare", "--base=native", new, "set.yaml", *QUICK, "--jobs=1", "-ogate.xml")
    assert done.code == 2 and "Incomplete" in done.out
    assert ElementTree.parse("gate.xml").getroot().get("errors") == "1"


def test_a_problem_that_the_base_has_no_kernel_for_is_added(write, planted):
    write({"set.yaml": "driver: prelu\nproblems: ['2x3:1x3']"})
    base = planted("prelu/prelu.c", "", "")
    Path(base.removeprefix("native:"), "prelu/prelu.c").unlink()
    done = jsonl("compare", f"--base={base}", "--new=native", "set.yaml", *QUICK)
    assert (done.code, done.records[0]["verdict"]) == (3, "added")


def saved(name, *changes):
    records = [
        vars(replace(RESULT, index=i, side=0, sides=1, **each)) for i, each in enumerate(changes)
    ]
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def test_files_are_matched_by_problem(write):
    old = saved("old.jsonl", *({"problem": name} for name in "abcde"))
    new = saved(
        "new.jsonl",
        {"problem": "e", "time_median_ms": 1.2, "time_spread": 0.9}, {"problem": "f"},
        {"problem": "b", "time_median_ms": 1.5}, {"problem": "a", "time_median_ms": 1.03},
        {"problem": "c", "time_median_ms": 0.5},
    )  # fmt: skip
    done = jsonl("compare", old, new)
    assert {each["problem"]: each["verdict"] for each in done.records[:-1]} == {
        "a": "same", "b": "slower", "c": "faster", "d": "lost", "e": "inconclusive", "f": "added",
    }  # fmt: skip
    assert "unpaired" in done.err and "differ in" not in done.err
    assert done.code == 1 and [e["problem"] for e in done.records if e["regressed"]] == ["d"]
    lenient = "compare", old, new, "--allow-lost"
    assert dnnbench(*lenient).code == 0 and dnnbench(*lenient, "--strict").code == 1
    assert dnnbench(*lenient, "--strict", "--threshold=60%").code == 0


def test_files_from_other_conditions_and_with_a_new_failure(write):
    name = "<b>|*x*"
    old = saved("old.jsonl", {"name": name})
    change = {"name": name, "status": "FAILED", "reason": "wrong", "threads": 99, "cpu": "Other"}
    done = dnnbench(
        "compare", old, saved("new.jsonl", change), "--format=markdown", "-o", "out.xml"
    )
    assert done.code == 1 and r"| &lt;b&gt;\|\*x\* | failing |" in done.out
    assert "their CPU" in done.err and "their threads" in done.err and "compiler" not in done.err
    assert ElementTree.parse("out.xml").find(".//testcase[failure]").get("name") == name


def test_a_sweep_is_matched_target_by_target(write):
    one, two = {"threads": 1, "time_median_ms": 2.0}, {"threads": 2}
    done = jsonl("compare", saved("old.jsonl", one, two), saved("new.jsonl", two, one))
    assert [each["speedup"] for each in done.records] == [1, 1, 1]


def test_backends_of_one_kind_are_told_apart(write):
    fast, slow = {"backend": "native:a"}, {"backend": "native:b", "time_median_ms": 2.0}
    done = jsonl("compare", saved("old.jsonl", fast, slow), saved("new.jsonl", slow))
    assert [each["verdict"] for each in done.records] == ["same", "lost", "same"]


def test_an_unchecked_run_fixes_nothing(write):
    files = saved("old.jsonl", {"status": "FAILED"}), saved("new.jsonl", {"status": "EXECUTED"})
    assert jsonl("compare", *files).records[0]["verdict"] == "inconclusive"


def test_a_released_result_file_compares():
    assert {each["verdict"] for each in jsonl("compare", SAMPLE, SAMPLE).records} == {"same"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resnet50", "give --base and --new"),
        ("--base=native resnet50", "give both"),
        ("--base=native,onednn --new=native resnet50", "one backend"),
        ("--base=native --new=native:nowhere resnet50", "not a kernel tree"),
        ("--threshold=-1 a.jsonl a.jsonl", "percentage"),
        ("a.jsonl missing.jsonl", "cannot read missing.jsonl"),
        ("a.jsonl empty.jsonl", "holds no result"),
        ("a.jsonl a.jsonl -o a.jsonl", "both read and written"),
        ("a.jsonl a.jsonl --mb=2", "--mb is for a run"),
    ],
)
def test_bad_usage(write, arguments, message):
    write({"a.jsonl": SAMPLE.read_text(), "empty.jsonl": ""})
    done = dnnbench("compare", *arguments.split())
    assert done.code == 2 and message in done.err


def test_a_repro_line_keeps_the_base_of_rope_from_that_of_the_gate():
    gate = "--base=native", "--new=native", "--driver=rope", "--mode=C"
    (first,) = dnnbench("compare", "--format=jsonl", *gate, "--", "--base=500", "1x2x3x8").records
    (again,) = dnnbench("compare", "--format=jsonl", *first["repro"].split()[2:]).records
    assert first["problem"] == again["problem"] == "--base=500 1x2x3x8"
