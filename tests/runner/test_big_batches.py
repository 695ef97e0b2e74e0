"""Resuming, shards, merging and JUnit."""

import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dnnbench.core.result import FIELDS
from dnnbench.core.settings import Settings
from dnnbench.runner.progress import Progress
from dnnbench.runner.references import Cases
from dnnbench.runner.result_files import read_groups
from tests.helpers import COMMAND, dnnbench, jsonl, problem

BATCH = ("conv", "--mb=1,2,3,4,5", "ic4ih6oc8kh3", "--mode=C")
BOTH = "--backend=native,native"
SAMPLE = Path(__file__).parents[1] / "data/results_v1.jsonl"


def places(path):
    records = map(json.loads, path.read_text().splitlines())
    return sorted((each["threads"], each["index"], each["side"]) for each in records)


@pytest.fixture(scope="module")
def whole():
    return jsonl(*BATCH, BOTH, "--threads=1,2").out


def test_a_file_cut_at_any_byte_keeps_only_whole_problems(tmp_path, whole):
    path, lines = tmp_path / "r.jsonl", whole.splitlines(keepends=True)[:4]
    text, pair = "".join(lines), len(lines[0] + lines[1])
    for size in [*range(0, len(text), 37), pair - 2, pair - 1, pair, len(lines[0]), len(text) - 1]:
        path.write_text(text[:size])
        with pytest.warns() if size and text[size - 1] not in "}\n" else open(path):
            Progress(path, ["native", "native"], 0).drop_unfinished()
        kept = 2 if size >= len(text) - 1 else 1 if size >= pair - 1 else 0
        assert path.read_text() == "".join(lines[: 2 * kept])


@pytest.mark.parametrize("share", [0, 0.33, 0.72, 1])
@pytest.mark.sweep
def test_resume_ends_with_each_problem_once(tmp_path, whole, share):
    path, table = tmp_path / "r.jsonl", tmp_path / "r.csv"
    path.write_text(whole[: int(len(whole) * share)])
    assert dnnbench(*BATCH, BOTH, "--threads=1,2", "--resume", "-o", path, "-o", table).code == 0
    assert places(path) == [(t, i, side) for t in (1, 2) for i in range(5) for side in (0, 1)]
    assert len(table.read_text().splitlines()) == 21


@pytest.mark.sweep
def test_resume_after_a_real_kill(tmp_path):
    path = tmp_path / "r.jsonl"
    arguments = ["--conv", "--repeats-per-prb=600", "ic4ih6oc8kh3", "--resume", "-o", str(path)]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    assert "tests:600 passed:600" in dnnbench(*arguments).out
    assert [index for _, index, _ in places(path)] == list(range(600))


