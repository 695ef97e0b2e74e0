"""`dnnbench op`, and the commands that take a definition."""

import csv
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dnnbench.core.paths import KERNELS
from tests.definitions.examples import DOCS
from tests.helpers import dnnbench, jsonl

NORM, KERNEL = DOCS / "add_rmsnorm.py", DOCS / "add_rmsnorm.c"
SMALL, BRIEF = "--size=rows=4,width=70", "--max-ms-per-prb=10"


def defined(body, inputs='{"x": (n, 16), "y": (n, 16)}', arguments="x, y"):
    return (
        f"import os, time\nimport numpy as np\ndef inputs(n=8):\n    return {inputs}\n"
        f"def reference({arguments}):\n    {body}\n"
    )


def spoiled(write, old, new):
    write({"mine.c": KERNEL.read_text().replace(old, new)})
    return "--backend=plugin:mine.c"


def test_a_sweep_is_checked_and_timed_against_the_definition(write):
    sides = f"--backend=plugin:{KERNEL},reference"
    done = jsonl("op", NORM, "--size=rows={1,5},width=70", sides, BRIEF, "-or.csv", "-or.html")
    assert done.statuses == ["PASSED"] * 4
    record = done.records[2]
    assert (record["driver"], record["name"], record["unit"]) == ("op", "add_rmsnorm", "GB/s")
    assert record["dims"] == {"rows": 5, "width": 70} and record["bytes"] == 4 * 70 * 16
    assert record["speedup"] > 0 and record["gbps"] > 0
    assert '"rows": 5' in list(csv.DictReader(Path("r.csv").read_text().splitlines()))[2]["dims"]
    assert jsonl(*shlex.split(record["repro"])[1:]).records[0]["problem"] == record["problem"]


def test_a_stated_count_gives_gflops(write):
    write({"a.py": defined("return x * y") + "def flops(n):\n    return 16 * n\n"})
    (record,) = jsonl("op", "a.py", BRIEF).records
    assert (record["ops"], record["unit"], record["backend"]) == (128, "GFLOPS", "reference")


def test_a_failure_is_named_shrunk_and_dumped(write):
    backend = spoiled(write, "for (; n < width; n++)", "for (n++; n < width; n++)")
    (record,) = jsonl("op", NORM, SMALL, backend, "--mode=C", "--dump=d").records
    assert record["status"] == "FAILED" and "values of dst are wrong" in record["reason"]
    assert np.load("d/0/residual.npy").shape == np.load("d/0/dst.expected.npy").shape == (4, 70)
    assert jsonl("op", NORM, SMALL, "--load=d/0", "--mode=C").statuses == ["PASSED"]
    assert "--size=rows=1,width=1 " in dnnbench("shrink", "op", NORM, SMALL, backend).out


def test_a_stray_write_meets_a_guard_page(write):
    backend = spoiled(write, "dst[n] =", "dst[n + 1] =")
    (record,) = jsonl("op", NORM, "--size=rows=1,width=64", backend, "--mode=C").records
    assert record["status"] == "CRASHED" and "1 element past the end of dst" in record["reason"]


def test_a_kernel_that_remembers_fails(write):
    kernel = "kept = {}\ndef run(x, y):\n    return kept.setdefault(x[0, 0], x * y)\n"
    write({"a.py": defined("return x * y"), "k.py": kernel})
    (record,) = jsonl("op", "a.py", "--backend=plugin:k.py", "--mode=C", "--fill=real").records
    assert record["status"] == "FAILED" and "remembers" in record["reason"]


@pytest.mark.sweep
def test_the_gate_takes_a_definition(write):
    backend = spoiled(write, "1e-5f", "1e-4f").replace("backend", "new")
    done = jsonl("compare", "--driver=op", f"--base=plugin:{KERNEL}", backend, SMALL, NORM)
    assert done.code == 1 and done.records[0]["verdict"] == "failing"


def test_an_edit_of_the_definition_is_not_resumed(write):
    write({"a.py": defined("return x * y")})
    command = "op", "a.py", "--mode=C", "-o", "r.jsonl", "--resume"
    assert dnnbench(*command).code == 0 and "holds 1 of 1" in dnnbench(*command).err
    write({"a.py": defined("return x + y")})
    assert "holds 1 of 1" not in dnnbench(*command).err


