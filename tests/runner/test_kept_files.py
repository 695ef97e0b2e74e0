"""No run loses a finished result, or a file of the user's."""

import csv
import gzip
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from dnnbench.core.tuned import Key, TunedPlans, store
from dnnbench.runner.dump_folder import dump_file, remove_old_dump
from tests.helpers import COMMAND, dnnbench, jsonl

SMALL = "ic4ih6oc8kh3"
BATCH = ("conv", "--mb=1,2,3,4", SMALL)
SAMPLE = Path(__file__).parents[1] / "data/results_v1.jsonl"


@pytest.mark.parametrize(
    ("first", "then", "difference"),
    [
        ("--mode=R", "--mode=C", "it has --mode=R, not --mode=C"),
        ("--mode=C --fill=exact", "--mode=C", "--fill=exact, not --fill=exact,real"),
        ("--mode=I --skip-impl=first", "--mode=I", "it has --skip-impl=first"),
        ("--mode=L --start=2", "--mode=L", "it has --start=2"),
        ("--mode=F", "--mode=F --cold-cache=all", "no --cold-cache, not --cold-cache=all"),
    ],
)
def test_resume_refuses_other_settings(write, first, then, difference):
    dnnbench(*BATCH, *first.split(), "-o", "r.jsonl")
    before = Path("r.jsonl").read_text()
    done = dnnbench(*BATCH, *then.split(), "-o", "r.jsonl", "--resume")
    assert done.code == 2 and difference in done.err and Path("r.jsonl").read_text() == before


def test_resume_reads_the_settings_of_older_results_from_their_repro_lines(write):
    older = jsonl(*BATCH, "--mode=C").records[:2]
    write({"r.jsonl": "".join(json.dumps(each | {"settings": None}) + "\n" for each in older)})
    assert "--mode=C, not --mode=R" in dnnbench(*BATCH, "--mode=R", "-or.jsonl", "--resume").err
    done = jsonl(*BATCH, "--mode=C", "--timeout=99", "-or.jsonl", "--resume")
    assert [each["index"] for each in done.records] == [2, 3]


@pytest.mark.parametrize(
    "command",
    [
        "conv --batch=shapes.csv -o shapes.csv",
        "--conv --batch=top -o ./shapes.csv",
        "conv --batch=top -o link.md",
        "run set.yaml -o inner.md",
        "compare --base=native --new=native set.yaml -o inner.md",
        "import top -o shapes.csv",
        "tune set.yaml --tuned inner.md",
    ],
)
def test_an_output_may_not_be_an_input(write, command):
    files = {
        "shapes.csv": SMALL, "top": "--batch=shapes.csv", "set.yaml": "include: [inner.md]",
        "inner.md": f"driver: conv\nproblems: [{SMALL}]",
    }  # fmt: skip
    write(files)
    os.link("shapes.csv", "link.md")
    done = dnnbench(*command.split())
    assert done.code == 2 and "both read and written" in done.err
    assert {name: Path(name).read_text() for name in files} == files


@contextmanager
def stalled(*options):
    """A run that has written one result, and is busy with the next."""
    Path("batch").write_text(f"--mode=C {SMALL} {SMALL} --mode=P --max-ms-per-prb=60000 {SMALL}")
    command = [*COMMAND, "conv", "--batch=batch", "-or.jsonl", "--format=jsonl", *options]
    command = ["env", "--default-signal=HUP", *command]  # The tests may run under nohup.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("first", "second"), [("--resume",) * 2, ("--shard=1/2", "--shard=2/2")])
def test_a_second_run_on_one_file_is_refused(write, first, second):
    with stalled(first):
        done = dnnbench("conv", "--batch=batch", "-or.jsonl", second)
    assert done.code == 2 and "another run is writing r.jsonl" in done.err
    assert json.loads(Path("r.jsonl").read_text().splitlines()[0])["index"] == 0


@pytest.mark.parametrize("name", ["r.jsonl", "r.csv"])
def test_a_shard_does_not_overwrite_another(write, name):
    codes = [dnnbench(*BATCH, "--mode=L", f"--shard={n}/2", "-o", name).code for n in (1, 1, 2)]
    assert codes == [0, 0, 2]
    assert [each["index"] for each in jsonl("merge", name).records] == [0, 2]


