"""A real Dask scheduler and two workers, all on the loopback address."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import dask
import pytest

from dnnbench.core.host import usable_cores
from tests.helpers import COMMAND, ROOT, dnnbench, jsonl
from tests.peers.models import encoder

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
SMALL = "ic4ih6oc8kh3"
NANNY = dask.config.get("distributed.nanny.pre-spawn-environ")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    for name, value in NANNY.items():
        monkeypatch.setenv(name, str(value))
    with ExitStack() as stack:

        def start(*arguments):
            local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = stack.enter_context(
                subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        scheduler = start("scheduler", "--port=0", f"--scheduler-file={file}")
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [start("worker", address, "--nthreads=1", "--no-nanny") for _ in range(2)]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(option=f"--scheduler={address}", workers=workers, scheduler=scheduler)


def test_a_lost_workers_problems_run_elsewhere(cluster):
    minibatches = "--mb=" + ",".join(map(str, range(1, 25)))
    options = ["--backend=native,native", "--max-ms-per-prb=30", "--format=jsonl", cluster.option]
    with subprocess.Popen(
        [*COMMAND, "conv", SMALL, minibatches, *options], stdout=subprocess.PIPE
    ) as run:
        lines = [run.stdout.readline() for _ in range(6)]
        cluster.workers[0].kill()
        lines += run.stdout.readlines()
        assert run.wait() == 0
    records = [json.loads(line) for line in lines]
    assert sorted((r["index"], r["side"]) for r in records) == [
        (i, s) for i in range(24) for s in (0, 1)
    ]
    assert all(record["status"] == "PASSED" for record in records)
    assert all(record["speedup"] > 0 for record in records[::2])


def test_checks_sweeps_and_errors(cluster):
    done = jsonl("--conv", "--repeats-per-prb=100", SMALL, "--threads=1,2", cluster.option)
    assert sorted((r["threads"], r["index"]) for r in done.records) == [
        (t, i) for t in (1, 2) for i in range(100)
    ]
    done = dnnbench("conv", SMALL, "--backend=onednn:/nowhere.so", cluster.option)
    assert done.code == 2 and "on a cluster worker: there is no libdnnl" in done.err


def test_a_worker_uses_all_its_cores(cluster):
    (record,) = jsonl("conv", "--mode=C", cluster.option, SMALL).records
    assert record["threads"] == usable_cores()


def test_a_lost_scheduler_gets_one_line_and_keeps_the_results(cluster, tmp_path):
    options = ["--mode=P", "--max-ms-per-prb=200", "--format=jsonl", "-o", tmp_path / "r.jsonl"]
    command = [*COMMAND, "conv", *[SMALL] * 500, *options, cluster.option]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        lines = [run.stdout.readline() for _ in range(3)]
        cluster.scheduler.kill()
        lines += run.stdout.readlines()
        (message,) = run.stderr.readlines()
        assert run.wait() == 2 and "--resume goes on" in message
    assert (tmp_path / "r.jsonl").read_text() == "".join(lines)


def test_plugins_are_found_from_the_users_folder(cluster, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    (folder / "a.py").write_text("def run(problem, src, wei): return src @ wei")
    (folder / "b.c").write_text("#include <matmul_naive.c>")
    shutil.copytree(ROOT / "docs/examples", folder / "inc")
    options = ("--backend=plugin:a.py,plugin:b.c", "--plugin-flags=-Iinc", cluster.option)
    assert jsonl("matmul", "--mode=C", "3x4:4x5", *options, cwd=folder).statuses == ["PASSED"] * 2


def test_what_the_nanny_sets_reaches_no_kernel(cluster, tmp_path):
    check = "assert not any(name.startswith('MALLOC_') for name in os.environ)"
    (tmp_path / "a.py").write_text(
        f"import os\n{check}\ndef run(problem, src, wei): return src @ wei"
    )
    options = "--mode=C", "--backend=plugin:a.py", cluster.option
    done = jsonl("matmul", "3x4:4x5", *options, cwd=tmp_path)
    assert done.statuses == ["PASSED"], done.err


def test_a_model_and_its_layers_run_on_any_worker(cluster, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    encoder(folder / "m.onnx")
    options = "--shape=batch=1,tokens=8", "--backend=onnxruntime", "--mode=F", cluster.option
    found = {each["driver"]: each for each in jsonl("run", "m.onnx", *options, cwd=folder).records}
    assert found["model"]["time_median_ms"] > 0 and found["matmul"]["in_model_ms"] > 0
