"""`dnnbench --conv ...` against benchdnn 3.13's own answers, which tests/data holds."""

import json
import re
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnnbench.core.errors import InputError, InputWarning, Unsupported
from dnnbench.core.settings import BENCHDNN_SETTINGS
from dnnbench.report.benchdnn_lines import repro_line
from dnnbench.spec.sampler import Sampler
from tests import generate
from tests.helpers import SKIPPED_TAIL, dnnbench, parse, problem

pytestmark = pytest.mark.filterwarnings("ignore::dnnbench.core.errors.InputWarning")
SMALL = "ic4ih6oc8oh4kh3ph0"
DRIVERS = ("--conv", "--bnorm", "--prelu")
LINE = re.compile(r"(\d+):([A-Z_]+)(?: \(([^)]*)\))? \(\d+ ms\) __REPRO: (.*)")


def cases(name):
    found = [json.loads(line) for line in (Path(__file__).parents[1] / "data" / name).open()]
    return pytest.mark.parametrize("case", found, ids=lambda case: case["id"])


def entries(words):
    driver = next(word for word in words if word in DRIVERS)
    return parse(driver[2:], [word for word in words if word != driver])


def repros(words):
    result = SimpleNamespace(backend="", isa="", threads=0, seed=0)
    return [repro_line(e, e.applied_to(BENCHDNN_SETTINGS), result, ()) for e in entries(words)]


@cases("cli.jsonl")
def test_command_lines_give_benchdnns_problems(case, write):
    write(case.get("files", {}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert repros(["--mode=L", *case["argv"]]) == case["short"]
    assert repros(["--mode=L", "--canonical=true", *case["argv"]]) == case["problems"]
    said = " ".join(str(each.message) for each in caught)
    assert bool(re.search("no effect|no problem", said)) == case.get("warns_no_problem", False)


# What benchdnn refuses, but is old syntax or has one plain meaning, and what it comes to.
ACCEPTED = {
    "driver-upper-case": SMALL,
    "driver-option-before-driver": f"--dir=FWD_D {SMALL}",
    "option-upper-case": f"--dir=FWD_D {SMALL}",
    "dt-upper-case": SMALL,
    "tag-not-in-enum": f"--stag=aBx5b {SMALL}",
    "tag-upper-case": f"--stag=nchw {SMALL}",
    "mb-leading-zero": f"mb8{SMALL}",
    "legacy-mode-CP": SMALL,
    "legacy-cfg": f"--dt=u8:s8:u8 {SMALL}",
    "legacy-oscale": f"--attr-post-ops=linear:0.5 {SMALL}",
    "legacy-runtime-star": f"--attr-scales=src:common:0.5 {SMALL}",
    "legacy-per-oc-value": f"--attr-scales=wei:per_oc {SMALL}",
    "legacy-brelu": f"--attr-post-ops=clip:0:6 {SMALL}",
    "legacy-flag-S": "--flags=CH ic6ih4",
    "post-op-exponent-plus": f"--attr-post-ops=linear:100 {SMALL}",
    "desc-upper-case": SMALL,
    "batch-bom": SMALL,
    "batch-quoted-value": f"--attr-post-ops=relu {SMALL}",
    "batch-sibling-of-found-file": SMALL,
    "bnorm-flags-lower-case": "--flags=CH ic6ih4",
    "prelu-upper-x": "2x6:1x6",
    "prelu-one-tag": "2x6x4x4:1x6x1x1",
}


@cases("rejects.jsonl")
def test_what_benchdnn_refuses_is_refused_or_plain(case, write):
    write(case.get("files", {}))
    if case["id"] in ACCEPTED:
        words = [word.replace("--CONV", "--conv") for word in case["argv"]]
        assert [str(entry.problem) for entry in entries(words)] == [ACCEPTED[case["id"]]]
    elif case["id"] == "no-driver":
        assert "dnnbench conv" in dnnbench(*case["argv"]).err
    else:
        with pytest.raises(InputError):
            for entry in entries(case["argv"]):
                entry.problem.validate()


# What was plainly meant. Every other quirk must get an error or a warning.
MENDED = {
    "match-stops-at-first-miss": [f"--dir=BWD_D {SMALL}"],
    "match-keeps-leading-hits": [f"--dir=BWD_D {SMALL}", f"--dir=BWD_W {SMALL}"],
    "match-quotes-literal": [f"{SMALL}nalpha"],
    "empty-rounding-mode-runs-nothing": [SMALL],
    "backslash-glues-options": [f"--dir=BWD_D --skip-impl=ref {SMALL}"],
    "bare-cr-line-ends": [SMALL],
    "batch-first-directory-wins": [f"{SMALL}nfrom_s", f"{SMALL}nfrom_t"],
}


@cases("quirks.jsonl")
def test_no_quirk_is_misread_in_silence(case, write):
    from dnnbench.spec.window import parse_shape

    write(case.get("files", {}))
    parse_shape.cache_clear()
    if case["id"] in MENDED:
        assert repros(case["argv"]) == [f"--conv {text}" for text in MENDED[case["id"]]]
        return
    with pytest.raises((InputError, InputWarning)), warnings.catch_warnings():
        warnings.simplefilter("error", InputWarning)
        for entry in entries(case["argv"]):
            entry.problem.validate()


@pytest.mark.parametrize("driver", ["conv", "bnorm", "prelu"])
@given(seed=st.integers(0, 10**6), canonical=st.booleans())
def test_a_repro_line_parses_back(driver, seed, canonical):
    words = [
        f"--{driver}",
        f"--canonical={canonical}",
        *generate.line(driver, Sampler(seed)).split(),
    ]
    (line,) = repros(words)
    assert repros(line.split()) == [line]
    if not canonical:  # It writes g1, which gives the weights a group axis.
        assert entries(line.split())[0].problem == entries(words)[0].problem


def test_a_negative_derived_padding_parses_back():
    original = problem("ic4ih9oh2oc8kh3")
    assert problem(str(original)) == original


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("--cfg=bf16bf16f32", "--dt=bf16:bf16:f32"),
        ("--cfg=f32_wino", ""),
        ("--attr-oscale=none", ""),
        (
            "--dir=FWD_I --cfg=u8s8u8 --attr-oscale=per_oc:2*",
            "--dir=FWD_I --dt=u8:s8:u8 --attr-scales=wei:per_oc",
        ),
        ("--attr-post-ops=logsigmoid+soft_relu_v2:2", "--attr-post-ops=soft_relu:-1+soft_relu:2"),
        ("--attr-post-ops=dw_k3s2p1:bf16", "--attr-post-ops=dw:k3s2p1:bf16"),
    ],
)
def test_old_syntax(old, new):
    assert problem(f"{old} {SMALL}") == problem(f"{new} {SMALL}")


