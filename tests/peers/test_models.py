"""Whole runs of a model, its profile, and its layers on its own nodes."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

from dnnbench.runner.result_files import read_results
from tests.helpers import dnnbench, jsonl
from tests.peers.models import FLOAT, encoder, node, save, weights

pytestmark = pytest.mark.usefixtures("write")
SHAPE, BRIEF, ORT = "--shape=batch=1,tokens=8", "--max-ms-per-prb=10", "--backend=onnxruntime"


def test_each_runtime_runs_the_file_and_says_how():
    found = jsonl("model", encoder(), SHAPE, BRIEF, "--attr-fpmath=strict", "-o", "r.csv").records
    assert [(each["backend"], each["status"]) for each in found] == [
        ("openvino", "PASSED"), ("onnxruntime", "PASSED")
    ]  # fmt: skip
    assert found[0]["speedup"] > 0 and found[1]["speedup"] is None
    for each, stored in zip(found, read_results(Path("r.csv")), strict=True):
        assert (each["driver"], each["name"], each["precision"]) == ("model", "encoder.onnx", "f32")
        assert each["dims"] == stored.dims == {"batch": 1, "tokens": 8}
        assert each["output_error"] == stored.output_error < 1e-5
        assert each["time_by_kind"] == stored.time_by_kind
        named = {name for step in each["profile"] for name in step["nodes"]}
        assert {"embed", "layer0/MatMul", "layer1/MatMul", "softmax"} <= named
    # ONNX Runtime fuses the GELU, and gives it a name of its own.
    assert any({"layer1/Div", "layer1/Erf"} <= {*step["nodes"]} for step in found[1]["profile"])


def test_the_outputs_are_the_runtimes_own():
    import onnxruntime

    np.savez("in.npz", input_ids=np.arange(5)[None])
    assert dnnbench("model", encoder(), "--inputs=in.npz", ORT, "--mode=C", "--dump=d").code == 0
    feeds = dict(np.load("d/0/inputs.npz"))
    assert feeds["input_ids"].tolist() == [[0, 1, 2, 3, 4]]
    (wanted,) = onnxruntime.InferenceSession("encoder.onnx").run(None, feeds)
    np.testing.assert_allclose(np.load("d/0/outputs.npz")["y"], wanted, 1e-6)


def test_files_and_shapes_are_problems_of_their_own_and_resume():
    files = encoder("a b.onnx"), encoder("wide.onnx", width=96)
    command = ("model", *files, "--shape=batch=1,tokens={4,8}", ORT, "--mode=F", "-o", "r.jsonl")
    done = dnnbench(*command, "-o", "r.html")
    assert "total" not in done.out and done.out.count("onnxruntime takes") == 4
    assert "a b.onnx by tokens" in Path("r.html").read_text()
    whole = Path("r.jsonl").read_text()
    Path("r.jsonl").write_text("".join(whole.splitlines(keepends=True)[:3]))
    done = dnnbench(*command, "--resume")
    assert "holds 3 of 4" in done.err and done.out.count("onnxruntime takes") == 4
    first, *_ = found = read_results(Path("r.jsonl"))
    assert [(each.name, each.dims["tokens"]) for each in found] == [
        (name, tokens) for name in files for tokens in (4, 8)
    ]
    assert shlex.split(first.problem) == first.problem.split()
    (again,) = jsonl(*shlex.split(first.repro)[1:]).records
    assert (again["problem"], again["status"]) == (first.problem, "EXECUTED")
    assert "wide.onnx" in dnnbench("history", "r.jsonl").out


def test_run_places_each_layer_inside_the_model():
    done = jsonl(
        "run", encoder(width=256), "--shape=batch=1,tokens=64", BRIEF, "-o", "r.md", "-o", "r.html"
    )
    whole = [each for each in done.records if each["driver"] == "model"]
    assert [each["status"] for each in whole] == ["SKIPPED", "PASSED", "PASSED"]
    native, *runtimes = (each for each in done.records if each["driver"] == "matmul")
    assert (native["count"], native["model"], native["in_model_ms"]) == (2, "encoder.onnx", None)
    for layer, own in zip(runtimes, whole[1:], strict=True):
        assert layer["status"] == "PASSED" and "own nodes are timed" in layer["notes"]
        steps = [step for step in own["profile"] if "layer" in "".join(step["nodes"])]
        assert 2 * layer["in_model_ms"] >= 0.99 * sum(step["ms"] for step in steps) > 0
        assert layer["in_model_share"] <= layer["coverage"] <= 1
    (again,) = jsonl(*shlex.split(runtimes[1]["repro"])[1:]).records
    assert (again["problem"], again["impl"]) == (native["problem"], runtimes[1]["impl"])
    for text in (Path(name).read_text() for name in ("r.md", "r.html")):
        assert "encoder.onnx, batch=1, tokens=64" in text and "matmul 1x64x256:1x256x256" in text
        assert "native is fastest" not in text and "| total" not in text


def test_without_a_runtime_no_time_is_claimed_for_the_model():
    done = dnnbench("run", encoder(), SHAPE, "--backend=native", "--mode=F")
    assert "was not run whole" in done.out and "total" not in done.out and done.code == 0
    assert dnnbench("import", "encoder.onnx", SHAPE, "-o", "set.yaml").code == 0
    first, *_ = jsonl("run", "set.yaml", "--mode=F").records
    assert first["model"] == "encoder.onnx" and "--cold-cache=auto" in first["settings"]


def test_a_runtime_that_refuses_the_model_leaves_the_others_result():
    nodes = [node("Det", ["x"], ["y"])]
    done = jsonl("model", save("m.onnx", nodes, {"x": (FLOAT, [3, 3])}), BRIEF)
    assert done.statuses == ["SKIPPED", "PASSED"] and done.code == 0
    assert "Det" in done.records[0]["reason"]
    nodes = [node("Mine", ["x"], ["y"], domain="my")]
    done = dnnbench("model", save("m.onnx", nodes, {"x": (FLOAT, [3])}), BRIEF)
    assert done.code == 3 and "No runtime could run it" in done.out and "Mine" in done.out


def test_a_runtime_that_crashes_leaves_the_others_results(write):
    write({"shadow/sitecustomize.py": CRASHING_OPENVINO})
    command = (
        "run",
        encoder(),
        SHAPE,
        BRIEF,
        "--backend=openvino,onnxruntime",
        "--match=model\\|matmul",
    )
    done = jsonl(*command, env={"PYTHONPATH": "shadow"})
    assert done.statuses == ["CRASHED", "PASSED", "PASSED", "PASSED"] and done.code == 1
    assert "SIGABRT" in done.records[0]["reason"] and done.records[1]["time_median_ms"] > 0


CRASHING_OPENVINO = """
import os, sys

