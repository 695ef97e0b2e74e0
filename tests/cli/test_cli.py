import csv
import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from dnnbench.core.result import FIELDS
from dnnbench.toolchain.machine import detect_machine
from tests.helpers import COMMAND, ONEDNN, dnnbench, jsonl, needs_onednn

SMALL = "ic4ih6oc8kh3"
BRIEF = "--max-ms-per-prb=10"
DATA = Path(__file__).parents[1] / "data"


def test_a_timed_record_is_consistent():
    (record,) = jsonl("conv", 'mb1ic16ih8oc16kh3ph1n"layer*3"', BRIEF).records
    assert list(record) == list(FIELDS)
    assert (record["name"], record["count"], record["status"]) == ("layer", 3, "PASSED")
    assert record["problem"] == "mb1ic16ih8oc16oh8kh3ph1"
    assert record["ops"] == 2 * 16 * 16 * 22 * 22
    assert record["bytes"] == 4 * (2 * 16 * 64 + 16 * 16 * 9 + 16)
    assert 0 < record["time_min_ms"] <= record["time_median_ms"]
    assert record["gflops"] == pytest.approx(record["ops"] / record["time_min_ms"] / 1e6)
    assert record["roofline_fraction"] > 0 and record["speedup"] is None


def test_records_keep_every_field_of_the_first_format():
    old = json.loads((DATA / "results_v1.jsonl").read_text().splitlines()[0])
    new = jsonl("conv", SMALL, "--fix-times-per-prb=20", "--backend=native,native").records[0]
    assert {key: type(new[key]) for key in old} == {key: type(value) for key, value in old.items()}


def test_an_option_applies_wherever_it_stands():
    done = jsonl("conv", SMALL, "--dt", "u8:s8:s32", "--mb=1,3", "--mode=L")
    assert [record["problem"] for record in done.records] == [
        f"--dt=u8:s8:s32 mb{mb}ic4ih6oc8oh4kh3ph0" for mb in (1, 3)
    ]


@pytest.mark.parametrize(
    ("mode", "status", "is_timed"),
    [("L", "LISTED", False), ("I", "INITIALIZED", False), ("R", "EXECUTED", False),
     ("c", "PASSED", False), ("B", "PASSED", False), ("F", "EXECUTED", True)],
)  # fmt: skip
def test_modes(mode, status, is_timed):
    (record,) = jsonl("conv", SMALL, "--mode", mode).records
    assert (record["status"], record["time_min_ms"] is not None) == (status, is_timed)


@pytest.mark.parametrize("cold", ["none", "wei", "all"])
def test_a_fixed_number_of_calls(cold):
    (record,) = jsonl("conv", SMALL, "--fix-times-per-prb=73", "--cold-cache", cold).records
    assert record["samples"] == 73


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["conv", SMALL, "ic4ih6oc8"], 2, "kh is missing"),
        (["conv", SMALL, "--isa=avx3"], 2, "did you mean"),
        (["conv", SMALL, "--isa=neon,avx2"], 2, "cannot run here"),
        (["conv", SMALL, "--threads=0"], 2, "--threads"),
        (["conv", SMALL, "--backend=onednn:/nowhere.so"], 2, "no libdnnl"),
        (["conv", SMALL, "--backend=native:/nowhere"], 2, "not a kernel tree"),
        (["conv", SMALL, "-o", "out.txt"], 2, "extension"),
        (["conv"], 2, "give a descriptor"),
        (["run", "resnet5"], 2, "did you mean 'resnet50'"),
        (["conv", "g3ic4ih6oc8kh3"], 1, "does not divide"),
        (["conv", SMALL, "--dt=f64"], 3, "every problem was skipped"),
        (["conv", SMALL, "--skip-impl=conv"], 3, "every problem was skipped"),
        (["run", "smoke", "--match=nothing"], 3, "no problem"),
    ],
)
def test_exit_codes(arguments, code, message):
    done = jsonl(*arguments, "--mode=C")
    assert done.code == code
    assert message in done.err
    assert code != 2 or done.out == ""


