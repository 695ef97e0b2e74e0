"""Plug-ins in C++ and Python, built libraries, --plugin-flags, and where a crash was."""

import os
import subprocess
from pathlib import Path

import pytest
import scipy

from dnnbench.core.paths import KERNELS
from tests.helpers import dnnbench, jsonl

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
NAIVE, TILED, SOFTMAX = (
    (EXAMPLES / name).read_text() for name in ("matmul_naive.c", "matmul_tiled.cpp", "softmax.py")
)
STORE = "dst[row * columns + n] = sum;"
STORE_LINE = NAIVE[: NAIVE.index(STORE)].count("\n") + 1
SHAPE = "7x5:5x19"


def run(plugin, *more, driver="matmul"):
    return jsonl(driver, "--mode=C", f"--backend=plugin:{plugin}", *more)


def test_a_cpp_template_passes_and_its_faults_are_found(write):
    fault = """
        if (p->dst.dims[0] == 8) throw std::runtime_error("eight");
        if (p->dst.dims[0] == 9 && Height == 3) return;
        const int64_t terms"""
    start = "int64_t panel) {\n    const int64_t terms"
    text = "#include <stdexcept>\n" + TILED.replace(start, f"int64_t panel) {{{fault}")
    write({"mine.cpp": text})
    right, throws, tail = run("mine.cpp", "{7,8,9}x5:5x70", "--plugin-flags=-O0").records
    assert right["status"] == "PASSED"
    assert "it threw a C++ exception, in void multiply<6>" in throws["reason"]
    assert tail["reason"].endswith("never written; only the last 3 rows (rows 6 to 8 of 9)")


def test_a_blas_with_its_own_threads_is_timed_beside_ours(write):
    (library,) = Path(scipy.__file__).parents[1].glob("scipy.libs/libscipy_openblas*")
    write({"include/cblas.h": """
        enum { CblasRowMajor = 101, CblasNoTrans = 111 };
        #define cblas_sgemm scipy_cblas_sgemm
        void cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *,
                         int, float, float *, int);"""})  # fmt: skip
    backends = f"--backend=plugin:{EXAMPLES}/matmul_blas.c,native"
    options = ("--plugin-flags", f"-I include {library}", "--max-ms-per-prb=10", "--stag=ab,ba")
    blas, ours, transposed, _ = jsonl("matmul", backends, *options, SHAPE).records
    assert blas["status"] == transposed["status"] == "PASSED" and blas["speedup"] > 0
    assert blas["cores_used"] == blas["threads_used"] == ours["threads"]
    assert "--plugin-flags=-I include" in blas["repro"] and "plugin-flags" not in ours["repro"]


def test_a_change_to_any_part_rebuilds_it(write):
    def archive(value):
        write({"part.c": f"int part(void) {{ return {value}; }}"})
        subprocess.run("cc -c -fPIC part.c && ar rc libpart.a part.o", shell=True, check=True)

    def statuses():
        return run(
            "mine.c", SHAPE, "--plugin-flags=more.c -Iinc", "--plugin-flags=-L . -lpart"
        ).statuses

    uses_both = NAIVE.replace("= sum;", "= sum + more() + part();")
    write({
        "mine.c": f"int more(void), part(void); {uses_both}",
        "more.c": "#include <one.h>\nint more(void) { return ONE; }", "inc/one.h": "#define ONE 1",
    })  # fmt: skip
    archive(-1)
    assert statuses() == ["PASSED"]
    write({"inc/one.h": "#define ONE 2"})
    assert statuses() == ["FAILED"]
    archive(-2)
    assert statuses() == ["PASSED"]


STRAYS = f"""{STORE}
    if (columns == 2) dst[p->dst.dims[0] * columns] = 0;
    if (columns == 3) dst[0] = src[p->src.dims[0] * terms + 5000];
    if (columns == 4) dst[-3] = 0;
    if (columns == 5) memset(p->bias.data, 0, terms * 99);
    if (columns == 6) dst[0] = src[-2000];"""


