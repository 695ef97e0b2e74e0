"""The OpenCL backend on one CPU runtime. `make test-opencl` uses more of them."""

import os
from dataclasses import replace

import numpy as np
import pyopencl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dnnbench.backends.opencl.device import reported
from dnnbench.backends.opencl.forms import Abilities, Limits, choose_form
from dnnbench.core.errors import SetupError, Unsupported
from dnnbench.core.layout import Layout
from dnnbench.ops.conv.opencl.arguments import padding_ranges
from dnnbench.ops.conv.opencl.choice import form_for, make_plan
from dnnbench.ops.conv.opencl.flow import choose_layouts
from dnnbench.ops.conv.random import descriptor
from dnnbench.spec.sampler import Sampler
from tests.helpers import INTEL_OPENCL, dnnbench, jsonl, problem
from tests.opencl.cases import BACKWARD, DECONVOLUTIONS, FORWARD, IN_WARPS, SLICED

needs_runtime = pytest.mark.skipif(
    os.uname().machine != "x86_64" and not os.path.isdir("/etc/OpenCL/vendors"),
    reason="Intel's runtime is for x86-64; install pocl-opencl-icd",
)
SMALL = ("--dt=u8:s8:u8", "mb1ic8ih4oc8kh1")
INTEL_GPU = Abilities(is_cpu=False, dot="khr", has_sub_group_reads=True)
ROOMY = Limits(1024, (1024, 1024), 48 << 10, 1 << 32, 1 << 34, 100)


@pytest.fixture(autouse=True)
def runtime(monkeypatch):
    """Not PoCL's wheel, which builds nothing for a CPU that is newer than its compiler."""
    if INTEL_OPENCL.exists():
        monkeypatch.setenv("OCL_ICD_VENDORS", str(INTEL_OPENCL))


@needs_runtime
@pytest.mark.parametrize(("variant", "text"), [*FORWARD, BACKWARD[0]])
def test_each_variant_is_reached_and_passes(checker, variant, text):
    (impl,) = checker.passes("conv", text, backend="opencl")
    assert impl.startswith(f"{variant}:ocl_")


@needs_runtime
@pytest.mark.parametrize(("variant", "text"), DECONVOLUTIONS)
def test_deconvolution_runs_on_the_backward_kernels(checker, variant, text):
    (impl,) = checker.passes("deconv", text, backend="opencl")
    assert impl.startswith(f"{variant}_bwd_d:ocl_")


@needs_runtime
def test_it_is_timed_beside_native_and_names_its_device():
    ours, native = jsonl("conv", *SMALL, "--backend=opencl,native", "--max-ms-per-prb=10").records
    assert (ours["status"], native["status"], native["device"]) == ("PASSED", "PASSED", None)
    assert ours["time_min_ms"] > 0 and ours["speedup"] > 0 and ours["device"]
    assert ours["overhead_ms"] > 0


@needs_runtime
def test_builds_are_cached(tmp_path):
    def built():
        command = ("conv", *SMALL, "--backend=opencl", "--mode=C")
        assert jsonl(*command, env={"DNNBENCH_CACHE_DIR": str(tmp_path)}).statuses == ["PASSED"]
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.bin")}

    assert built() == built() != {}


@needs_runtime
def test_benchdnns_gpu_engine():
    done = dnnbench("--conv", "--engine=gpu", "--mode=CP", "--max-ms-per-prb=10", *SMALL)
    assert done.code == 0
    assert "--conv --engine=gpu --dt=u8:s8:u8" in done.out
    from dnnbench.backends.opencl.device import abilities_of, find_devices, name_of

    device = find_devices()[0]
    engine = "cpu" if abilities_of(device).is_cpu else "gpu"
    assert f"\nperf,{engine},width:ocl_" in done.out and f"device: {name_of(device)}" in done.err
    missing = dnnbench("--conv", "--engine=gpu:99", *SMALL)
    assert missing.code == 2 and "there is no OpenCL device 99. There are 0: " in missing.err


