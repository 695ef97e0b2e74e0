"""The summary that ends a table and opens a page."""

from dataclasses import replace
from pathlib import Path

from dnnbench.report.answer import Answer
from dnnbench.report.doubts import Doubts
from dnnbench.report.page import render
from dnnbench.report.plots import plots_of
from dnnbench.report.series import rows_of
from tests.helpers import dnnbench
from tests.report.test_report import RESULT


def timed(backend, milliseconds, **fields):
    usual = {"time_min_ms": milliseconds, "time_median_ms": milliseconds, "speedup": None}
    return replace(RESULT, backend=backend, **{"count": 1, **usual, **fields})


def test_the_best_backend_of_each_layer_and_the_saving():
    answer = Answer(["a", "b"])
    answer.add("x", [timed("a", 1, count=3), timed("b", 2, count=3)])
    answer.add("y", [timed("a", 9), timed("b", 4)])
    answer.add("z", [timed("a", 5), timed("b", None)])
    assert answer.ranking() == "b is fastest in all: 10.0 ms, against 12.0 on a."
    assert answer.choice() == (
        "The best backend for each layer (a for 1, b for 1) would take 7.00 ms, and save 3.00 ms "
        "(30%) on b alone."
    )
    assert list(answer.uncovered()) == ["b has no time for 1 of the 3 layers."]


def test_a_win_that_the_pairs_do_not_confirm_is_counted():
    answer = Answer(["a", "b"])
    answer.add("x", [timed("a", 1, speedup=1.01, speedup_low=0.98), timed("b", 1.02)])
    assert answer.choice().endswith("Wins within the noise: 1.")


def test_layers_rank_by_their_time_above_the_roof():
    answer = Answer(["a"])
    answer.add("long but at its roof", [timed("a", 100, roofline_fraction=0.999)])
    for count in range(1, 21):
        answer.add(f"x{count}", [timed("a", 1, count=count, roofline_fraction=0.5)])
    assert [(each.name, each.above_roof_ms) for each in answer.slowest()] == [
        (f"x{count}", count / 2) for count in range(20, 10, -1)
    ]


def test_a_page_warns_of_noise_and_never_pools_targets():
    results = [timed("native", 8, threads=1), timed("native", 5, threads=2, time_spread=0.9)]
    page = render(rows_of({Path("a"): results}))
    assert page.index("takes 5.00 ms") < page.index("were noisy") < page.index("takes 8.00 ms")


def test_overhead_gets_a_warning_where_it_matters():
    doubts = Doubts()
    doubts.add("long", [timed("torch", 1, overhead_ms=0.01, time_spread=0)])
    doubts.add("short", [timed("torch", 0.05, overhead_ms=0.01, time_spread=0)])
    (complaint,) = doubts.complaints(500)
    assert "(short on torch)" in complaint


def test_curves_follow_the_swept_dimensions():
    def titles(shapes, swept):
        results = [timed("native", 1, dims=d, problem=str(d), swept=swept) for d in shapes]
        return [p.title for p in plots_of(rows_of({Path("a"): results})) if " by " in p.title]

    squares = [{"m": size, "n": size, "k": 8} for size in (1, 2, 4)]
    assert titles(squares, None) == ["GFLOPS by m=n"]
    crossed = [{"ih": ih, "oh": ih - 2, "oc": oc} for ih in (5, 7) for oc in (8, 16)]
    assert titles(crossed, "ih{5,7}oc{8,16}") == ["GFLOPS by ih", "GFLOPS by oc"]
    assert titles(crossed, None) == []


def test_a_run_writes_its_page_and_ends_its_table_with_the_answer(write):
    done = dnnbench("conv", "--max-ms-per-prb=10", "mb1ic8ih8oc{8,16}kh1", "-or.html")
    page = Path("r.html").read_text()
    assert (
        page.index("native takes") < page.index("GFLOPS by oc") < page.index("of the roof</title>")
    )
    assert "above the roof, most of all in" in done.out and done.out.endswith("\n2 passed\n")


def test_a_reference_kernel_is_in_no_total():
    answer = Answer(["a", "onednn"])
    answer.add("x", [timed("a", 2), timed("onednn", 1, impl="brg_conv_fwd:avx2")])
    answer.add("y", [timed("a", 1), timed("onednn", 5000, impl="ref:any")])
    assert answer.ranking() == "onednn is fastest in all: 1.00 ms, against 2.00 on a."
    assert answer.totals.note() == "totals and means leave out 1 where oneDNN ran a ref kernel"


def test_a_long_page_keeps_the_failures_and_the_longest(monkeypatch):
    monkeypatch.setattr("dnnbench.report.page.MOST_ROWS", 2)
    results = [timed("a", n + 1, index=n, side=0, sides=1, name=f"layer{n}") for n in range(9)]
    results[0] = replace(results[0], status="FAILED")
    text = render(rows_of({Path("r.jsonl"): results})).partition("the longest: 2 of 9.")[2]
    assert [n for n in range(9) if f"layer{n}" in text] == [0, 8]