def crash_on_a_file(frame, event, argument):
    if event == "call" and frame.f_code.co_name == "read_model":
        os.abort()

if "guest" in " ".join(sys.orig_argv):
    sys.setprofile(crash_on_a_file)
"""


def test_weights_may_lie_in_a_hubs_cache():
    Path("blobs").mkdir(), Path("snapshot").mkdir()
    encoder("blobs/m.onnx", save_as_external_data=True, location="m.data")
    for name in ("m.onnx", "m.data"):
        Path("blobs", name).rename(f"blobs/hash-of-{name}")
        Path("snapshot", name).symlink_to(f"../blobs/hash-of-{name}")
    options = SHAPE, BRIEF, "--backend=openvino,onnxruntime", "--match=model\\|matmul"
    done = jsonl("run", "snapshot/m.onnx", *options)
    assert done.statuses == ["PASSED"] * 4
    assert all("own nodes" in each["notes"] for each in done.records[2:])
    Path("snapshot/m.data").unlink()
    done = dnnbench("model", "snapshot/m.onnx", SHAPE)
    assert done.code == 2 and "m.data are missing" in done.err


def test_nodes_without_names_and_in_loops_are_profiled():
    body = onnx.helper.make_graph(
        [node("MatMul", ["state", "w"], ["next"]), node("Identity", ["go"], ["on"])], "body",
        [onnx.helper.make_tensor_value_info(*each) for each in LOOP_INPUTS],
        [onnx.helper.make_tensor_value_info(*each) for each in LOOP_OUTPUTS],
    )  # fmt: skip
    nodes = [node("Relu", ["x"], ["r"]), node("Loop", ["turns", "", "r"], ["y"], body=body)]
    path = save("m.onnx", nodes, {"x": (FLOAT, [8, 32])}, {"w": weights(32, 32), "turns": 5})
    (whole,) = jsonl("model", path, BRIEF, ORT).records
    assert [(step["nodes"], step["kind"]) for step in whole["profile"]] == [
        (["r"], "elementwise"), (["y"], "control flow")
    ]  # fmt: skip


LOOP_INPUTS = ("turn", 7, []), ("go", 9, []), ("state", FLOAT, [8, 32])
LOOP_OUTPUTS = ("on", 9, []), ("next", FLOAT, [8, 32])


def test_a_size_that_the_file_fixes_is_changed_only_for_its_layers():
    nodes = [node("MatMul", ["x", "w"], ["y"])]
    path = save("m.onnx", nodes, {"x": (FLOAT, [1, 8])}, {"w": weights(8, 8)})
    whole, layer = jsonl("run", path, "--shape=x=4x8", ORT, "--mode=F").records
    assert whole["status"] == "SKIPPED" and "dynamic axes" in whole["reason"]
    assert (layer["status"], layer["dims"]["m"]) == ("EXECUTED", 4)
    assert dnnbench("model", path, "--shape=x=4x8").code == 2


def test_the_gate_takes_whole_models():
    sides = "--base=onnxruntime", "--new=onnxruntime", "--driver=model", "--mode=C"
    (verdict,) = jsonl("compare", encoder(), SHAPE, *sides).records
    assert (verdict["driver"], verdict["new_status"]) == ("model", "PASSED")
    assert jsonl(*shlex.split(verdict["repro"])[1:]).records[0]["problem"] == verdict["problem"]


@pytest.mark.parametrize("cold", ["wei", "all", "auto"])
def test_every_runtime_takes_cold_weights(cold):
    backends = "--backend=onnxruntime,openvino,torch"
    done = jsonl("matmul", "1x256:256x1024", backends, f"--cold-cache={cold}", BRIEF)
    assert done.statuses == ["PASSED"] * 3 and all(each["samples"] for each in done.records)