def test_a_run_without_results_leaves_the_old_ones(write):
    write({"r.jsonl": SAMPLE.read_bytes()})
    assert dnnbench(*BATCH, "--match=nothing", "-or.jsonl").code == 3
    assert Path("r.jsonl").read_bytes() == SAMPLE.read_bytes() and os.listdir() == ["r.jsonl"]


def test_old_results_are_kept_until_the_new_are_complete(write):
    write({"r.jsonl": SAMPLE.read_bytes()})
    with stalled() as process:
        process.send_signal(signal.SIGHUP)
        assert b"is in r.previous.jsonl" in process.stderr.read()
    assert json.loads(Path("r.jsonl").read_text().splitlines()[0])["status"] == "PASSED"
    assert dnnbench(*BATCH, "--mode=L", "-or.jsonl").code == 0
    assert [each.name for each in Path().glob("r.p*")] == ["r.previous.jsonl"]
    assert Path("r.previous.jsonl").read_bytes() == SAMPLE.read_bytes()


def test_resume_runs_again_after_a_plugin_has_changed(write):
    write({"own.py": "from steps import *", "steps.py": "def run(problem, src): return src"})
    command = (
        "reorder",
        "2x3",
        "4x5",
        "--backend=plugin:own.py",
        "--mode=C",
        "-or.jsonl",
        "--resume",
    )
    assert jsonl(*command).statuses == ["PASSED"] * 2 and jsonl(*command).records == []
    write({"steps.py": "def run(problem, src): return src + 1"})
    done = jsonl(*command)
    assert (done.code, done.statuses) == (1, ["FAILED"] * 2) and "own.py changed" in done.err
    assert Path("r.jsonl").read_text() == done.out


def test_an_import_replaces_only_its_own_unedited_set(write):
    command = "import", SAMPLE.with_name("verbose.log"), "-oset.yaml"
    assert dnnbench(*command).code == dnnbench(*command).code == 0
    write({"set.yaml": (edited := "# Mine.\n" + Path("set.yaml").read_text())})
    done = dnnbench(*command)
    assert done.code == 2 and "edited" in done.err and Path("set.yaml").read_text() == edited


def test_a_dump_holds_no_tensor_of_an_earlier_run(write):
    write({"d/0/mine.npy": "text"})
    for direction, has_bias in (("FWD_B", True), ("FWD_I", False)):
        dnnbench("conv", f"--dir={direction}", SMALL, "--mode=C", "--dump=d")
        assert Path("d/0/bias.npy").exists() == has_bias
    assert Path("d/0/mine.npy").exists() and Path("d/0/src.npy").exists()


def test_a_dump_is_cleared_whatever_its_tensors_are_called(tmp_path):
    for folder in (tmp_path, tmp_path / "1-onednn-avx2-2"):
        for name in ("src12.npy", "msrc0_scale.npy", "q.npy", "inputs.npz"):
            with dump_file(folder, name) as path:
                path.touch()
    (tmp_path / "src_of_mine.npy").touch()
    remove_old_dump(tmp_path, spared={tmp_path / "inputs.npz"})
    assert {path.name for path in tmp_path.rglob("*.np?")} == {"inputs.npz", "src_of_mine.npy"}


def test_a_refused_run_leaves_no_empty_file(write):
    assert dnnbench(*BATCH, "--backend=native:nowhere", "-o", "r.jsonl").code == 2
    assert not Path("r.jsonl").exists()


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("--mode=I", "--mode=I, not --mode=L"),
        ("--seed=3", "--seed=3, not --seed=0"),
        ("--backend=native,native", "--backend=native,native, not native"),
        ("--mb=5,6,7,8", "other problems"),
        ("--threads=5", "ISAs or threads"),
    ],
)
def test_merge_refuses_shards_of_other_batches(write, change, difference):
    dnnbench(*BATCH, "--mode=L", "--shard=1/2", "-o", "1.jsonl")
    dnnbench(*BATCH, "--mode=L", change, "--shard=2/2", "-o", "2.jsonl")
    done = dnnbench("merge", "1.jsonl", "2.jsonl")
    assert (done.code, done.out) == (2, "") and difference in done.err


