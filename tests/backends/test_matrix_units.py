"""What only a matrix unit does. `make test-isa` also runs these problems where it is emulated."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnnbench.core.isa import ISAS
from dnnbench.native import microkernels
from dnnbench.native.gemm import Factor, cut_for_matrix_unit
from dnnbench.toolchain.machine import detect_machine
from tests.helpers import jsonl
from tests.isa import workload

AMX, BEST = ISAS["avx512_core_amx"], detect_machine().isas()[-1]
needs_matrix_unit = pytest.mark.skipif(BEST.name != AMX.name, reason="the CPU has no AMX")


@pytest.mark.parametrize(
    ("factors", "source", "rows", "inputs", "a_type", "a_bytes"),
    [
        ("int8", "u8", 100, 256, "u8", 64),
        ("int7", "s8", 100, 144, "s8", 48),
        ("bf16", "bf16", 100, 40, "bf16", 40),
        # Steps of 20 bytes would be too many.
        ("bf16", "bf16", 100, 2050, "bf16", 64),
        ("int8", "u8", 100, 21, "u8", 24),
        ("int8", "s8", 1, 256, "u8", 4),
        ("f32", "f32", 100, 256, "f32", 4),
    ],
)
def test_the_step_suits_the_inputs(factors, source, rows, inputs, a_type, a_bytes):
    row = microkernels.fastest(AMX, factors, source, rows, inputs)
    assert (row.a_type, row.a_bytes, row.is_matrix_unit) == (a_type, a_bytes, a_bytes > 4)


@given(
    rows=st.builds(Factor, st.integers(1, 50_000), st.integers(0, 1 << 16)),
    panels=st.builds(Factor, st.integers(1, 2000), st.integers(0, 1 << 21)),
    threads=st.integers(1, 96),
)
def test_every_thread_gets_a_task_and_no_task_is_empty(rows, panels, threads):
    (target,) = detect_machine().targets((), [threads])
    blocks, ranges, _ = cut_for_matrix_unit(target, rows, panels, wanted=16 * threads)
    assert 1 <= blocks <= rows.count and 1 <= ranges <= panels.count
    assert blocks * ranges >= min(threads, panels.count)


def test_a_system_that_withholds_the_tiles_is_named():
    assert AMX.missing(frozenset(AMX.needs) - {"os_tile"}) == (
        "the OS does not save the tile registers"
    )


@needs_matrix_unit
@pytest.mark.parametrize("name", workload.MATRIX_CONVOLUTIONS)
def test_each_implementation_runs_on_it(checker, name):
    outcomes = checker.runs(name, workload.MATRIX_CONVOLUTIONS[name])
    assert all(":32x" in each.impl for each in outcomes)


@needs_matrix_unit
def test_a_deconvolution_pads_whichever_tensor_it_reads(checker):
    impls = checker.passes("deconv", workload.MATRIX_DECONVOLUTIONS)
    assert any("_padded" in impl for impl in impls)


@needs_matrix_unit
def test_rows_that_are_not_evenly_spaced(checker):
    assert all(":32x" in impl for impl in checker.passes("matmul", workload.MATRIX_PRODUCTS))


@needs_matrix_unit
def test_a_fault_in_its_microkernel_is_caught(planted, quick_builds):
    backend = planted("ukernel/slab.h", "s->used <<= spare;", "")
    done = jsonl("matmul", "--dt=u8:s8:s32,bf16", "21x64:64x32", "--mode=C", f"--backend={backend}")
    assert done.statuses == ["FAILED", "FAILED"]


@needs_matrix_unit
def test_f32_plans_that_were_tuned_without_it_still_apply(write):
    text = "mb1ic16ih9oc48oh9kh3ph1"
    plan = {"cpu": detect_machine().cpu, "isa": BEST.vector_isa, "threads": 1, "driver": "conv"}
    plan |= {"problem": text, "choices": {"vectors": 2}, "speedup": 1.1}
    write({"plans.json": json.dumps({"version": 1, "plans": [plan]})})
    (record,) = jsonl("conv", text, "--mode=C", "--threads=1", "--tuned=plans.json").records
    assert record["impl"].endswith("x32+tuned")


@pytest.mark.parametrize(
    ("options", "dims"),
    [
        ("--stag=abx --dtag=abx g3mb1ic3ih4iw32oc3kh3kw3ph1pw1", (3, 1, 1, 3, 3)),
        ("--dt=bf16 mb1ic3ih9oc16kh3ph1", (16, 3, 3, 3)),
    ],
)
def test_padding_is_not_multiplied_by_an_infinite_weight(tmp_path, options, dims):
    assert jsonl("conv", *options.split(), "--mode=C", f"--dump={tmp_path}").code == 0
    (path,) = tmp_path.rglob("wei.npy")
    weights = np.ones(dims, np.float32)
    weights.flat[0] = np.inf
    np.save(path, weights)
    done = jsonl("conv", *options.split(), "--mode=C", f"--load={path.parent}")
    assert done.statuses == ["PASSED"]


@pytest.mark.parametrize(
    ("features", "factors", "source", "rows", "wanted"),
    [
        ("bf16", "int8", "u8", 100, ("MMLA", "u8")),
        ("bf16", "int7", "s8", 100, ("MMLA", "s8")),
        ("bf16", "int8", "u8", 1, (None, "s8")),
        ("bf16", "bf16", "bf16", 100, ("MMLA", "bf16")),
        ("", "bf16", "bf16", 100, (None, "f32")),
    ],
)
def test_arms_unit_takes_all_but_a_few_rows(features, factors, source, rows, wanted):
    isa = ISAS["neon_i8mm"].using(frozenset([features]))
    row = microkernels.fastest(isa, factors, source, rows, 64)
    assert (row.unit, row.a_type) == wanted
