"""What keeps a timing honest: threads, ISAs, attributes, the roof, totals and repro lines."""

import json
import os
import shlex
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from dnnbench.backends.base import Facts
from dnnbench.core import host
from dnnbench.core.isa import ISAS
from dnnbench.core.settings import Settings
from dnnbench.native.probes import multiply_adds
from dnnbench.runner.jobs import Outcome
from dnnbench.runner.measure import measure
from dnnbench.runner.roofline import Roofline
from dnnbench.toolchain.machine import detect_machine
from tests.helpers import ONEDNN, dnnbench, jsonl, needs_onednn, problem

SMALL, LAYER = "ic4ih6oc8kh3", "mb1ic32ih14oc32kh3ph1"
ROOT = Path(__file__).parents[2]
CORES = host.usable_cores()
needs_avx2 = pytest.mark.skipif("avx2" not in detect_machine().features, reason="needs AVX2")


@needs_onednn
@pytest.mark.parametrize(
    ("variable", "threads"),
    [("OMP_THREAD_LIMIT=1", 1), ("OMP_MAX_ACTIVE_LEVELS=0", 1), ("OMP_DYNAMIC=true", CORES)],
)
def test_openmps_limits_give_right_results_and_the_true_count(variable, threads):
    environment = dict([variable.split("=")])
    (record,) = jsonl("conv", LAYER, "--mode=C", "--backend", ONEDNN, env=environment).records
    assert (record["status"], record["threads"], record["threads_used"]) == (
        "PASSED",
        threads,
        threads,
    )


@needs_onednn
def test_a_forward_hint_outlives_the_search_for_an_implementation():
    arguments = ("--dir=BWD_DW", "--skip-impl=ref", "--mode=R", "8x64x56x56:1x1x1x1")
    assert jsonl("prelu", "--backend", ONEDNN, *arguments).statuses[0] in ("EXECUTED", "SKIPPED")


# Its reason to skip a problem is the state of each other process that its worker has started.
WATCHER = """
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "dnnbench.h"
const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;
const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    static char states[64];
    int count = 0, child;
    char path[64];
    sprintf(path, "/proc/%d/task/%d/children", getppid(), getppid());
    for (FILE *children = fopen(path, "r"); fscanf(children, "%d", &child) == 1;) {
        sprintf(path, "/proc/%d/stat", child);
        if (child != getpid()) count += fscanf(fopen(path, "r"), "%*d %*s %c", &states[count]);
    }
    return states;
}
void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {}
"""


@needs_onednn
def test_a_peer_has_its_own_process_and_is_stopped_in_the_other_sides_turn(write):
    write({"watcher.c": WATCHER})
    _, watcher = jsonl("conv", SMALL, f"--backend={ONEDNN},plugin:watcher.c", "--mode=F").records
    assert set(watcher["reason"]) == {"T"}


@needs_onednn
def test_a_crash_in_its_own_process_costs_that_backend_one_problem(planted, quick_builds):
    trap = "const conv_task *task = &args->tasks[task_index];"
    ours = planted(
        "conv/gemm.c", trap, f"{trap} if (args->panels->channels == 3) __builtin_trap();"
    )
    done = jsonl("conv", "ic4ih6oc3kh3", SMALL, f"--backend={ours},{ONEDNN}", "--mode=F")
    assert done.statuses == ["CRASHED", "EXECUTED", "EXECUTED", "EXECUTED"]
    assert "was killed by SIG" in done.records[0]["reason"] and done.records[2]["speedup"]


@pytest.mark.skipif(CORES < 2, reason="needs two cores")
def test_threads_that_share_a_core_get_a_warning():
    environment = {"OMP_PROC_BIND": "master", "OMP_PLACES": "cores"}
    done = jsonl("conv", LAYER, "--mode=F", "--threads=2", env=environment)
    assert done.records[0]["cores_used"] == 1 and "more threads than cores" in done.err


@needs_onednn
@needs_avx2
@pytest.mark.parametrize("name", ["ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"])
def test_onednns_isa_variable_caps_both_sides_unless_isa_is_given(name):
    def isas(value, *more):
        arguments = ("conv", SMALL, f"--backend=native,{ONEDNN}", "--mode=I", *more)
        ours, peer = jsonl(*arguments, env={name: value}).records
        return ours["isa"], peer["backend_isa"]

    assert isas("avx") == ("sse41", "avx")
    assert isas("SSE41", "--isa=avx2") == ("avx2", "avx2")
    assert "is ignored" in dnnbench("conv", SMALL, "--mode=L", env={name: "AVX3"}).err


