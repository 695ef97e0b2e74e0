"""Tuned plans: the search, the file, and their use in later runs."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from dnnbench.backends import parse_backends
from dnnbench.backends.native.backend import knobs_of
from dnnbench.core.errors import InputError
from dnnbench.core.settings import Settings
from dnnbench.core.tuned import DEFAULT_FILE, Key, TunedPlans, store
from dnnbench.runner.request import Request
from dnnbench.runner.result_files import read_results
from dnnbench.spec import DRIVERS
from dnnbench.toolchain.machine import detect_machine
from dnnbench.tune.search import Tuner
from tests.backends.test_memory_bound import LARGE
from tests.generate import batch
from tests.helpers import dnnbench, jsonl, parse
from tests.isa.workload import MEMORY_BOUND

DATA = Path(__file__).parents[1] / "data"
RESULT = replace(read_results(DATA / "results_v1.jsonl")[0], status="PASSED", speedup=None)
PROBLEM = "mb1ic8ih9oc40oh9kh3ph1"
KNOBS = {"a": (1, 2, 3), "b": (1, 2)}


def tuned(speedup_of, stored=()):
    """`speedup_of(choices, is_confirming)` gives a ratio, or None for a wrong result."""

    class Executor:
        def __init__(self, request):
            self.request = request

        begin = close = lambda *_: None

        def run(self, items):
            ((_, entry),), settings = items, self.request.settings
            ratio = speedup_of(dict(entry.choices), settings.fills != ("real",))
            sides = [RESULT, RESULT if ratio else replace(RESULT, status="FAILED")]
            if self.request.backends[0].takes_tuning:
                sides, ratio = sides[::-1], ratio and 1 / ratio
            if ratio and settings.times:
                ends = dict.fromkeys(("speedup", "speedup_low", "speedup_high"), 1 / ratio)
                sides[0] = replace(sides[0], **ends)
            yield entry, sides

    (native,) = parse_backends("native")
    request = Request(Settings(max_ms=1), (replace(native, takes_tuning=False), native), None, 1, 1)
    entry = replace(parse("conv", PROBLEM)[0], choices=stored)
    return Tuner(request, None, Executor).tune(entry, KNOBS, seconds=1000)


def test_the_search_combines_knobs():
    found = tuned(lambda c, _: 1 + 0.1 * (c.get("b") == 2) + 0.2 * (c == {"a": 3, "b": 2}))
    assert (found.choices, found.speedup) == ((("a", 3), ("b", 2)), pytest.approx(1.3))


def test_a_stored_plan_goes_only_if_it_is_wrong_or_surely_slower():
    stored = (("a", 3), ("b", 2))
    assert tuned(lambda choices, _: 1.2 if choices == dict(stored) else 1, stored).choices == stored
    assert tuned(lambda *_: 0.9, stored).refutes_stored
    assert tuned(lambda *_: None, stored).refutes_stored
    noisy = tuned(lambda _, is_confirming: 1.2 if is_confirming else 0.5, stored)
    assert not noisy.refutes_stored and not tuned(lambda *_: 1, stored).refutes_stored


def test_a_wrong_candidate_never_wins():
    found = tuned(lambda choices, _: None if choices.get("a") == 1 else 1.0)
    assert found.choices == () and [choices for choices, _ in found.failures] == [(("a", 1),)]


@pytest.mark.parametrize("later", [0.99, None])
def test_a_winner_must_be_confirmed(later):
    assert tuned(lambda choices, is_confirming: later if is_confirming else 2.0).choices == ()


# The memory-bound drivers share their knobs, so one of each loop nest stands for all.
@pytest.mark.parametrize("driver", [*DRIVERS[: -len(MEMORY_BOUND)], "binary", "softmax", "pool"])
@pytest.mark.sweep
def test_any_choices_give_right_results(checker, driver):
    chance, (target,) = random.Random(0), detect_machine().targets((), [2])

    def choose(problem):
        knobs = knobs_of(problem, target).items()
        return tuple((name, chance.choice(values)) for name, values in knobs)

    if driver in MEMORY_BOUND:
        text = LARGE[driver]
    else:
        text = batch(driver, 120 if driver == "conv" else 15, seed=5)
    impls = checker.passes(driver, text, fills=("real",), choose=choose)
    assert sum(impl.endswith("+tuned") for impl in impls) > len(impls) / 2


def key(threads=2, **changes):
    machine = detect_machine()
    return Key(machine.cpu, machine.isas()[-1].name, threads, "conv", PROBLEM)._replace(**changes)


def test_later_runs_use_a_plan_only_on_its_target(write):
    choices = ((("pixels", 24), ("ranges", 2)), 1.1)
    store(Path(DEFAULT_FILE), {key(): choices, key(1, cpu="Another"): choices})
    command = ("conv", PROBLEM, "--mode=C", "--threads=1,2")
    for options, wanted in (((), [False, True]), (("--no-tuned",), [False, False])):
        done = jsonl(*command, *options)
        assert done.code == 0 and [r["impl"].endswith("+tuned") for r in done.records] == wanted
    Path(DEFAULT_FILE).rename("mine.json")
    repro = jsonl(*command, "--tuned=mine.json").records[1]["repro"]
    assert "+tuned" in jsonl(*repro.split()[1:]).out
    assert "+tuned" in jsonl(*command, env={"DNNBENCH_TUNED": "mine.json"}).out


def test_choices_that_this_release_lacks_are_passed_over(write):
    store(Path(DEFAULT_FILE), {key(): ((("vectors", 99), ("future", 1)), 1.1)})
    (record,) = jsonl("conv", PROBLEM, "--mode=C", "--threads=2").records
    assert record["status"] == "PASSED" and "does not apply" in record["notes"]


def test_version_1_opens_and_survives_an_update(tmp_path):
    path = tmp_path / "plans.json"
    path.write_bytes(
        b"\xef\xbb\xbf" + (DATA / "tuned_v1.json").read_bytes().replace(b"\n", b"\r\n")
    )
    before = TunedPlans.read(path).by_key
    assert list(before.values()) == [(("pixels", 96), ("vectors", 3))]
    store(path, {key(): ((("tasks", 4),), 1.2)})
    assert TunedPlans.read(path).by_key == {**before, key(): (("tasks", 4),)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD", "is not JSON"),
        ("[]", "not a file of tuned plans"),
        ('{"version": 2, "plans": []}', "newer dnnbench"),
        ('{"version": 1, "plans": [{"cpu": "x"}]}', "plan 1: isa is missing"),
    ],
)
def test_a_bad_file(tmp_path, text, message):
    (tmp_path / "plans.json").write_text(text)
    with pytest.raises(InputError, match=message):
        TunedPlans.read(tmp_path / "plans.json")


def test_the_command(write):
    write({"set.yaml": f"driver: conv\nproblems: [{{name: layer, desc: {PROBLEM}}}]"})
    done = dnnbench("tune", "set.yaml", "--budget=3s", "--max-ms-per-prb=10", "--threads=1")
    plans = json.loads(Path(DEFAULT_FILE).read_text())["plans"]
    assert done.code == 0 and done.out.startswith("layer") and f"stored {len(plans)}" in done.out
    assert all((plan["problem"], plan["threads"]) == (PROBLEM, 1) for plan in plans)
    assert dnnbench("tune", "set.yaml", "--backend=onednn").code == 2