def test_a_problem_too_large_for_memory_is_skipped():
    (record,) = jsonl("conv", "mb100000ic4096ih4096oc4096kh1").records
    assert re.fullmatch(r"Not enough RAM: needs [\d,]+ MiB, and [\d,]+ MiB.*", record["reason"])


def test_sweeps_over_isas_and_threads():
    isas = [isa.name for isa in detect_machine().isas()]
    done = jsonl("conv", SMALL, "--isa=all", "--threads=1,2", "--mode=L")
    assert [(r["isa"], r["threads"]) for r in done.records] == [
        (i, t) for i in isas for t in (1, 2)
    ]


def test_an_emulated_run_reports_no_time():
    done = jsonl("conv", SMALL, env={"DNNBENCH_EMULATE": "portable"})
    assert (done.statuses, done.records[0]["time_min_ms"]) == (["PASSED"], None)
    assert "nothing is timed" in done.err


@needs_onednn
def test_speedup_is_against_the_last_backend():
    ours, peer = jsonl("conv", SMALL, "--max-ms-per-prb=100", f"--backend=native,{ONEDNN}").records
    assert (ours["status"], peer["status"], peer["speedup"]) == ("PASSED", "PASSED", None)
    assert ours["speedup"] > 0


@needs_onednn
@pytest.mark.skipif("avx2" not in detect_machine().features, reason="needs AVX2")
def test_onednn_without_vnni_fails_the_real_fill():
    done = jsonl("conv", "--dt=u8:s8:s32", "ic32ih6oc16kh3", "--isa=avx2", "--backend", ONEDNN)
    assert done.statuses == ["FAILED"]
    assert "saturate in 16 bits; try --fill exact" in done.records[0]["reason"]


@pytest.mark.sweep
def test_the_table_fits_80_columns():
    done = dnnbench("run", "smoke", BRIEF, "--backend=native,native")
    assert max(map(len, done.out.splitlines())) <= 80
    assert "total, native" in done.out and "\x1b" not in done.out
    assert all("were noisy" in line for line in done.err.splitlines())


def test_a_long_cpu_name_gets_a_line_of_its_own(tmp_path):
    cpu = "Intel(R) Xeon(R) Platinum 8481C CPU @ 2.70GHz"
    records = jsonl("conv", SMALL, "--mode=C", "--backend=native,native").records
    machine = {"cpu": cpu, "isa": "avx512_core_bf16", "threads": 2}
    (tmp_path / "r.jsonl").write_text("".join(json.dumps(r | machine) + "\n" for r in records))
    lines = dnnbench("merge", tmp_path / "r.jsonl").out.splitlines()
    assert lines[:2] == ["native against native", f"on {cpu}: avx512_core_bf16, 2 threads"]


def test_a_terminal_gets_colour_and_a_progress_bar():
    ours, theirs = pty.openpty()
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    process = subprocess.Popen(
        [*COMMAND, "conv", f"{SMALL}n[red]x", "--mb=1,2", BRIEF],
        stdout=theirs, stderr=theirs, env={**environment, "TERM": "xterm"},
    )  # fmt: skip
    assert process.wait() == 0
    screen = os.read(ours, 1 << 16).decode()
    assert "\x1b[32mPASSED" in screen and "0/2" in screen and "[red]x mb=1" in screen


def test_files_hold_the_same_results_with_names_as_text(tmp_path):
    name = "=1+1|<b>\x1b[2J"
    outputs = [
        word for suffix in ("jsonl", "csv", "md") for word in ("-o", tmp_path / f"r.{suffix}")
    ]
    done = dnnbench("conv", f"{SMALL}n{name}", "--mode=C", *outputs)
    record = json.loads((tmp_path / "r.jsonl").read_text())
    (row,) = csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text()))
    dims = record.pop("dims")
    assert (record["name"], row["name"]) == (name, f"'{name}")
    assert record.keys() - row.keys() == {"profile"}
    # Scripts take columns by their place.
    released = (DATA / "results_d04df85.csv").read_text().partition("\n")[0].split(",")
    assert list(row)[: len(released)] == released
    assert {key: int(text) for key, text in row.items() if key not in record and text} == dims
    assert r"| =1+1\|&lt;b&gt;" in (tmp_path / "r.md").read_text()
    assert "\x1b" not in done.out


