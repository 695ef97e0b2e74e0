import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import COMMAND, dnnbench, jsonl
from tests.isa import spills

SMALL = "ic4ih6oc8kh3"
ROOT = Path(__file__).parents[2]


def test_the_build_cache(tmp_path, monkeypatch, quick_builds):
    monkeypatch.setenv("DNNBENCH_CACHE_DIR", str(tmp_path))
    (tmp_path / "notes.py").write_text("the user's own")

    def builds():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("builds/*.so")}

    racers = [
        subprocess.Popen([*COMMAND, "conv", SMALL, "--mode=C"], stdout=subprocess.DEVNULL)
        for _ in "ab"
    ]
    assert [racer.wait() for racer in racers] == [0, 0]
    options = ("--stag=any,abx", "--mode=C", "--threads=1")
    widths = ("ic9ih5oc32kh3", "ic9ih5oc64kh3")
    assert jsonl("conv", "--attr-post-ops=tanh", *widths, *options).code == 0
    first = builds()

    others = ["g2ic18id5oc64kd3", "ic70iw99oc64kw1sw2", "--attr-post-ops=,gelu_erf+add:s8:per_oc"]
    assert jsonl("conv", *others, *options).code == 0
    assert builds() == first, "new shapes, layouts and chains for the same tiles compile nothing"

    damaged = next(path for path in first if path.name.startswith("reorder"))
    damaged.write_bytes(damaged.read_bytes()[:5000])
    assert jsonl("conv", SMALL, "--dtag=abx", "--mode=C").statuses == ["PASSED"]

    assert damaged.name in dnnbench("cache").out
    assert dnnbench("cache", "clear").code == 0
    assert not builds() and (tmp_path / "notes.py").exists()


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"CC": "no-such-compiler"}, "Install gcc"),
        ({"CC": "false"}, "fails even on --version"),
        ({"DNNBENCH_CFLAGS": "-fno-such-flag"}, "no-such-flag"),
        ({"DNNBENCH_CACHE_DIR": "/dev/null/cache"}, "Set DNNBENCH_CACHE_DIR"),
    ],
)
def test_a_broken_set_up_says_what_to_do(environment, message):
    done = dnnbench("conv", SMALL, env=environment)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_a_compile_error_shows_its_line(planted):
    backend = planted("ukernel/brgemm.c", "enum { STEPS_UNROLLED", "enum { , STEPS_UNROLLED")
    done = dnnbench("conv", SMALL, "--backend", backend)
    assert done.code == 2 and "gemm.c:" in done.err


def test_a_wheel_runs_from_another_folder(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path / "site", ROOT], check=True, capture_output=True)
    environment = {"PYTHONPATH": str(tmp_path / "site")}
    assert (
        str(tmp_path / "site") in dnnbench("info", "--backend=native", env=environment, cwd="/").out
    )
    done = jsonl("run", "resnet50", "--mode=C", "--match=stem", env=environment, cwd="/")
    assert done.statuses == ["PASSED"]


@pytest.mark.parametrize(
    ("multiply", "store", "branch"),
    [
        ("vfmadd231ps %ymm1, %ymm2, %ymm3", "vmovaps %ymm3, -32(%rsp)", "jne .L2"),
        ("fmla v1.4s, v2.4s, v3.4s", "str q1, [sp, 16]", "bne .L2"),
    ],
)
def test_the_spill_check_sees_a_spill(multiply, store, branch):
    def found(*lines):
        return list(spills.complaints("\n".join(["gemm_tile_6x2:", ".L2:", *lines, ".size x"])))

    assert found(multiply, branch, store) == []
    assert "spills" in found(multiply, store, branch)[0]
    assert "no unbroken loop" in found(multiply)[0]


def test_the_spill_check_sees_a_second_load():
    load, multiply = "vmovups 64(%rax), %zmm1", "vfmadd231ps 64(%rax), %zmm2, %zmm3"

    def found(*lines):
        loop = ["gemm_tile_3:", ".L2:", *lines, "jne .L2", ".size x"]
        return list(spills.complaints("\n".join(loop)))

    assert found(load, "addq $64, %rax", multiply) == []
    assert "again" in found(load, multiply)[0]
