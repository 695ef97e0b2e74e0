"""GGUF files: their headers and layers, and whole runs on llama.cpp."""

import struct

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnnbench.core.errors import InputError
from dnnbench.models.gguf.header import GgufFile
from dnnbench.models.gguf.layers import layers_of
from tests.helpers import dnnbench, jsonl
from tests.peers.gguf_models import GGML, Q8_0, write_model


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m.gguf", types={"blk.1.attn_v.weight": Q8_0})


def products(path, *options):
    records = jsonl("run", path, "--backend=native", "--mode=L", *options).records
    return {
        (r["dt"].split(":")[1], *(r["dims"][each] for each in "mkn")): r["count"]
        for r in records
        if r["driver"] == "matmul"
    }


def patched(path, after, offset, data):
    """Overwrites bytes, so far behind a name in the header."""
    raw = bytearray(path.read_bytes())
    start = raw.index(after.encode()) + len(after) + offset
    raw[start : start + len(data)] = data
    path.write_bytes(raw)


def test_each_layer_has_its_own_type_and_only_the_last_token_gets_logits(model):
    assert products(model, "--tokens=7") == {
        ("q4_0", 7, 128, 128): 4, ("q4_0", 7, 128, 64): 3, ("q8_0", 7, 128, 64): 1,
        ("q4_0", 7, 128, 192): 2, ("q4_0", 7, 192, 128): 1,
        ("q4_0", 1, 128, 192): 2, ("q4_0", 1, 192, 128): 1, ("q4_0", 1, 128, 96): 1,
    }  # fmt: skip


def test_a_long_prompt_goes_in_batches(model):
    found = products(model, "--tokens=1030")
    assert (found["q4_0", 512, 128, 128], found["q4_0", 6, 128, 128]) == (8, 4)


@pytest.mark.parametrize(
    "architecture", ["llama", "qwen2", "qwen3", "qwen3moe", "gemma", "gemma2", "gemma3"]
)
def test_a_family_runs_whole_and_each_layer_is_found_inside(tmp_path, architecture):
    path = write_model(tmp_path / "m.gguf", architecture)
    done = jsonl(
        "run", path, f"--backend={GGML}", "--tokens=3", "--context=5", "--max-ms-per-prb=10"
    )
    whole, *layers = done.records
    assert (done.code, whole["status"], whole["dims"]) == (
        0,
        "EXECUTED",
        {"tokens": 3, "context": 5},
    )
    assert whole["tokens_per_second"] == pytest.approx(3000 / whole["time_median_ms"], rel=1e-3)
    assert {each["status"] for each in layers} == {"PASSED"}
    assert {"sdpa", "rope", "lnorm"} < {
        each["driver"] for each in layers
    } and "left out" not in done.err
    assert [each["problem"] for each in layers if each["in_model_ms"] is None] == []
    known = {
        node for step in whole["profile"] if step["kind"] == "matmul" for node in step["nodes"]
    }
    assert len(known) == sum(each["count"] for each in layers if each["driver"] == "matmul")


def test_shards_are_one_model(tmp_path):
    whole = write_model(tmp_path / "whole.gguf")
    write_model(tmp_path / "m.gguf", split_max_tensors=8)
    first, second, last = sorted(tmp_path.glob("m-*.gguf"))
    assert products(first, "--tokens=1") == products(whole, "--tokens=1")
    assert jsonl("model", first, f"--backend={GGML}", "--tokens=1", "--mode=R").code == 0
    assert f"give the first, {first.name}" in dnnbench("run", second).err
    last.unlink()
    assert f"cannot read {last}" in dnnbench("run", first).err


def test_an_unknown_architecture_keeps_its_usual_products(tmp_path):
    path = write_model(tmp_path / "m.gguf", "novel")
    done = jsonl("run", path, f"--backend={GGML}", "--tokens=1", "--mode=C")
    whole, *layers = done.records
    assert "the architecture novel is not known" in done.err
    assert whole["status"] == "SKIPPED" and "novel" in whole["reason"]
    assert {(each["driver"], each["status"]) for each in layers} == {("matmul", "PASSED")}


@pytest.mark.parametrize(
    ("code", "name"), [(200, "number 200"), (gguf.GGMLQuantizationType.F64, None)]
)
def test_a_type_that_is_unknown_is_left_out_and_one_that_lies_is_refused(model, code, name):
    patched(model, "blk.0.ffn_up.weight", 4 + 2 * 8, struct.pack("<I", code))
    done = jsonl("run", model, "--backend=native", "--tokens=1", "--mode=L")
    if name:
        assert done.code == 0 and f"weights in {name} are not implemented" in done.err
    else:
        assert done.code == 2 and "blk.0.ffn_up.weight is larger than its room" in done.err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda raw: raw[:-100], "is cut short"),
        (lambda raw: raw[:300], "ends inside its header"),
        (lambda raw: b"", "is not a GGUF file"),
        (lambda raw: b"<html>" + raw, "is not a GGUF file"),
        (lambda raw: raw[:8] + struct.pack("<Q", 1 << 60) + raw[16:], "more keys or tensors"),
        (lambda raw: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
    ],
)
def test_a_damaged_file_is_named(model, damage, message):
    model.write_bytes(damage(model.read_bytes()))
    done = dnnbench("run", model)
    assert done.code == 2 and message in done.err and model.name in done.err


@settings(max_examples=300)
@given(place=st.integers(0, 1800), data=st.binary(min_size=1, max_size=8))
def test_any_bytes_in_the_header_give_layers_or_a_message(tmp_path_factory, place, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.gguf"
    with write_model(path).open("r+b") as file:
        file.seek(place)
        file.write(data)
    try:
        found = list(layers_of(GgufFile(path), 2))
    except InputError as error:
        assert str(error)
    else:
        assert len(found) < 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tokens=0"], "--tokens"),
        (["--shape=batch=1"], "give --tokens"),
        (["--backend=onnxruntime"], "a whole model runs on ggml"),
        (["--backend=ggml:nowhere"], "there is no libggml.so in nowhere"),
    ],
)
def test_bad_options(model, arguments, message):
    done = dnnbench("model", model, f"--backend={GGML}", *arguments)
    assert done.code == 2 and message in done.err


def test_its_layers_become_a_set(model, tmp_path):
    assert dnnbench("import", model, "--tokens=4", "-o", tmp_path / "set.yaml").code == 0
    assert products(tmp_path / "set.yaml") == products(model, "--tokens=4")