def test_shards_of_a_batch_that_switches_modes_merge(write):
    write({"batch": f"--mode=L {SMALL} --mode=I {SMALL}"})
    for n in (1, 2):
        dnnbench("conv", "--batch=batch", f"--shard={n}/2", "-o", f"{n}.jsonl")
    assert jsonl("merge", "1.jsonl", "2.jsonl").statuses == ["LISTED", "INITIALIZED"]


def test_tuning_runs_at_once_keep_each_others_plans_behind_a_link(tmp_path):
    link = tmp_path / "link.json"
    link.symlink_to("shared/plans.json")
    keys = [Key("cpu", "avx2", 2, "conv", f"mb{n}{SMALL}") for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: store(link, {key: ((("pixels", 96),), 1.1)}), keys))
    assert link.is_symlink()
    assert set(TunedPlans.read(tmp_path / "shared/plans.json").by_key) == set(keys)


def in_shell(line):
    script = f'dnnbench() {{ {COMMAND[0]} -m dnnbench "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize("closing", ["<&-", "<&- >&- 2>&-"])
def test_a_run_with_closed_streams(write, closing):
    assert in_shell(f"dnnbench conv {SMALL} --mode=C -o r.jsonl {closing}").returncode == 0
    assert json.loads(Path("r.jsonl").read_text())["status"] == "PASSED"


@pytest.mark.parametrize(
    "command", [f"conv {SMALL} --mode=C -o r.jsonl", "list", "--help", f"compare {SAMPLE} {SAMPLE}"]
)
def test_a_full_stdout_gets_one_line(write, command):
    done = in_shell(f"dnnbench {command} >/dev/full")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "cannot write to stdout: No space left" in line
    assert "-o" not in command or "PASSED" in Path("r.jsonl").read_text()


def test_a_limit_on_file_sizes_gets_one_line(write):
    done = in_shell(f"ulimit -f 20; dnnbench conv {SMALL} --mode=C")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "ulimit -f" in line


def test_our_csv_is_read_after_a_spreadsheet_has_saved_it(write):
    dnnbench(*BATCH, "--mode=I", "-or.csv", "-or.jsonl")
    with open("r.csv", newline="") as file:
        names, *rows = csv.reader(file)
    for row in rows:
        row[names.index("ops")] += ".0"
        row[names.index("driver")] += " "
    table = [["  "], [f" {name.title()}" for name in names], *rows, [" "]]
    with open("saved.csv", "w", newline="") as file:
        csv.writer(file).writerows(row[::-1] for row in table)
    assert jsonl("merge", "saved.csv").out == Path("r.jsonl").read_text()


def test_a_hangup_gets_one_line_and_finishes_the_files(write):
    with stalled("-or.xml") as process:
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 130
        assert (
            process.stderr.read().strip() == b"interrupted: every finished result has been written"
        )
    assert Path("r.xml").read_text().endswith("</testsuites>\n")


def test_results_come_from_pipes_and_from_our_csv(write):
    names = ("=sum", "a\rb", 'c,"d"\n', "")
    dnnbench("conv", *(f"{SMALL}n{name}." for name in names), "--mode=F", "-or.csv", "-or.jsonl")
    wanted = Path("r.jsonl").read_text()
    for source in ("r.csv", "<(cat r.csv)", "<(cat r.jsonl)"):
        assert in_shell(f"dnnbench merge {source} --format=jsonl").stdout == wanted
    assert json.loads(wanted.splitlines()[1])["name"] == "a\rb."


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (gzip.compress(SAMPLE.read_bytes()), "gzip"),
        (SAMPLE.read_text().encode("utf-16"), "UTF-16"),
        (b"schema;index\n1;0\n", "without commas"),
    ],
    ids=["gzip", "utf-16", "semicolons"],
)
def test_another_kind_of_file_is_named(write, content, what):
    write({"r.jsonl": content})
    done = dnnbench("merge", "r.jsonl")
    assert done.code == 2 and what in done.err
