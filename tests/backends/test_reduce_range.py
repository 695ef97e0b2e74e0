"""`--reduce-range`: weights of 7 bits, which CPUs without VNNI multiply faster."""

import numpy as np
import pytest

from dnnbench.core.errors import InputError
from dnnbench.core.host import Caches, Target
from dnnbench.core.isa import ISAS
from dnnbench.core.settings import FILLS
from dnnbench.native import microkernels
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.runner.load import load
from dnnbench.sets.importing.workload import Workload
from dnnbench.sets.yaml_sets import YamlSource
from dnnbench.toolchain.machine import detect_machine
from tests.helpers import entries, jsonl, parse, problem

SHAPES = {
    "conv": "mb1ic19ih5oc35kh3ph1",
    "deconv": "mb1ic19ih5oc35kh3ph1",
    "ip": "mb7ic131oc35",
    "matmul": "7x131:131x35",
}
CONV = f"--dt=u8:s8:s32 {SHAPES['conv']}"


@pytest.mark.parametrize("driver", SHAPES)
def test_fills_keep_to_seven_bits(driver):
    whole, reduced = (
        problem(f"--dt=u8:s8:s32 {flag} {SHAPES[driver]}", driver)
        for flag in ("", "--reduce-range")
    )
    weights = np.array([reduced.fill(kind, 0)["wei"] for kind in FILLS])
    assert (weights.min(), weights.max()) == (-64, 63)
    assert whole.fill("real", 0)["wei"].max() == 127
    assert reduced.fill("real", 0)["src"].max() == 255


@pytest.mark.parametrize("outlier", [-65, 64])
def test_loaded_weights_must_keep_the_promise(tmp_path, outlier):
    plain = "--dir=FWD_I --dt=u8:s8:s32 mb1ic2iw1oc1kw1"
    reduced = problem(f"--reduce-range {plain}")
    np.save(tmp_path / "src.npy", np.full((1, 2, 1), 255))
    np.save(tmp_path / "wei.npy", np.reshape([-64, 63], (1, 2, 1)))
    assert load(tmp_path, reduced)["wei"].ravel().tolist() == [-64, 63]
    np.save(tmp_path / "wei.npy", np.reshape([0, outlier], (1, 2, 1)))
    assert outlier in load(tmp_path, problem(plain))["wei"]
    with pytest.raises(InputError, match=r"wei\.npy.*--reduce-range promises -64 to 63"):
        load(tmp_path, reduced)


def test_a_batch_file_turns_it_on_and_off(write):
    words = ("--reduce-range", "--reduce-range=false", "--reduce-range=0,1", "--reset")
    write({"batch": "\n".join(f"{word} {CONV}" for word in words)})
    found = [entry.problem.attributes.reduces_range for entry in parse("conv", "--batch=batch")]
    assert found == [True, False, False, True, False]


@pytest.mark.parametrize("driver", SHAPES)
def test_it_survives_its_text_and_yaml(tmp_path, driver):
    given = problem(f"--dt=u8:s8:u8 --reduce-range {SHAPES[driver]}", driver)
    assert "--reduce-range" in str(given).split() and problem(str(given), driver) == given
    merged = Workload(keeps_values=True)
    merged.add(given)
    (tmp_path / "set.yaml").write_text(merged.as_yaml("7 bits"))
    assert [entry.problem for entry in entries(YamlSource([str(tmp_path / "set.yaml")]))] == [given]


def test_the_bare_flag_on_the_command_line_and_in_the_repro_line(write):
    write({"set.yaml": f"driver: conv\noptions: {{dt: 'u8:s8:s32'}}\nproblems: [{SHAPES['conv']}]"})
    (first,) = jsonl("run", "--reduce-range", "set.yaml", "--mode=L").records
    (again,) = jsonl(*first["repro"].split()[1:]).records
    assert first["problem"] == again["problem"] == str(problem(f"--reduce-range {CONV}"))


@pytest.mark.parametrize(
    ("isa", "whole", "reduced"),
    [
        ("avx2", "s16", "saturating"),
        ("avx512_core", "s16", "saturating"),
        ("avx2_vnni", "dot8", "dot8"),
        ("neon", "s16", "s16"),
    ],
)
def test_only_the_promise_allows_sums_of_sixteen_bits(isa, whole, reduced):
    target = Target(ISAS[isa], 2, Caches())
    kernels = (
        ConvBrgemm(problem(text), target).kernel for text in (CONV, f"--reduce-range {CONV}")
    )
    assert [each.arithmetic for each in kernels] == [whole, reduced]


def test_sums_of_sixteen_bits_are_exact():
    """On the best ISA that has them. The hard fill has the largest products side by side."""
    isas = detect_machine().isas()
    saturating = [isa for isa in isas if microkernels.find(isa, "int7").arithmetic == "saturating"]
    options = ("--reduce-range", "--dir=FWD_I", "--dt=u8:s8:s32,s8:s8:s32", "--mode=C")
    target = (f"--isa={(saturating or isas)[-1].name}", "--fill=exact,real,hard")
    done = jsonl("conv", *options, *target, "mb1ic19ih5oc15kh3ph1", "mb2ic131iw7oc13kw1")
    assert [(each["status"], each["max_error"]) for each in done.records] == [("PASSED", 0)] * 4
