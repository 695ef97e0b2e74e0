"""A model's inputs: their shapes, their values, and the refusal to guess."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from dnnbench.core.errors import InputError
from dnnbench.models.dependence import suspects
from dnnbench.models.inputs import feeds_of
from dnnbench.sets.models import shape_sweep
from tests.helpers import dnnbench, jsonl
from tests.peers.models import FLOAT, INT64, encoder, node, save, sized, voice, weights

pytestmark = pytest.mark.usefixtures("write")
ONES = np.ones((1, 6), "i8")
ORT = "--backend=onnxruntime"


def test_a_sweep_crosses_its_braces_and_repeats_a_named_one():
    sweep, _ = shape_sweep(["batch={1,2},length={n=4..8*2}", "x=1x{n}"])
    assert [[dims for _, dims in each] for each in sweep] == [
        [(batch,), (n,), (1, n)] for batch in (1, 2) for n in (4, 8)
    ]
    assert shape_sweep(["x=1,3,8,8"]) == ([(("x", (1, 3, 8, 8)),)], None)
    with pytest.raises(InputError, match="more than 1,000 shapes"):
        shape_sweep(["a={1..100},b={1..100}"])


def test_a_decoders_inputs_follow_from_its_shapes():
    inputs = {
        "input_ids": (INT64, [1, "new"]), "attention_mask": (INT64, [1, "past + new"]),
        "position_ids": (INT64, [1, "new"]), "past": (FLOAT, [1, 2, "past", 4]),
    }  # fmt: skip
    path = save(
        Path("m.onnx"), [node("Gather", ["t", "input_ids"], ["y"])], inputs, {"t": weights(3, 2)}
    )
    feeds = feeds_of(sized(path, ["new=40,past=5"]).problem)
    assert feeds["attention_mask"].tolist() == [[1] * 45]
    assert feeds["position_ids"].tolist() == [list(range(5, 45))]
    assert set(feeds["input_ids"].ravel()) == {0, 1, 2}
    assert feeds_of(sized(path, ["new=1,past=0"]).problem)["past"].shape == (1, 2, 0, 4)


@pytest.mark.parametrize(
    ("name", "wanted"), [("x_lens", 30), ("length", 30), ("max_length", None), ("out_len", None)]
)
def test_only_the_length_of_an_input_is_derived(name, wanted):
    inputs = {"x": (FLOAT, ["batch", 80, "time"]), name: (INT64, ["batch"])}
    path = save(Path("m.onnx"), [node("Relu", ["x"], ["y"])], inputs)
    _, length = sized(path, ["batch=2,time=30"]).problem.inputs
    assert (None if length.is_made_up else length.numbers[0]) == wanted


def test_given_values_give_shapes_and_take_the_inputs_types():
    path = encoder(Path("m.onnx"))
    np.savez("in.npz", input_ids=np.arange(6, dtype="f8")[None])
    for problem in (
        sized(path, inputs="in.npz").problem,
        sized(path, values=["input_ids=[0, 1, 2, 3, 4, 5]"]).problem,
    ):
        assert problem.named_dims() == {"batch": 1, "tokens": 6}
        ids = feeds_of(problem)["input_ids"]
        assert (ids.dtype, ids.tolist()) == (np.int64, [list(range(6))])


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"input_id": ONES}, {}, "did you mean 'input_ids'"),
        ({"input_ids": ONES[0]}, {}, r"input_ids is \[6\], but the model takes \[batch, tokens\]"),
        ({"input_ids": ONES, "attention_mask": ONES[:, :4]}, {}, "makes tokens 4, but input_ids"),
        ({"input_ids": ONES}, {"shapes": ["tokens=8"]}, "makes tokens 6, but --shape makes it 8"),
        ({"input_ids": ONES / 2}, {}, "takes int64, which cannot hold 0.5"),
        ({"input_ids": np.array([[{}]])}, {}, "holds object, not numbers"),
        ({"input_ids": ONES}, {"values": ["attention_mask=1,1"]}, "takes 6 values, not 2"),
        ({"input_ids": ONES}, {"values": ["attention_mask=one"]}, "'one' is not a number"),
        ({"input_ids": ONES}, {"values": ["mask=1"]}, "It has input_ids, attention_mask"),
        ({}, {}, "--shape batch=SIZE,tokens=SIZE"),
    ],
)
def test_bad_inputs_are_named(arrays, options, message):
    np.savez("in.npz", **arrays)
    with pytest.raises(InputError, match=message):
        sized(encoder(Path("m.onnx")), inputs="in.npz", **options)


def test_an_arrays_header_is_held_against_its_file():
    header = io.BytesIO()
    described = {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
    np.lib.format.write_array_header_1_0(header, described)
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("input_ids.npy", header.getvalue())
    np.save("one.npy", ONES)
    for name, message in (
        ("in.npz", "is cut short"),
        ("one.npy", "numpy.savez"),
        ("no", "cannot read"),
    ):
        with pytest.raises(InputError, match=message):
            sized(encoder(Path("m.onnx")), inputs=name)


def test_values_are_suspect_only_where_they_reach_a_size():
    graph = sized(voice(Path("v.onnx")), ["frames=4"]).model.file.proto.graph
    found = suspects(graph, ["input", "input_lengths", "scales"])
    assert found == ({"input_lengths", "scales"}, set(), set())


@pytest.mark.parametrize("command", ["model", "run", "import"])
def test_a_time_that_would_rest_on_a_guess_is_refused(command):
    done = dnnbench(command, voice(), "--shape=frames=20")
    assert (done.code, done.out) == (2, "")
    assert "depends on the values of scales. Give it with --input scales=" in done.err


def test_layers_get_the_shapes_of_the_given_values():
    found = jsonl("run", voice(), "--shape=frames=20", "--input=scales=3", ORT, "--mode=C").records
    assert found[0]["inputs"]["input_lengths"] == "1 derived"
    assert found[1]["name"] == "decoder" and found[1]["dims"]["m"] == 60
    assert found[0]["status"] == "PASSED" and found[0]["output_error"] < 1e-5


def test_a_value_that_changes_no_work_need_not_be_given():
    nodes = [
        node("Mul", ["start", "zero"], ["first"]), node("Slice", ["x", "first", "end"], ["y"]),
    ]  # fmt: skip
    inputs = {"x": (FLOAT, [9]), "start": (INT64, [1])}
    path = save("m.onnx", nodes, inputs, {"zero": [0], "end": [5]})
    assert jsonl("model", path, ORT, "--mode=C").statuses == ["PASSED"]


def test_a_setting_that_a_branch_asks_for_must_be_given():
    def branch(operator, *inputs):
        result = helper.make_tensor_value_info(operator, FLOAT, [4, 4])
        return helper.make_graph([node(operator, inputs, [operator])], operator, [], [result])

    branches = {"then_branch": branch("MatMul", "x", "x"), "else_branch": branch("Relu", "x")}
    nodes = [node("Equal", ["rate", "wide"], ["is"]), node("If", ["is"], ["y"], **branches)]
    path = save("m.onnx", nodes, {"x": (FLOAT, [4, 4]), "rate": (INT64, [1])}, {"wide": [16000]})
    done = dnnbench("model", path, ORT, "--mode=C")
    assert done.code == 2 and "values of rate" in done.err
    assert jsonl("model", path, ORT, "--mode=C", "--input=rate=16000").statuses == ["PASSED"]


def test_a_run_is_not_resumed_on_other_inputs():
    command = "model", encoder(), ORT, "--mode=C", "--inputs=in.npz", "-or.jsonl", "--resume"
    counts = []
    for token in (1, 1, 2):
        np.savez("in.npz", input_ids=ONES * token, attention_mask=ONES)
        counts.append(len(jsonl(*command).records))
    assert counts == [1, 0, 1]


def test_a_length_inside_one_node_must_be_given():
    inputs = {"x": (FLOAT, [7, 1, 4]), "steps": (TensorProto.INT32, [1])}
    nodes = [node("RNN", ["x", "w", "w", "", "steps"], ["y"], hidden_size=4)]
    path = save("m.onnx", nodes, inputs, {"w": weights(1, 4, 4)})
    assert "values of steps" in dnnbench("model", path, ORT).err
    assert dnnbench("model", path, ORT, "--input=steps=7", "--mode=R").code == 0


@pytest.mark.parametrize("command", ["model", "run", "import"])
@pytest.mark.parametrize(("name", "way"), [("m.pt", "torch.onnx.export"), ("m.tflite", "tf2onnx")])
def test_other_forms_of_models_are_named(write, command, name, way):
    write({name: b"\x80\x02"})
    done = dnnbench(command, name)
    assert done.code == 2 and way in done.err