def test_only_timed_calls_may_read_past_a_buffer(write):
    """This one strays from its third call on, so first while it is timed."""
    strays = f"""{STORE}
    static int64_t stores;
    if (++stores > 2 * 7 * columns) (void)*(const volatile float *)&src[7 * terms];"""
    write({"mine.c": NAIVE.replace(STORE, strays)})
    timed = ("--max-ms-per-prb=10", "7x5:5x1")
    assert run("mine.c", "--mode=P", *timed).statuses == ["EXECUTED"]
    (record,) = run("mine.c", "--mode=CP", *timed).records
    assert record["status"] == "CRASHED" and "1 element past the end of src" in record["reason"]


def test_a_built_library_says_where_it_strayed(write):
    write({"mine.c": NAIVE.replace(STORE, STRAYS)})
    command = f"cc -g -shared -fPIC -fvisibility=hidden -I{KERNELS}/include mine.c -o mine.so"
    subprocess.run(command.split(), check=True)
    right, *reasons = (each["reason"] for each in run("mine.so", "7x5:5x{1..6}").records)
    endings = [
        "1 element past the end of dst (offset 14 of 14), in dnnb_plugin_run (mine.c:{})",
        "5001 elements past the end of src (offset 5035 of 35), in dnnb_plugin_run (mine.c:{})",
        "wrote 3 elements before the start of dst (offset -3 of 28)",
        "through a null pointer, in dnnb_plugin_run (mine.c:{})",
        "before the start of src (offset -2000 of 35), in dnnb_plugin_run (mine.c:{})",
    ]
    assert right is None
    for line, (reason, ending) in enumerate(zip(reasons, endings, strict=True), STORE_LINE + 1):
        assert reason.endswith(ending.format(line))
    assert os.uname().machine != "x86_64" or ("it wrote" in reasons[0] and "it read" in reasons[1])


def test_the_numpy_softmax_passes(checker):
    backend, text = f"plugin:{EXAMPLES}/softmax.py", "--axis=0,2 --ddt=f32,bf16 --stag=axb 3x4x21"
    assert set(checker.passes("softmax", text, backend=backend)) == {"plugin:python:softmax"}
    ((_, skipped),) = checker.outcomes("softmax", "--dir=BWD_D 3x4", backend=backend)
    assert (skipped.status, skipped.reason) == ("SKIPPED", "the plug-in returned NotImplemented")


PYTHON_FAULTS = {
    "pass": None,
    "dst[:, -1] += 1": "only the last column",
    "dst = dst.T": "returned the shape (3, 7) for dst, not (7, 3)",
    "1 / 0": "raised ZeroDivisionError: division by zero, in run (mine.py:",
    "sys.exit(1)": "raised SystemExit",
    "dst = None": "returned NoneType for dst",
    "dst = {'out': dst}": "returned no dst",
    "src *= 2": "changed its input src",
    "dst = KEPT.setdefault(src[0, 0] * 0, dst)": "values of dst are wrong",
    "dst = dst.astype('f2')": "values of dst are wrong",
    "ctypes.memset(src.ctypes.data + src.nbytes, 0, 1)": "1 element past the end of src",
    "time.sleep(99)": "still running after 2 s",
}


def test_a_python_functions_faults_are_named_and_the_batch_goes_on(write):
    cases = (f"    if n == {n}: {fault}\n" for n, fault in enumerate(PYTHON_FAULTS, start=1))
    write({"mine.py": (
        "import ctypes, sys, time\nKEPT = {}\ndef run(problem, src, wei):\n"
        f"    n, dst = problem.dims['n'], src @ wei\n{''.join(cases)}    return dst\n"
    )})  # fmt: skip
    sweep = f"7x40:40x{{1..{len(PYTHON_FAULTS)}}}"
    done = run("mine.py", sweep, "--timeout=2")
    for record, wanted in zip(done.records, PYTHON_FAULTS.values(), strict=True):
        assert wanted in record["reason"] if wanted else record["status"] == "PASSED"