@needs_onednn
@needs_avx2
def test_without_isa_a_peer_is_not_capped_at_our_best(tmp_path):
    """As on a CPU newer than dnnbench, our table here lacks the best ISAs."""
    environment = {"PYTHONPATH": str(tmp_path)}
    (tmp_path / "sitecustomize.py").write_text(
        "from dnnbench.core.isa import ISAS\n"
        "for name in [name for name in ISAS if name.startswith('avx')]: del ISAS[name]"
    )
    done = jsonl("conv", SMALL, "--backend", ONEDNN, "--mode=F", env=environment)
    (record,) = done.records
    assert record["isa"] == "sse41" and record["backend_isa"].startswith("avx")
    assert "--isa" not in record["repro"] and record["roofline_fraction"] is None


def test_onednns_fpmath_variable_is_the_default_of_attr_fpmath(write):
    write({"batch": f"{SMALL} --attr-fpmath=tf32 {SMALL}"})
    environment = {"ONEDNN_DEFAULT_FPMATH_MODE": "BF16"}
    done = jsonl("conv", "--batch=batch", "--mode=L", env=environment)
    assert [each["problem"].split()[0][14:] for each in done.records] == ["bf16", "tf32"]
    assert "--attr-fpmath=bf16 " in dnnbench("--conv", "--mode=L", SMALL, env=environment).out


def test_an_accumulation_mode_is_kept_or_refused():
    done = jsonl("conv", SMALL, "--dt=f32,u8:s8:u8", "--attr-acc-mode=f32,s32,f16", "--mode=C")
    assert [status[0] for status in done.statuses] == list("PSSSPS")
    assert done.records[1]["reason"] == "--attr-acc-mode=s32: these types are summed in f32"


@needs_onednn
@pytest.mark.parametrize(
    ("option", "call", "logged"),
    [
        ("--attr-deterministic=true", "set_deterministic", "attr-deterministic:"),
        ("--attr-acc-mode=relaxed", "set_accumulation_mode", "relaxed"),
        ("--attr-fpmath=bf16:true", "set_fpmath_mode_v2", "attr-fpmath:bf16:true"),
    ],
)
def test_an_attribute_reaches_onednn_or_is_refused(option, call, logged):
    done = jsonl(
        "conv", SMALL, option, "--mode=R", "--backend", ONEDNN, env={"ONEDNN_VERBOSE": "1"}
    )
    (record,) = done.records
    assert logged in done.err if record["status"] == "EXECUTED" else call in record["reason"]


def test_buffer_prefix_is_refused():
    done = dnnbench("--conv", "--buffer-prefix=saved", SMALL)
    assert done.code == 1 and "--load DIR" in done.err


class FakeProbes:
    def __init__(self, *peaks):
        self.peaks = list(peaks)

    def compute_peak(self, factor_type, repeats):
        return self.peaks.pop(0) if len(self.peaks) > 1 else self.peaks[0]

    def bandwidth(self, level, seconds):
        return 1e12, 1e12


def roofline(*peaks):
    (target,) = detect_machine().targets((), [7])
    return Roofline(target, lambda: FakeProbes(*peaks))


class FakeRun:
    def __init__(self, least_calls=1):
        self.facts, self.calls = Facts("fake", least_calls=least_calls), []

    def sample(self, calls, seconds, most, cold_cache):
        self.calls.append(calls)
        return np.array([1e-3])


def test_the_roof_is_probed_in_turns_and_never_lowered(tmp_path, monkeypatch):
    detect_machine()
    monkeypatch.setenv("DNNBENCH_CACHE_DIR", str(tmp_path))
    busy_then_quiet = roofline(1e9, 1e9, 8e9, 1e9)
    roof = busy_then_quiet.roof(problem(LAYER), is_cold=False)
    measure({0: FakeRun()}, Settings(fix_times=5), lambda _: nullcontext(), roof.probe)
    busy_then_quiet.store()
    assert busy_then_quiet.rate("f32") == roofline(1.0).measure_all()["f32"] == 8e9


@pytest.mark.parametrize(
    ("driver", "text", "has_roof"),
    [
        ("eltwise", "--alg=relu 64x64", True),
        ("eltwise", "--alg=gelu_erf 64x64", False),
        ("binary", "--attr-post-ops=tanh 64x64:64x64", False),
        ("softmax", "64x64", False),
        ("softmax", "--dir=BWD_D 64x64", True),
    ],
)
def test_there_is_no_roof_where_functions_take_longer_than_memory(
    tmp_path, monkeypatch, driver, text, has_roof
):
    detect_machine()
    monkeypatch.setenv("DNNBENCH_CACHE_DIR", str(tmp_path))
    outcome = Outcome("PASSED")
    roofline(1e12).roof(problem(text, driver), is_cold=False).record(outcome, 1, None)
    assert (outcome.roofline_fraction is not None) == has_roof