def test_a_run_has_one_engine():
    done = dnnbench("--conv", *SMALL, "--engine=gpu", SMALL[1])
    assert done.code == 2 and "engines cpu and gpu" in done.err


@needs_runtime
def test_what_it_lacks_is_skipped_with_a_reason(checker):
    for driver, text, reason in (
        ("conv", SMALL[1], "u8 or s8 by s8"),
        ("conv", f"--attr-zero-points=wei:common:1 {' '.join(SMALL)}", "weight zero point"),
        ("prelu", "2x3:1x3", "no OpenCL kernels for prelu"),
    ):
        ((_, outcome),) = checker.outcomes(driver, text, backend="opencl")
        assert outcome.status == "SKIPPED" and reason in outcome.reason
    assert checker.passes("conv", "--dt=u8:s8:u8 mb0ic8ih4oc8kh1", backend="opencl")


@pytest.mark.parametrize(
    ("stand_in", "advice"),
    [
        ("raise ImportError('No module named pyopencl')", "pip install '.[opencl]'"),
        ("class Error(Exception): pass\ndef get_platforms(): raise Error", "pyopencl[pocl]"),
        ("def get_platforms(): return []", "pocl-opencl-icd"),
    ],
)
def test_without_a_runtime_the_message_says_what_to_install(tmp_path, stand_in, advice):
    (tmp_path / "pyopencl.py").write_text(stand_in)
    done = dnnbench("conv", *SMALL, "--backend=opencl", env={"PYTHONPATH": str(tmp_path)})
    assert done.code == 2 and advice in done.err


def test_a_runtime_that_does_not_know_the_cpu_is_no_failure_of_the_kernel():
    with pytest.raises(SetupError, match="older than the CPU"), reported():
        raise pyopencl.RuntimeError("error: unknown target CPU 'generic'")


def test_the_form_follows_the_device():
    nvidia = Abilities(is_cpu=False, dot="dp4a", has_sub_group_reads=False)
    others = replace(nvidia, dot="plain"), replace(nvidia, has_mma=True)
    devices = (INTEL_GPU, nvidia, *others, replace(INTEL_GPU, is_cpu=True))
    forms = [str(choose_form("", each)) for each in devices]
    assert forms == ["subgroup_khr", "lanes_dp4a", "lanes", "mma", "vector"]
    with pytest.raises(SetupError, match="cl_intel_subgroups"):
        choose_form("subgroup", nvidia)
    with pytest.raises(SetupError, match="compute capability 8"):
        choose_form("mma", nvidia)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ic64ih9oc64kh3", "mma"),
        ("ic3ih9oc8kh7", "mma"),
        ("g32ic32ih9oc32kh3", "lanes_dp4a"),
        ("--stag=abx ic64ih9oc64kh3", "lanes_dp4a"),
        ("--stag=aBCd8c32b ic64ih16oc64kh3", "lanes_dp4a"),
        ("ic8iw40oc8kw30", "mma"),
        ("ic8iw40oc8kw31", "lanes_dp4a"),
    ],
)
def test_what_does_not_suit_the_tensor_cores_runs_in_lanes(text, name):
    form = choose_form("mma", Abilities(False, "dp4a", has_sub_group_reads=False, has_mma=True))
    assert str(form_for(choose_layouts(problem(f"--dt=u8:s8:u8 {text}"), form), form)) == name