SEVERAL_DRIVERS = """
import numpy as np
KEEPS_TYPES = True
def run(problem, **tensors):
    src = tensors["src"]
    if problem.driver == "reorder":
        assert str(src.dtype) == "bfloat16"
        return src.astype("f4") + tensors["dst.initial"]
    if problem.driver == "matmul":
        sums = src.astype(int) @ tensors["wei"]
        return sums if problem.dims["m"] == 1 else sums.clip(0, 255)
    mean, variance = src.mean(1, "f8"), src.var(1, "f8")
    dst = (src - mean[:, None]) / np.sqrt(variance + problem.epsilon)[:, None]
    return {"dst": dst, "mean": mean, "variance": variance}
"""


def test_a_python_function_with_other_types_and_several_outputs(checker, tmp_path):
    (tmp_path / "mine.py").write_text(SEVERAL_DRIVERS)
    backend = f"plugin:{tmp_path}/mine.py"
    checker.passed("lnorm", "--dir=FWD_D 5x33", backend=backend)
    checker.passed("reorder", "--sdt=bf16 --attr-post-ops=sum 4x9", backend=backend)
    outcomes = checker.outcomes("matmul", "--dt=u8:s8:u8 {1,2}x64:64x9", backend=backend)
    assert "which u8 cannot hold" in outcomes[0][1].reason and outcomes[1][1].status == "PASSED"


BROKEN = {
    "a.py": ("import absent_module", "No module named 'absent_module', in <module> (a.py:1)"),
    "b.py": ("def run(:", "SyntaxError"),
    "c.py": ("run = 3", "has no function named run"),
    "d.so": ("text", "cannot load"),
    "e.c": ("int x = ;", "e.c:1:9: error"),
    "f.rs": ("", "ends in .c, .cpp, .so or .py"),
}


def test_broken_plugins_name_their_cause_and_spare_the_other_backends(write):
    write({name: text for name, (text, _) in BROKEN.items()})
    backends = ",".join(f"plugin:{name}" for name in BROKEN)
    done = jsonl("matmul", "--mode=C", f"--backend={backends},native", SHAPE)
    assert done.code == 2 and done.statuses == ["FAILED"] * len(BROKEN) + ["PASSED"]
    for record, (_, cause) in zip(done.records, BROKEN.values(), strict=False):
        assert cause in record["reason"]


@pytest.mark.parametrize(
    "command",
    [
        "shrink softmax --backend=plugin:mine.py --axis=1 9x30",
        "compare --mode=C --base=native --new=plugin:mine.py --driver=softmax 9x30",
    ],
)
def test_other_commands_take_a_python_plugin(write, command):
    write({"mine.py": SOFTMAX.replace("return powers /", "return (src.shape[1] < 5) * powers /")})
    done = dnnbench(*command.split())
    assert done.code == 1 and ("failing" in done.out or done.out.endswith(" 1x5\n"))


PLAIN_BNORM = """
import numpy as np

def run(problem, src):
    x = np.moveaxis(src, 1, 0)
    lines = x.reshape(len(x), -1)
    average = lambda v: np.cumsum(v, 1, np.float32)[:, -1:] / np.float32(v.shape[1])
    centred = lines - average(lines)
    y = centred / np.sqrt(average(centred**2) + np.float32(1 / 16))
    return np.moveaxis(y.reshape(x.shape), 0, 1)
"""


def test_long_sequential_sums_pass_every_call_of_bnorms_exact_fill(write):
    write({"mine.py": PLAIN_BNORM})
    (record,) = run("mine.py", "--dir=FWD_I", "--fill=exact", "mb8ic64ih56", driver="bnorm").records
    assert (record["status"], record["reason"]) == ("PASSED", None)