def test_a_kernel_that_passes_the_roof_has_it_measured_again(tmp_path, monkeypatch):
    detect_machine()
    monkeypatch.setenv("DNNBENCH_CACHE_DIR", str(tmp_path))
    relu, outcome, probes = (
        problem("--alg=relu 64x64", "eltwise"),
        Outcome("PASSED"),
        FakeProbes(1e15),
    )
    rates = iter([1e9, 8e9])
    probes.bandwidth = lambda level, seconds: (next(rates),) * 2
    (target,) = detect_machine().targets((), [7])
    Roofline(target, lambda: probes).roof(relu, False).record(outcome, relu.bytes / 4e9, None)
    assert outcome.roofline_fraction == pytest.approx(0.5)


@pytest.mark.parametrize(("seconds_later", "roof"), [(10, 80.0), (100, 40.0)])
def test_a_bandwidth_that_memory_once_had_does_not_stay_the_roof(
    tmp_path, monkeypatch, seconds_later, roof
):
    (target,) = detect_machine().targets((), [7])
    monkeypatch.setenv("DNNBENCH_CACHE_DIR", str(tmp_path))
    relu, probes, started = problem("--alg=relu 64x64", "eltwise"), FakeProbes(1e15), time.time()
    for now, rate in ((started, 80e9), (started + seconds_later, 40e9)):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        probes.bandwidth = lambda level, seconds, rate=rate: (rate, rate)
        outcome = Outcome("PASSED")
        Roofline(target, lambda: probes).roof(relu, is_cold=True).record(outcome, 1, None)
    assert outcome.peak_gbps == pytest.approx(roof)


def test_the_last_caches_of_all_chiplets_count(write, tmp_path, monkeypatch):
    files = {}
    for cpu in range(4):
        files[f"cpu{cpu}/cache/index3/shared_cpu_list"] = "0-1" if cpu < 2 else "2-3"
        files[f"cpu{cpu}/cache/index3/level"] = "3"
    targets = detect_machine().targets((), [1, 4])
    write(files)
    monkeypatch.setattr(host, "_CPUS", tmp_path)
    monkeypatch.setattr(host, "ALLOWED_CPUS", {0, 1, 2, 3})
    monkeypatch.setattr(host, "_last_caches", host._last_caches.__wrapped__)
    assert [each.all_l3 / each.caches.l3 for each in targets] == [1, 2]


def test_the_table_shows_the_median_call_and_its_rate(tmp_path):
    (record,) = jsonl("conv", SMALL, "--mode=F").records
    record |= {"time_min_ms": 1, "time_median_ms": 3, "gflops": 60, "roofline_fraction": 0.9}
    (tmp_path / "r.jsonl").write_text(json.dumps(record | {"time_spread": 0}) + "\n")
    row = dnnbench("merge", tmp_path / "r.jsonl", "--format=table").out.splitlines()[3]
    assert row.split()[-4:] == ["3.00", "0%", "20.0", "30%"]


@pytest.mark.parametrize(
    ("text", "isa", "wanted"),
    [
        ("--dt=bf16 --dir=BWD_WB", "avx512_core_bf16", {"f32", "bf16"}),
        ("--attr-fpmath=bf16", "avx512_core_bf16", {"f32", "bf16"}),
        ("--dt=f32", "avx512_core_bf16", {"f32"}),
        ("--dt=u8:s8:u8", "avx2", {"s16", "saturating"}),
        ("--dt=u8:s8:u8 --alg=wino", "neon_dotprod", {"dot8"}),
    ],
)
def test_the_roof_is_the_cpus_best_for_the_types(text, isa, wanted):
    rows = multiply_adds(problem(f"{text} {SMALL}").factor_type, ISAS[isa])
    assert {row.arithmetic for row in rows} == wanted


def test_all_sides_average_as_many_calls_as_the_coarsest_clock_needs():
    ours, peer = FakeRun(), FakeRun(least_calls=10)
    measure({0: ours, 1: peer}, Settings(max_ms=10), lambda _: nullcontext(), None)
    # Single calls only warm the caches.
    assert set(ours.calls) == set(peer.calls) == {1, 10} and ours.calls[-1] == 10