def test_the_old_output_scale_multiplies_the_bias():
    results = []
    for option in ("", "--attr-oscale=common:0.5"):
        conv = problem(f"--cfg=u8s8f32 {option} {SMALL}")
        results.append(conv.reference(conv.fill("exact", 0))["dst"].value)
    np.testing.assert_array_equal(results[1], results[0] / 2)


def test_result_lines_and_summary():
    done = dnnbench("--conv", "--start=1", "--dt=f32,f32,f64", SMALL, "--dt=", f"g3{SMALL}")
    assert [match.groups() for match in LINE.finditer(done.out)][:4] == [
        ("0", "SKIPPED", "Skip-start option hit", f"--conv {SMALL}"),
        ("1", "PASSED", None, f"--conv {SMALL}"),
        ("2", "SKIPPED", "Data type not supported", f"--conv --dt=f64:f64:f64 {SMALL}"),
        ("3", "INVALID_ARGUMENTS", None, f"--conv g3{SMALL}"),
    ]
    summary = "tests:4 passed:1 skipped:2 mistrusted:0 unimplemented:0 "
    summary += "invalid_arguments:1 failed:1 listed:0"
    assert summary in done.out.splitlines()
    assert done.code == 1


def test_a_failure_counts_its_errors_and_its_line_repeats_it(planted, quick_builds):
    backend = planted(*SKIPPED_TAIL)
    done = dnnbench("--conv", "--backend", backend, "mb1ic4ih6oc3kh3")
    _, status, errors, repro = LINE.search(done.out).groups()
    assert (status, errors, done.code) == ("FAILED", "errors:48 total:48", 1)
    assert dnnbench(*repro.split()).code == 1


def test_perf_rows():
    template = "%idx%;%DESC%;%dtag%;%ops%;%Kops%;%-time%;%0time%;%+time%;%Gflops%;%iobytes%;%mb%"
    options = ["--mode=P", "--fix-times-per-prb=9", f"--perf-template={template}", "--mb=3"]
    lines = dnnbench("--conv", *options, SMALL).out.splitlines()
    assert lines[0] == f"Template entries: {template}"
    assert lines[1] == "idx;DESC;dtag;ops;Kops;min_time;avg_time;max_time;Gflops;iobytes;mb"
    row = lines[2].split(";")
    assert row[:5] == [
        "1",
        "1,3,4,1,6,6,8,1,4,4,1,3,3,1,1,1,0,0,0,0,0,0",
        "acdb",
        "27648",
        "27.648",
    ]
    least, mean, most, gflops = map(float, row[5:9])
    assert least <= mean <= most and gflops == pytest.approx(27648 / least / 1e6, rel=1e-4)
    assert row[9:] == [str(4 * (3 * 144 + 288 + 8 + 3 * 128)), "3"]
    assert lines[-2].startswith("total perf: min(ms):") and "__REPRO" not in "".join(lines)


@pytest.mark.parametrize(
    ("words", "row"),
    [
        (["--bnorm", "--flags=CH", "ic6ih4nx"], ",x,FWD_D,f32,abcd,CH,,ic6ih4nx,"),
        (["--prelu", "--stag=axb:abx", "2x6x4:1x6"], ",,FWD_D,f32:f32,acb:"),
    ],
)
def test_the_csv_template(words, row):
    assert row in dnnbench("--mode=F", "--perf-template=csv", *words).out


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["--conv", "--dir=FWD_D"], 3, "nothing ran"),
        (["--conv", "--dt=f64", SMALL], 3, "every problem was skipped"),
        (["--conv", SMALL, "--dt=u8:s8:s32"], 0, "no effect"),
        (["--conv", "--dir=FWD", SMALL], 1, "unknown direction"),
        (["--conv", "--perf-template=%tiem%", SMALL], 1, "did you mean 'time'"),
        (["--conv", "--dri=FWD_D", SMALL], 2, "did you mean '--dir'"),
        (["--conv", "--stag=nope", SMALL], 2, "not a format tag"),
        (["--zeropad", "2x3"], 2, "zeropad driver is not implemented"),
    ],
)
def test_exit_codes(words, code, message):
    done = dnnbench(*words)
    assert done.code == code and message in done.err


def test_our_own_options_work_here_too():
    done = dnnbench("--conv", SMALL, "--threads", "1,2", "--format=jsonl", "--fill=hard")
    assert [(record["threads"], record["status"]) for record in done.records] == [
        (1, "PASSED"),
        (2, "PASSED"),
    ]


def test_f64_is_skipped_with_its_reason():
    with pytest.raises(Unsupported, match="f64 is not implemented"):
        problem(f"--dt=f64 {SMALL}").validate()
