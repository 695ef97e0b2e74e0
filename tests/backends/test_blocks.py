"""Block weights, and activations that are rounded to 8 bits."""

import re

import numpy as np
import pytest

from dnnbench.core.dtypes import BLOCK_TYPES
from tests.helpers import ROOT, dnnbench, jsonl, tuned

ALL_TYPES = "--dt=" + ",".join(f"f32:{each}:f32" for each in BLOCK_TYPES)
EXAMPLE = ROOT / "docs/examples/matmul_q4_0.c"
Q4_0 = "matmul", "--dt=f32:q4_0:f32", "--mode=C"
# What ggml's own test lets through at this K.
FAULTS = {
    "2% too large": ("return sum;", "return 1.02f * sum;"),
    "the last term is dropped": (
        "    for (int64_t n = 0;",
        "    rounded[blocks - 1].codes[BLOCK - 1] = 0;\n    for (int64_t n = 0;",
    ),
    "truncation for rounding": ("rintf(values[i] * gain)", "(values[i] * gain)"),
}
LONG = "32x4096:4096x256"


def verdict(write, old, new, *options):
    assert old in EXAMPLE.read_text()
    write({"kernel.c": EXAMPLE.read_text().replace(old, new)})
    return jsonl(*Q4_0, "--backend=plugin:kernel.c", *options, LONG).statuses[0]


@pytest.mark.sweep
@pytest.mark.parametrize("unpacks", [0, 1])
def test_every_type_with_tails_of_rows_and_columns(checker, unpacks):
    text = (
        f"{ALL_TYPES} 1x256:256x3 13x768:768x37 --bia-dt=f32 --attr-post-ops=swish:1 7x256:256x64"
    )
    found = checker.passed("matmul", text, choose=tuned(unpacks=unpacks))
    assert {each.impl.split(":")[0] for _, each in found} == {"matmul_blocks"}


@pytest.mark.sweep
def test_packed_weights_are_hardly_larger_than_the_file_s(checker):
    for _, each in checker.passed("matmul", f"{ALL_TYPES} 1x512:512x64", fills=("exact",)):
        assert 0.99 <= float(re.search(r"packed in (\S+) times", each.plan)[1]) <= 1.1


@pytest.mark.parametrize(
    "options",
    [
        "--dt=F32:Q4_K:F32",
        "--dt=s8:s4:f32 --attr-scales=src:per_tensor:f32:1x32+wei:per_tensor:f16:64x1",
        "--dt=f32:u4:f32 --src-quant=q8 --attr-scales=wei:per_ocic:f32:128x1 "
        "--attr-zero-points=wei:per_ocic:u4:128x1",
    ],
)
def test_one_path_serves_blocks_and_grouped_integers(checker, options):
    (impl,) = checker.passes("matmul", f"{options} 9x256:256x19")
    assert impl.startswith("matmul_blocks")


def test_activations_may_stay_floats(checker):
    (impl,) = checker.passes("matmul", "--dt=f32:q4_k:f32 --src-quant=none 21x256:256x16")
    assert impl.startswith("matmul_dequantized")


def test_a_plug_in_gets_the_file_s_bytes_and_must_round_as_it_is_told():
    done = jsonl(*Q4_0, f"--backend=plugin:{EXAMPLE}", "--src-quant=q8,any,none", LONG)
    assert done.statuses == ["PASSED", "PASSED", "FAILED"]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("options", [(), ("--src-quant=any", "--fill=real")])
def test_what_ggml_s_test_lets_through_fails(write, fault, options):
    assert verdict(write, *FAULTS[fault], *options) == "FAILED"


@pytest.mark.parametrize(("quantizer", "status"), [("q8", "FAILED"), ("any", "PASSED")])
def test_another_quantizer_must_be_declared(write, quantizer, status):
    scales_in_f32 = "half scale;\n    int8_t", "float scale;\n    int8_t"
    source = EXAMPLE.read_text().replace(*scales_in_f32).replace("(half)(largest", "(largest")
    write({"kernel.c": source})
    done = jsonl(*Q4_0, "--backend=plugin:kernel.c", f"--src-quant={quantizer}", LONG)
    assert done.statuses == [status]


def test_a_dump_holds_the_bytes_and_loads_again(tmp_path):
    command = "matmul", "--dt=f32:q4_k:f32", "--mode=C", "9x256:256x19"
    jsonl(*command, f"--dump={tmp_path}/a")
    weights = np.load(tmp_path / "a/0/wei.npy")
    assert (weights.dtype, weights.shape) == (np.uint8, (19, 144))
    assert jsonl(*command, f"--load={tmp_path}/a/0", f"--dump={tmp_path}/b").statuses == ["PASSED"]
    assert np.array_equal(*(np.load(tmp_path / each / "0/dst.npy") for each in "ab"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dt=f32:q4_k:f32 1x288:288x8", "q4_k has blocks of 256, which must divide K"),
        ("--dt=f32:q4_0:f32 --wtag=ab 1x32:32x8", "leave --wtag out"),
        ("--dt=f32:q4_0:f32 --attr-scales=wei:per_oc 1x32:32x8", "bring their own scales"),
        ("--src-quant=q8 1x32:32x8", "no floats to round"),
    ],
)
def test_what_has_no_meaning_is_named(arguments, message):
    done = dnnbench("matmul", *arguments.split(), "--format=jsonl")
    assert done.code and message in done.out + done.err
