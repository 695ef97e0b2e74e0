"""The microkernel contract, and the table of microkernels."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from dnnbench.core.host import Caches
from dnnbench.core.isa import ISAS
from dnnbench.core.paths import KERNELS
from dnnbench.native import microkernels
from tests.generate import batch
from tests.helpers import Checker

ROOT = Path(__file__).parents[2]
# Python runs a file of this name when a worker starts.
SITECUSTOMIZE = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from dnnbench.native.microkernels import Microkernel, register
from dnnbench.core.isa import ISAS

for isa in ISAS:
    for *types, group_bytes in (
        ("f32", "f32", "f32", "f32", 4),
        ("s16", "int16", "s16", "s16", 8),
        ("dot8", "int8", "u8", "s8", 4),
    ):
        register(isa, Microkernel(
            *types, lanes=16, heights=(16,), a_bytes=64, b_bytes=64, b_group_bytes=group_bytes,
            slots=32, epilogue="none", has_setup=True,
            source={str(Path(__file__).with_name("wide_microkernel.c"))!r},
        ))
"""
SHAPES = "ic64ih14oc48kh3ph1 ic3ih12oc20kh5sh2ph2 mb3ic130ih5oc35kh1 g2ic64ih6oc48kh3dh1ph2"


@pytest.mark.parametrize("caches", [None, Caches(4 << 10, 16 << 10, 64 << 10)])
@pytest.mark.sweep
def test_convolution_and_matmul_run_on_a_microkernel_of_another_shape(write, monkeypatch, caches):
    write({"site/sitecustomize.py": SITECUSTOMIZE})
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    with closing(Checker(caches)) as checker:
        impls = checker.passes(
            "conv",
            f"--dt=f32,u8:s8:u8,s8:s8:f32,s16:s16:s32 {SHAPES} --alg=wino --dt=f32,s8:s8:u8 "
            f"ic37ih14oc50kh3ph1 ic9ih9oc16kh5 --reset --skip-impl=conv_dot --dir=BWD_D {SHAPES}",
        )
        assert all(re.search(r":16x16(\+|$)", impl) for impl in impls)
        assert {impl.split(":")[0] for impl in impls} == {"conv_brgemm", "winograd"}
        impls = checker.passes("conv", batch("conv", 60, bool(caches)), fills=("exact", "hard"))
        assert any(":16x16" in impl for impl in impls)
        impls = checker.passes(
            "matmul", "--dt=f32,u8:s8:u8,u8:u8:s32 --wtag=any,ab,ba 70x150:150x50"
        )
        assert all(impl.endswith(":16x16") for impl in impls)


@pytest.mark.parametrize("isa", ISAS.values(), ids=ISAS)
def test_every_isa_has_a_microkernel_for_every_kind_of_factor(isa):
    found = {
        kind: microkernels.find(isa, kind, in_vectors=True) for kind in ("f32", "bf16", "int8")
    }
    found["binary"] = microkernels.find(isa, "binary")
    assert found["int8"].a_type == (
        "s8" if "dotprod" in isa.needs else "u8" if "vnni" in str(isa.needs) else "s16"
    )
    assert found["bf16"].a_type == ("bf16" if isa.dot_bf16 else "f32")
    header = (KERNELS / "simd" / isa.header).read_text()
    stores_part_of_a_vector = re.search("#define SIMD_HAS_(MASKS|STORE_N)", header) is not None
    assert (found["f32"].epilogue == "any") == stores_part_of_a_vector
    for row in found.values():
        assert row.step_bytes == isa.vector_bytes
        assert all(rows * (v + 1) + v + 2 <= isa.registers for v, rows in enumerate(row.heights))


def test_no_planner_names_an_isa():
    names = re.compile("|".join([*ISAS, "x86", "asimd", "aarch64", r"isa\.needs"]), re.IGNORECASE)
    files = (path for path in (ROOT / "dnnbench").rglob("*.py") if "/native" in str(path))
    naming = {path.name for path in files if names.search(path.read_text())}
    assert naming == {"microkernels.py"}