def test_a_mistyped_command_leaves_old_results_alone(tmp_path):
    path = tmp_path / "r.jsonl"
    path.write_text("old")
    assert dnnbench("conv", SMALL, "--backend=onednn:/nowhere.so", "-o", path).code == 2
    assert path.read_text() == "old"


def test_a_full_disk_gets_a_message(tmp_path):
    (tmp_path / "full.jsonl").symlink_to("/dev/full")
    done = jsonl("conv", SMALL, "--mode=C", "-o", tmp_path / "full.jsonl")
    assert (done.code, done.statuses) == (2, ["PASSED"])
    assert "No space left" in done.err


def test_a_batch_can_come_from_a_pipe():
    assert jsonl("conv", "--batch=/dev/stdin", "--mode=C", stdin=SMALL).statuses == ["PASSED"]


def test_dump_is_in_logical_order(tmp_path):
    options = ["--dt=bf16", "--stag=aBx8b", "--attr-post-ops=sum", "--fill=exact", "--mode=C"]
    assert dnnbench("conv", "g2ic4ih3oc6kh1", *options, "--dump", tmp_path).code == 0
    t = {path.stem: np.load(path) for path in (tmp_path / "0").glob("*.npy")}
    assert (t["wei"].shape, t["src"].dtype) == ((6, 2, 1, 1), np.float32)
    sums = np.einsum("ngihw,goi->ngohw", t["src"].reshape(2, 2, 2, 3, 3), t["wei"].reshape(2, 3, 2))
    by_hand = sums.reshape(2, 6, 3, 3) + t["bias"][:, None, None] + t["dst.initial"]
    np.testing.assert_array_equal(t["dst"], by_hand)
    np.testing.assert_array_equal(t["dst.expected"], by_hand)


def state_and_parent(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split()[:2]
    except OSError:
        return "Z", "0"


def is_running(pid):
    return state_and_parent(pid)[0] != "Z"


def children(parent):
    pids = (path.name for path in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if state_and_parent(pid)[1] == str(parent)]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupt_keeps_results_and_leaves_no_worker(tmp_path, stop, code):
    path = tmp_path / "r.jsonl"
    (tmp_path / "batch").write_text(
        f"--mode=C {SMALL} {SMALL} --mode=P --max-ms-per-prb=60000 {SMALL}"
    )
    command = [*COMMAND, "conv", "--batch", tmp_path / "batch", "-o", path, "--format=jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() and process.stdout.readline()
        workers = children(process.pid)
        process.send_signal(stop)
        assert process.wait() == code
    assert [json.loads(line)["index"] for line in path.read_text().splitlines()] == [0, 1]
    deadline = time.monotonic() + 30
    while any(map(is_running, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert workers and not any(map(is_running, workers))


def test_list_and_info():
    assert "resnet50" in dnnbench("list").out
    assert "s1b1_3x3*3" in dnnbench("list", "resnet50").out
    info = dnnbench("info").out
    assert re.search(r"portable +yes", info) and re.search(r"no: needs an \S+ CPU", info)
    assert re.search(r"f32 GFLOPS +\d", info) and re.search(r"memory copy GB/s +\d", info)


def test_another_system_gets_one_line():
    script = "import sys; sys.platform = 'darwin'; from dnnbench.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "info"], capture_output=True, text=True)
    assert done.returncode == 2 and "Linux" in done.stderr and done.stderr.count("\n") == 1


def test_the_parent_loads_neither_numpy_nor_openmp():
    script = (
        "import sys; from dnnbench.__main__ import main\n"
        f"sys.argv[1:] = ['conv', '{SMALL}', '{BRIEF}']\n"
        "try: main()\n"
        "finally: assert 'numpy' not in sys.modules "
        "and 'gomp' not in open('/proc/self/maps').read()"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