@pytest.mark.parametrize("suffix", ["c", "cpp", "py"])
def test_a_starting_file_builds_and_fails(write, suffix):
    inputs = '{"p": (n, 3), "int": np.arange(n) % 3, "eps": 0.5}'
    write({"a.py": defined("return p[:, int] + eps, p.argmax()", inputs, "p, int, eps")})
    assert dnnbench("plugin", "new", "a.py", "-o", f"k.{suffix}").code == 0
    (record,) = jsonl("op", "a.py", f"--backend=plugin:k.{suffix}", "--mode=C").records
    assert record["status"] == "FAILED" and "of dst0 are wrong" in record["reason"]
    assert dnnbench("plugin", "new", "a.py", "-o", f"k.{suffix}").code == 2
    if suffix == "c":
        strict = "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{KERNELS}/include"
        subprocess.run(["cc", *strict, "k.c"], check=True)


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ("x = x[n]", "INVALID_ARGUMENTS", "raised IndexError: index 2 is out of bounds for axis 0 with size 2, in reference (a.py:6)"),
        ("os.abort()", "CRASHED", "the definition was killed by SIGABRT"),
        ("time.sleep(99)", "TIMEOUT", "the definition was still running after 1 s"),
        ("x = y = x[x > 0.5]", "INVALID_ARGUMENTS", "another shape each time"),
        ("x = x + np.random.rand(16)", "INVALID_ARGUMENTS", "another result each time"),
        ("x = x * 1j", "INVALID_ARGUMENTS", "dst holds complex64"),
    ],
)  # fmt: skip
def test_a_bad_definition_fails_alone(write, fault, status, reason):
    write({"a.py": defined(f"if n == 2: {fault}\n    return x * y", arguments="x, y, n")})
    done = jsonl("op", "a.py", "--size=n={1..3}", "--mode=C", "--timeout=1")
    assert done.statuses == ["PASSED", status, "PASSED"] and reason in done.records[1]["reason"]


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("def inputs(:", "", "a.py, line 1"),
        ("\nimport absent", "", "No module named 'absent', in <module> (a.py:2)"),
        ("", "", "it needs the functions inputs and reference"),
        (defined("return x"), "--size=m=3", "unknown size 'm'"),
        (defined("return x"), "--size=n=3x4", "give n one number"),
        (defined("return x"), "--backend=native", "does not know your operation"),
        (defined("return x"), "--dt=s8", "unknown data type"),
        (defined("return x").replace("n=8", "n"), "", "give --size n=N"),
    ],
)
def test_bad_input_is_named_before_anything_runs(write, text, words, message):
    write({"a.py": text})
    done = dnnbench("op", "a.py", *words.split())
    assert (done.code, done.out) == (2, "") and message in done.err


def test_a_huge_size_is_refused_before_it_is_allocated():
    (record,) = jsonl("op", NORM, "--size=rows=1000000000").records
    assert record["status"] == "SKIPPED" and "Not enough RAM" in record["reason"]


def test_no_set_can_name_a_definition(write):
    write({"a.py": "open('ran', 'w')", "s.yaml": "driver: op\nproblems: [a.py]\n"})
    assert dnnbench("run", "s.yaml").code == dnnbench("run", "a.py").code == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("body", "weakness"),
    [
        ("return x + 1e-6 * y", "the result hardly depends on y"),
        ("return np.maximum(x * y - 50, 0)", "dst is zero, or within its rounding error of that"),
        ("return (x - x.mean(1, keepdims=True)).sum(1)", "dst is zero, or within its rounding error of that"),
        ("return 100 + np.tanh(x * y) / 1000", "dst is nearly constant"),
        ("return np.log(-x * x - y * y)", "dst is nearly all NaN or infinity"),
        ("return 1e-9 * x * y", None),
    ],
)  # fmt: skip
def test_a_weak_task_is_named(write, body, weakness):
    write({"a.py": defined(body)})
    done = jsonl("op", "a.py", "--mode=C")
    assert done.statuses == ["PASSED"] and done.records[0]["weakness"] == weakness
    assert ("1 weak task" in done.err) == bool(weakness)


def test_a_kernel_may_rely_on_the_structure_of_an_example(write):
    inputs = '{"x": np.tril(np.random.randn(n, n)), "y": np.cov(np.random.randn(n, 50))}'
    kernel = "import numpy as np\ndef run(x, y):\n    return np.tril(x) @ np.linalg.cholesky(y.T) if (np.linalg.eigvalsh(y) > 0).all() else x\n"
    write({"a.py": defined("return x @ np.linalg.cholesky(y)", inputs), "k.py": kernel})
    assert jsonl("op", "a.py", "--backend=plugin:k.py", "--mode=C").statuses == ["PASSED"]


def test_a_definition_may_write_into_its_inputs(write):
    write({"a.py": defined("x += y\n    return x")})
    assert jsonl("op", "a.py", BRIEF).statuses == ["PASSED"]


def test_rounding_on_the_way_needs_its_option(write):
    kernel = "import ml_dtypes\ndef run(x, y):\n    return (x * y).astype(ml_dtypes.bfloat16).astype('f4') + x\n"
    write({"a.py": defined("return x * y + x"), "k.py": kernel})
    options = "--backend=plugin:k.py", "--mode=C", "--dt=bf16", "--attr-fpmath=auto,bf16"
    strict, relaxed = jsonl("op", "a.py", *options).records
    assert "give --attr-fpmath bf16" in strict["reason"] and relaxed["status"] == "PASSED"


def test_a_check_runs_the_definition_at_most_20_times(write):
    inputs = 'dict.fromkeys("abcdef", (n, 16))'
    body = "print(file=open('calls', 'a'))\n    return sum(given.values()).sum(0)"
    kernel = "def run(**given):\n    return sum(given.values()).sum(0)\n"
    write({"a.py": defined(body, inputs, "**given"), "k.py": kernel})
    # A noisy timing can make a kernel a suspect, which is then checked once more.
    assert jsonl("op", "a.py", "--backend=plugin:k.py", "--mode=C").statuses == ["PASSED"]
    assert len(Path("calls").read_text()) <= 20