@pytest.mark.parametrize("format_", ["table", "markdown"])
def test_totals_cover_the_problems_that_every_backend_ran(tmp_path, format_):
    backends = f"--backend=native,plugin:{ROOT}/docs/examples/naive.c"
    records = jsonl("conv", SMALL, "--dir=FWD_B,BWD_D", backends, "--mode=F").records
    for record, milliseconds in zip(records, (2, 3, 500), strict=False):
        record["time_median_ms"] = milliseconds
    (tmp_path / "r.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    out = dnnbench("merge", tmp_path / "r.jsonl", f"--format={format_}").out
    totals = [line for line in out.splitlines() if line.lstrip("| ").startswith("total")]
    assert " 2.00 " in totals[0] and " 3.00 " in totals[1]
    assert totals[2] == "totals cover the 1 of 2 problems that every backend timed"


def test_a_repro_line_has_all_that_shaped_the_result():
    options = {"--cold-cache=wei", "--fix-times-per-prb=3", "--timeout=77", "--max-ms-per-prb=20"}
    (record,) = jsonl("conv", SMALL, *options).records
    words = shlex.split(record["repro"])
    assert options < set(words) and jsonl(*words[1:]).records[0]["repro"] == record["repro"]
    assert "--timeout=77" in dnnbench("--conv", "--timeout=77", SMALL).out


@pytest.mark.sweep
def test_a_gates_repro_line_repeats_the_comparison_and_its_times_agree(write):
    write({"set.yaml": f"driver: conv\noptions: {{dir: BWD_D}}\nproblems: [{SMALL}]"})
    options = {"--threshold=25", "--max-ms-per-prb=10", "--threads=1", "--seed=5"}
    first, _ = jsonl("compare", "--base=native", "--new=native", *options, "set.yaml").records
    assert first["base_ms"] / first["new_ms"] == pytest.approx(first["speedup"])
    words = shlex.split(first["repro"])
    assert options < set(words)
    (again,) = jsonl(*words[1:], "--mode=C").records
    assert all(again[name] == first[name] for name in ("problem", "base", "new", "threads"))
    assert "--threshold=25" in shlex.split(again["repro"])


@pytest.mark.sweep
def test_fail_on_makes_more_verdicts_fail(write):
    write({"set.yaml": f"driver: conv\noptions: {{dir: [FWD_B, BWD_D]}}\nproblems: [{SMALL}]"})
    new = f"--new=plugin:{ROOT}/docs/examples/naive.c"
    command = ("compare", "--base=native", new, "set.yaml", "--mode=C")
    for more, regressed in (((), [False, True]), (("--fail-on=untimed",), [True, True])):
        done = jsonl(*command, *more)
        assert (done.code, [each["regressed"] for each in done.records]) == (1, regressed)
    assert jsonl(*command, "--allow-lost").code == 0
    assert "did you mean 'lost'" in dnnbench(*command, "--fail-on=lots").err


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"cpu_atom/cpus": "1-3"}, "two kinds"),
        (
            {"system/cpu/cpu0/cpu_capacity": "1024", "system/cpu/cpu1/cpu_capacity": "446"},
            "two kinds",
        ),
        ({"system/cpu/cpu0/node0": "", "system/cpu/cpu1/node1": ""}, "2 NUMA nodes"),
        ({"cpu_atom/cpus": "2,3", "system/cpu/cpu0/node0": "", "system/cpu/cpu1/node0": ""}, ""),
    ],
)
def test_uneven_cores_are_named(write, tmp_path, monkeypatch, files, warning):
    write(files)
    monkeypatch.setattr(host, "_CPUS", tmp_path / "system/cpu")
    monkeypatch.setattr(host, "ALLOWED_CPUS", {0, 1})
    found = "".join(host.uneven_cpus())
    assert warning in found and bool(found) == bool(warning)


def test_the_wait_for_a_core_is_summed_over_threads_that_are_still_there(monkeypatch):
    assert threading.get_native_id() in host._thread_files(os.getpid(), "stat")
    assert host.seconds_waited(2**30) == 0
    monkeypatch.setattr(host, "_thread_files", lambda *_: {1: "9 2000000 3", 2: "9 500000 3"})
    assert host.seconds_waited(1) == pytest.approx(0.0025)


def test_the_docs_say_what_a_comparison_leaves_out():
    assert "zero point" in (ROOT / "docs/timing.md").read_text()
    assert "Winograd against" in (ROOT / "README.md").read_text()