def test_an_old_failure_still_fails_the_resumed_run(tmp_path):
    arguments = ["conv", "g3ic4ih6oc8kh3", "--resume", "-o", tmp_path / "r.jsonl"]
    assert [dnnbench(*arguments).code for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("change", ["--mb=9", "--backend=native", "--seed=1", "--match=mb1"])
def test_resume_refuses_another_commands_file(tmp_path, whole, change):
    path = tmp_path / "r.jsonl"
    path.write_text(whole)
    done = dnnbench(*BATCH, BOTH, change, "--resume", "-o", path)
    assert (done.code, path.read_text()) == (2, whole)
    assert "from another command" in done.err


def test_shards_merge_into_the_whole_batch(tmp_path):
    shards = [tmp_path / f"{number}.jsonl" for number in (1, 2, 3)]
    for number, path in enumerate(shards, start=1):
        assert dnnbench(*BATCH, f"--shard={number}/3", "-o", path).code == 0
    done = jsonl("merge", *reversed(shards))
    assert (done.code, [record["index"] for record in done.records]) == (0, [0, 1, 2, 3, 4])

    done = jsonl("merge", shards[0], shards[0], shards[2])
    assert done.code == 1 and len(done.records) == 3
    assert "2 of 5 problems are missing: 1, 4" in done.err and "are doubled: 0, 3" in done.err

    assert "another batch" in dnnbench("merge", shards[0], SAMPLE).err
    assert "both read and written" in dnnbench("merge", shards[0], "-o", shards[0]).err


def test_times_from_different_cpus_are_never_pooled(tmp_path):
    first, second = jsonl(*BATCH, "--mb=1,2", "--mode=F").records
    path = tmp_path / "r.jsonl"
    path.write_text(f"{json.dumps(first)}\n{json.dumps({**second, 'cpu': 'Another CPU'})}\n")
    assert dnnbench("merge", path).out.count("weighted by count") == 2
    assert "total on Another CPU" in dnnbench("merge", path, "--format=markdown").out


def test_the_first_result_format_opens_whole():
    records = [json.loads(line) for line in SAMPLE.read_text().splitlines()]
    read = [vars(result) for group in read_groups(SAMPLE) for result in group.results]
    assert read == [dict.fromkeys(FIELDS) | record for record in records]
    assert list(FIELDS[: len(records[0])]) == list(records[0])


@pytest.mark.parametrize("change", [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n\r\n")])
def test_result_files_as_editors_save_them(tmp_path, change):
    (tmp_path / "r.jsonl").write_bytes(change(SAMPLE.read_text()).encode())
    assert jsonl("merge", tmp_path / "r.jsonl").out == jsonl("merge", SAMPLE).out != ""


@pytest.mark.parametrize(
    ("text", "message"),
    [("index,name\n", ":1: not a result in JSON"), ('{"schema": 2}\n', "newer dnnbench"),
     ('{"schema": 1}\n', "status is missing"), ("{}\r{}\r", "on one line"),
     ('{"schema": NaN}\n', "not a result")],
)  # fmt: skip
def test_a_foreign_file_is_refused(tmp_path, text, message):
    (tmp_path / "r.jsonl").write_text(text)
    done = dnnbench("merge", tmp_path / "r.jsonl")
    assert done.code == 2 and message in done.err


def test_junit():
    problems = ["ic4ih6oc8kh3n<a&\x01", "g3ic4ih6oc8kh3", "--dt=f32,f64"]
    suite = ElementTree.fromstring(dnnbench("conv", *problems, "--mode=C", "--format=junit").out)[0]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [
        "4",
        "0",
        "2",
        "1",
    ]
    assert suite[0].get("name").startswith("<a&\\x01 ic4")
    assert suite[2][0].text.startswith("dnnbench conv")


def test_junit_has_the_reason_as_text_and_no_stray_dots(write):
    write({"my.kernel.c": (Path(__file__).parents[2] / "docs/examples/naive.c").read_text()})
    arguments = ("--attr-post-ops=relu:0.5", "g3ic4ih6oc8kh3", "--backend=plugin:my.kernel.c")
    case = ElementTree.fromstring(dnnbench("conv", *arguments, "--mode=C", "--format=junit").out)[
        0
    ][0]
    assert case.get("classname").split(".")[:2] == ["conv", "plugin:my_kernel_c"]
    assert "." not in case.get("name") and "does not divide" in case[0].text


def test_a_closed_pipe_gets_a_message():
    arguments = ["--conv", "--mode=L", "--repeats-per-prb=100000", "ic4ih6oc8kh3"]
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (
            process.stderr.read()
            .decode()
            .splitlines()[0]
            .startswith("error: cannot write to stdout: Broken pipe")
        )
        assert process.wait() == 2


def test_problems_that_mean_the_same_share_a_reference():
    cases, texts = Cases(), ("--dir=FWD_I", "--dir=FWD_D --stag=abx --dtag=aBx8b", "--dir=FWD_B")
    problems = [problem(f"{text} ic4ih6oc8kh3") for text in texts]
    first, second, third = (
        cases.get(each, "exact", Settings(), keep=False).expected(each) for each in problems
    )
    assert first is second and first is not third