@given(
    st.integers(0, 10**6),
    st.sampled_from(["vector", "lanes", "subgroup", "mma", "baseline"]),
    st.sampled_from([16, 32, 96, 1024]),
    st.sampled_from([1, 4, 1024]),
    st.sampled_from([1 << 10, 4 << 10, 64 << 10]),
    st.sampled_from([1, 3, 16, 48]),
)
def test_plans_keep_to_the_limits(seed, name, work_group, second, local_bytes, minibatch):
    generator, form = Sampler(seed), choose_form(name, INTEL_GPU)
    options = f"--dir={generator.pick('FWD_I', 'BWD_D')} --dt=s8:s8:s8 --mb={minibatch}"
    flow = choose_layouts(problem(f"{options} {descriptor(generator)}"), form)
    assume(flow.pixels)
    limits = replace(
        ROOMY, work_group=work_group, items=(work_group, second), local_bytes=local_bytes
    )
    form = form_for(flow, form)
    assume(form.name != "mma" or work_group >= 32)
    plan = make_plan(flow, form, limits)
    items, tiles = plan.local_size(form)
    assert items * tiles <= work_group and tiles <= second and plan.local_bytes <= local_bytes
    sums = plan.work_groups * plan.items * plan.tiles * plan.pixels * plan.vectors * form.width
    assert sums >= flow.pixels * flow.dst.dims[1]


def gpu_plan(text, compute_units, name="lanes"):
    form = choose_form(name, INTEL_GPU)
    limits = replace(ROOMY, compute_units=compute_units)
    return make_plan(choose_layouts(problem(text), form), form, limits)


@pytest.mark.parametrize("name", ["lanes", "mma"])
def test_a_few_pixels_are_sliced_until_they_fill_a_gpu_and_many_are_not(name):
    few, many = (gpu_plan(f"--dt=u8:s8:u8 mb{n}ic384ih9oc320kh3ph1", 100, name) for n in (1, 999))
    assert few.work_groups * few.items * few.tiles * few.slices >= 100 * 128
    assert many.slices == 1 and many.local_bytes == 0


def test_the_cases_for_one_compute_unit_reach_each_kind_of_slice():
    plans = [gpu_plan(text, 1) for _, text in SLICED]
    assert {plan.source for plan in plans} == {"sliced.cl"}
    assert any(plan.constants["TAP_SLICES"] > 1 for plan in plans)
    assert any(plan.words // 4 % plan.constants["CHANNEL_SLICES"] for plan in plans)
    assert any(plan.slices > 1 and plan.vectors > 1 for plan in plans)


def test_the_cases_for_warps_reach_each_kind_of_step():
    plans = [gpu_plan(text, 1, "mma") for _, text in IN_WARPS]
    assert {plan.constants["UNIT_WORDS"] for plan in plans} == {1, 2, 4}
    assert any(plan.slices > 1 and plan.vectors > 1 for plan in plans)
    rounds = [divmod(p.constants["STEPS"] // p.slices, p.constants["AHEAD"]) for p in plans]
    assert any(whole > 1 for whole, _ in rounds) and any(rest for _, rest in rounds)


def test_a_device_that_is_too_small_gives_a_reason():
    form = choose_form("lanes", INTEL_GPU)
    flow = choose_layouts(problem(" ".join(SMALL)), form)
    with pytest.raises(Unsupported, match="local memory"):
        make_plan(flow, form, replace(ROOMY, local_bytes=8))
    with pytest.raises(Unsupported, match="work-groups are too small"):
        make_plan(flow, form, replace(ROOMY, work_group=4))


@needs_runtime
def test_a_buffer_beyond_the_devices_allocation_limit_is_skipped():
    # Both runtimes then allow 256 MiB for a buffer, and the blocks pad this one to 512.
    limits = {"POCL_MEMORY_LIMIT": "1", "CL_CONFIG_CPU_FORCE_MAX_MEM_ALLOC_SIZE": "256MB"}
    text = ("--dt=u8:s8:u8", "--stag=aBx4096b", "--mode=I", "mb1ic1iw131072oc1kw1")
    (record,) = jsonl("conv", *text, "--backend=opencl", env=limits).records
    assert record["status"] == "SKIPPED" and "256 MiB for one buffer" in record["reason"]


def test_padding_ranges():
    ranges = padding_ranges(Layout.from_tag((1, 5, 2), "aBx4b"), item=4)
    assert np.array_equal(ranges, [[36, 48], [52, 64]])
