"""Large problems take no more memory than their estimate, which depends on the mode."""

import mmap
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dnnbench.backends.memory import Memory
from dnnbench.core import host, pieces
from dnnbench.core.settings import Settings
from dnnbench.runner.check import compare
from dnnbench.runner.footprint import memory_needed
from dnnbench.toolchain.buffers import spacing
from tests.generate import batch
from tests.helpers import parse, problem

PEAK = (
    "import sys; from resource import *; from dnnbench.__main__ import main\n"
    "try: main()\n"
    "finally: print(getrusage(RUSAGE_CHILDREN).ru_maxrss << 10)"
)
# Python with numpy, or a compiler.
INTERPRETER = 120 << 20


def peak_bytes(*arguments):
    done = subprocess.run([sys.executable, "-c", PEAK, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return int(done.stdout.splitlines()[-1])


def test_a_run_without_checks_needs_no_room_for_a_reference():
    conv = problem("--dt=u8:s8:u8 mb1ic64ih2160iw3840oc64kh3kw3ph1pw1")
    assert memory_needed(conv, Settings(mode="R"), 1) < 4 << 30 < memory_needed(conv, Settings(), 1)


@pytest.mark.parametrize(
    ("driver", "mode", "text"),
    [
        ("conv", "C", "mb1ic3ih540iw1920oc16kh3kw3ph1pw1"),
        ("conv", "R", "--dt=u8:s8:u8 mb1ic64ih540iw1920oc64kh3kw3ph1pw1"),
        ("bnorm", "C", "mb1ic8ih1200"),
        ("gnorm", "C", "g1mb1ic2ih1200"),
    ],
)
@pytest.mark.sweep
def test_one_large_image_stays_within_the_estimate(driver, mode, text):
    estimate = memory_needed(problem(text, driver), Settings(mode=mode), 1)
    arguments = (driver, *text.split(), f"--mode={mode}", "--fill=real")
    assert peak_bytes(*arguments) < estimate + INTERPRETER


CYCLES = """import gc
from dnnbench.backends import parse_backends
from dnnbench.spec import DRIVERS
from dnnbench.sets.entry import ANY_IMPL
from dnnbench.toolchain.machine import detect_machine
from tests.generate import batch
from tests.helpers import parse
native = parse_backends("native")[0].open(*detect_machine().targets((), [2]))
gc.set_debug(gc.DEBUG_SAVEALL)
for driver in DRIVERS:
    for each in (entry.problem for entry in parse(driver, batch(driver, 2, seed=3))):
        native.prepare(each, each.fill("exact", 0), ANY_IMPL)
        gc.collect()
        if any(type(kept).__name__ == "Buffer" for kept in gc.garbage): print(driver, each)
        gc.garbage.clear()
"""


@pytest.mark.sweep
def test_a_runs_memory_is_freed_with_it(quick_builds):
    done = subprocess.run([sys.executable, "-c", CYCLES], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@pytest.mark.parametrize(
    "text", ["g8mb1ic8id64oc8kd31pd15", "--dir=BWD_WB mb1ic8ih256oc8kh101ph50"]
)
def test_a_huge_filter_is_planned_in_little_memory(text):
    assert peak_bytes("conv", "--mode=I", *text.split()) < 1 << 30


def test_huge_filters_give_right_results(checker):
    shape = "mb1ic11iw2600oc11kw1300sw2pw640"
    zero_point = "--dt=s8:s8:f32 --attr-zero-points=src:per_dim_1 --stag=aBx4b"
    text = f"--dir=FWD_B,BWD_D,BWD_WB {shape} --dir=FWD_I {zero_point} {shape}"
    outcomes = checker.outcomes("conv", text, fills=("exact",))
    assert [(each.status, "padded in memory" in each.notes) for _, each in outcomes] == [
        ("PASSED", True)
    ] * 4


@pytest.mark.parametrize("driver", ["conv", "binconv", "bnorm", "prelu"])
def test_a_reference_in_slices_is_the_whole_one(driver, monkeypatch):
    for entry in parse(driver, batch(driver, 60 if driver == "conv" else 15, seed=3)):
        each, inputs = entry.problem, entry.problem.fill("real", 0)
        with np.errstate(all="ignore"), monkeypatch.context() as patch:
            whole = each.reference(inputs)
            elements = sum(spec.elements for spec in each.tensors.values() if len(spec.dims) > 1)
            patch.setattr(pieces, "_ELEMENTS_AT_ONCE", max(1, elements // 40))
            banded = each.reference(inputs)
        for name, expected in whole.items():
            for field in ("value", "low", "high"):
                ours, theirs = getattr(banded[name], field), getattr(expected, field)
                np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-9, err_msg=str(each))


@pytest.mark.parametrize(
    ("driver", "text"),
    [
        ("softmax", "--axis=1 6x50"),
        ("lnorm", "--dir=FWD_D,BWD_DW --flags=CH 6x50"),
        ("bnorm", "--dir=FWD_D,BWD_DW --flags=CHA mb3ic4ih5"),
        ("conv", "mb3ic4ih5oc4kh3"),
        ("ip", "mb6ic5oc50"),
        ("prelu", "6x50:1x50"),
    ],
)
def test_a_reference_that_is_too_large_to_keep_judges_alike(driver, text, monkeypatch):
    monkeypatch.setattr(pieces, "_ELEMENTS_AT_ONCE", 60)
    for each in (entry.problem for entry in parse(driver, text)):
        inputs = each.fill("real", 0)
        kept = each.reference(inputs)
        with monkeypatch.context() as patch:
            patch.setattr("dnnbench.core.expected.MOST_ELEMENTS_KEPT", 0)
            unkept = each.reference(inputs)
        for name, expected in kept.items():
            wrong = expected.value.copy()
            wrong.flat[-1] += 1
            verdicts = [compare(name, got, unkept[name]) for got in (expected.value, wrong)]
            assert verdicts == [compare(name, got, expected) for got in (expected.value, wrong)]
            assert [verdict.errors for verdict in verdicts] == [0, 1]


def test_cgroup_v1_counts_the_inactive_files_of_the_groups_below(write, tmp_path, monkeypatch):
    write(
        {
            "memory.limit_in_bytes": "1000",
            "memory.usage_in_bytes": "900",
            "memory.stat": "inactive_file 10\ntotal_inactive_file 500\n",
        }
    )
    monkeypatch.setattr(host, "_cgroup_folders", lambda controller: [tmp_path])
    assert host.available_memory() == 600


def test_the_threads_scratch_lies_far_apart_and_the_gaps_take_no_memory():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    size, threads, before = 1 << 20, 16, resident()
    buffers = Memory({}).per_thread("scratch", size, threads, zeroed=False)
    assert set(np.diff([each.address for each in buffers])) == {spacing(size)}
    assert spacing(size) > 4 * size and resident() - before < 4 * threads * size
    assert all(np.isnan(each.bytes.view(np.float32)).all() for each in buffers)
