"""`dnnbench history`"""

from dataclasses import replace

import pytest

from dnnbench.compare.history import history_of
from tests.helpers import dnnbench, jsonl
from tests.report.test_report import RESULT, SAMPLE, save


def runs(*times, **fields):
    """One a day, each of a commit of its own. A time of None is a failure."""
    return [
        replace(
            RESULT, time_min_ms=time, status="PASSED" if time else "FAILED",
            started=f"2026-01-{day:02}", **{"commit": f"{day:x}" * 40, "time_spread": 0, **fields},
        )
        for day, time in enumerate(times, start=1)
    ]  # fmt: skip


def events(results, by_commit=True):
    return [point.event for point in history_of(results, by_commit, 0.05)]


@pytest.mark.parametrize(
    ("times", "wanted"),
    [
        ((1, 1.02, 0.99), [None, None, None]),
        ((1, 1, 1.2, 1.2, 1, 1), [None, None, "slower", None, "faster", None]),
        ((1, 1.5, 1, 1.2), [None, "spike", None, "slower"]),
        ((1, None, None, 1), [None, "failing", None, "fixed"]),
    ],
)
def test_steps(times, wanted):
    assert events(runs(*times)[::-1]) == wanted


def test_a_change_within_the_spread_is_no_step():
    assert events(runs(1, 1.2, 1.2, time_spread=0.3)) == [None] * 3


def test_the_runs_of_a_clean_commit_are_pooled():
    (point,) = history_of(runs(1, 9, 2, commit="a" * 40), True, 0.05)
    assert (point.runs, point.time_ms) == (3, 2)
    assert len(events(runs(1, 1, commit="a" * 40), by_commit=False)) == 2
    assert len(events(runs(1, 1, commit="a-dirty"))) == 2


def test_machines_and_thread_counts_are_never_mixed():
    results = runs(1, 1) + runs(5, 5, cpu="another") + runs(9, 9, threads=77)
    assert [(p.series, p.event) for p in history_of(results, True, 0.05)] == [
        (series, None) for series in (0, 0, 1, 1, 2, 2)
    ]


def test_the_command_names_the_commit_and_reads_the_oldest_files(write):
    save("a.jsonl", runs(1, 1, 1.5, 1.5, name="layer", label="nightly"))
    assert "slower +50.0% at 3333333 nightly: layer on native" in dnnbench("history", "a.jsonl").out
    assert jsonl("history", SAMPLE).records[0]["problem"] == RESULT.problem
    assert dnnbench("history", "a.jsonl", "--match=nothing").code == 3
