"""`dnnbench report` and -v. tests/browser.py opens the page."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dnnbench.report.cells import backend_labels
from dnnbench.report.doubts import Doubts
from dnnbench.report.explain import explanation
from dnnbench.report.page import render
from dnnbench.report.plots import plots_of
from dnnbench.report.series import rows_of
from dnnbench.runner.result_files import read_results
from tests.helpers import ROOT, dnnbench, jsonl

SAMPLE = Path(__file__).parents[1] / "data/results_v1.jsonl"
RESULT = read_results(SAMPLE)[0]
HOSTILE = '</td><script>document.title="run"</script> $\\frac$ _x'


def swept_results():
    return [
        replace(
            RESULT, index=index, side=0, name=name, problem=f"--dir=FWD_I {mb}ic8ih8oc8kh1",
            threads=threads, time_min_ms=time / threads, time_median_ms=time / threads,
            gflops=threads * 100 / time,
            speedup=1.2, speedup_low=1.1, speedup_high=1.3,
        )
        for index, (name, time) in enumerate((("first", 9.0), (HOSTILE, 10.0), ("last", 0.5)))
        for mb in ("mb1", "")
        for threads in (1, 2)
    ]  # fmt: skip


def save(path, results):
    Path(path).write_text("".join(json.dumps(vars(each)) + "\n" for each in results))


def test_each_swept_axis_gets_curves():
    rows = rows_of({Path("a.jsonl"): swept_results()})
    assert [plot.title for plot in plots_of(rows)] == [
        "Roofline", "Time per layer", "Speed-up per layer",
        "GFLOPS by threads", "GFLOPS by minibatch",
    ]  # fmt: skip
    assert [(row.layer, row.family, row.minibatch) for row in rows[1:3]] == [
        ("first mb1", "first", 1),
        ("first", "first", 2),
    ]


def test_files_of_the_same_problems_are_told_apart():
    rows = rows_of({Path("old.jsonl"): [RESULT], Path("new.jsonl"): [RESULT]})
    assert [row.series for row in rows] == ["native, old.jsonl", "native, new.jsonl"]


def test_page_and_pictures(write):
    save("r.jsonl", swept_results())
    assert (
        dnnbench("report", "r.jsonl", SAMPLE, *(f"-or.{x}" for x in ("html", "png", "svg"))).code
        == 0
    )
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")
    assert "Roofline" in set(ElementTree.parse("r.svg").getroot().itertext())
    page = Path("r.html").read_text()
    assert page.count("<script>") == 1 and RESULT.cpu in page


def test_every_text_of_a_result_stays_text_on_the_page():
    text = '"><i>\x1b\udc80'
    fields = (
        "name",
        "backend",
        "cpu",
        "isa",
        "impl",
        "plan",
        "reason",
        "bound",
        "label",
        "left_out",
    )
    results = [replace(RESULT, **dict.fromkeys(fields, text), threads=n) for n in (1, 2)]
    page = render(rows_of({Path(): results}))
    assert "<i>" not in page and "&#34;&gt;&lt;i&gt;\\x1b\\udc80" in page
    assert page.replace("\n", "").isprintable()


def test_results_without_times(write):
    save(
        "r.jsonl", [replace(RESULT, time_min_ms=None, time_median_ms=None, gflops=None, gbps=None)]
    )
    assert dnnbench("report", "r.jsonl").code == 0
    assert "nothing to plot" in Path("report.html").read_text()
    for output, message in (("r.png", "no result has a time"), ("r.pdf", "use .html")):
        done = dnnbench("report", "r.jsonl", "-o", output)
        assert done.code == 2 and message in done.err


@pytest.mark.parametrize("module", ["matplotlib", "jinja2"])
def test_the_missing_extra_is_named(write, tmp_path, module):
    write({f"{module}.py": f"raise ImportError('No module named {module}')"})
    done = dnnbench("report", SAMPLE, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert done.code == 2 and "'report' extra" in done.err


def test_verbose_explains_a_row():
    arguments = ("conv", "-v", "--stag=abx", "--max-ms-per-prb=10", "mb1ic64ih28oc64kh3ph1")
    text = " ".join(dnnbench(*arguments).out.split())
    for part in (
        "plan conv_brgemm; tiles of",
        "bound by compute",
        "reorder of src from abcd",
        "--alg auto",
    ):
        assert part in text
    done = jsonl(*arguments[:-1], "--alg=auto", "g2mb1ic64ih28oc64kh3ph1")
    assert "Winograd is implemented for" in done.records[0]["passed_over"] and "plan" in done.err


def test_the_bound_is_explained_with_its_figures():
    figures = {"peak_gflops": 100.0, "peak_gbps": 20.0, "roofline_fraction": 0.8}
    figures["time_median_ms"] = RESULT.time_min_ms
    result = replace(RESULT, ops=10, bytes=40, bound="memory", memory_level="L3", **figures)
    assert (
        "by memory, at 80% of the roof. It does 0.250 operations a byte; "
        "100 GFLOPS and 20.0 GB/s from L3 balance at 5.00."
    ) in "".join(explanation(result, width=200))


def test_noise_gets_one_warning_that_names_a_flag():
    noise = Doubts()
    noise.add("calm", [replace(RESULT, time_spread=0.1)])
    assert not list(noise.complaints(500))
    noise.add("wild", [replace(RESULT, time_spread=0.6)])
    (complaint,) = noise.complaints(500)
    assert "1 of 2" in complaint and "(wild)" in complaint and "--max-ms-per-prb=2000" in complaint


def test_backends_of_one_kind_are_told_apart():
    typed = [
        "plugin:a/x.c",
        "plugin:b/x.c",
        "plugin:b/y.c",
        "native",
        "native:pr/",
        "onednn:lib.so",
    ]
    labels = ["plugin:a/x.c", "plugin:b/x.c", "plugin:y.c", "native", "native:pr/", "onednn"]
    assert backend_labels(typed) == labels
