"""`diff`, held against the runtimes and ONNX Runtime's quantizers run by hand."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.helpers import dnnbench, jsonl
from tests.peers.models import FLOAT, encoder, node, save, voice, weights
from tests.peers.spoiling import FAULTS, Spoiler

pytestmark = pytest.mark.usefixtures("write")
BRIEF, SHAPE = "--max-ms-per-prb=5", "--shape=batch=1,tokens=8"
FEEDS = {"x": np.random.default_rng(0).standard_normal((2, 8, 6, 6), "f4")}


def network(path="f32.onnx", outlier=1):
    """A residual block and a classifier. The outlier takes conv2's range from its other weights."""
    nodes = [
        node("Conv", ["x", "w0", "b0"], ["c0"], "conv0", pads=[1] * 4),
        node("Relu", ["c0"], ["r0"], "relu0"),
        node("Conv", ["r0", "w1"], ["c1"], "conv1"),
        node("Relu", ["c1"], ["r1"], "relu1"),
        node("Conv", ["r1", "w2"], ["c2"], "conv2"),
        node("Add", ["c2", "r0"], ["sum"], "add"),
        node("MaxPool", ["sum"], ["pooled"], "pool", kernel_shape=[3, 3], strides=[3, 3]),
        node("Flatten", ["pooled"], ["flat"], "flatten"),
        node("Gemm", ["flat", "w3", "b3"], ["y"], "classifier"),
    ]
    first, second = weights(16, 16, 1, 1), weights(16, 16, 1, 1)[::-1].copy()
    first[0], second[0, 0] = 0, outlier
    constants = {
        "w0": weights(16, 8, 3, 3), "b0": weights(16), "w1": first, "w2": second,
        "w3": weights(64, 40), "b3": weights(40),
    }  # fmt: skip
    np.savez("in.npz", **FEEDS)
    return save(path, nodes, {"x": (FLOAT, FEEDS["x"].shape)}, constants)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self._feeds = iter([FEEDS])

    def get_next(self):
        return next(self._feeds, None)


def quantized(form, source="f32.onnx", path="int8.onnx", **options):
    """With weights of 7 bits, since sums of 8 saturate without VNNI."""
    if form == "dynamic":
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_dynamic(source, path, weight_type=unsigned, **options)
    else:
        quantization.quantize_static(
            source, path, Calibration(), quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8, reduce_range=True, **options,
        )  # fmt: skip
    return path


def error_by_hand(reference, other, feeds=FEEDS):
    wanted, got = (onnxruntime.InferenceSession(e).run(None, feeds)[0] for e in (reference, other))
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def diff(*arguments):
    return jsonl("diff", *arguments, BRIEF)


def worst(done):
    return max(done.records, key=lambda each: each["own_error"] or 0)["node"]


def edited(path, edit, target="other.onnx"):
    model = onnx.load(path)
    edit(model.graph)
    onnx.save(model, target)
    return target


@pytest.mark.parametrize("make", [network, encoder, lambda: quantized("QDQ", network())])
def test_a_model_against_itself_has_no_error(make):
    path = make()
    done = diff(path, path, *[SHAPE] * (make is encoder), "--max-error=0")
    assert done.code == 0 and len(done.records) >= 6 and "The outputs are the same" in done.err
    assert {(each["error"], each["own_error"]) for each in done.records} == {(0, 0)}
    assert done.records[-1]["output"] and done.records[-1]["unmatched"] == 0


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("is_quantized", [False, True])
def test_the_spoiled_layer_stands_out_from_those_that_inherit(fault, is_quantized):
    spoiler = Spoiler(quantized("QDQ", network()) if is_quantized else network())
    onnx.save(spoiler.spoil(spoiler.layers[1], fault, FEEDS), "other.onnx")
    done = diff("f32.onnx", "other.onnx", "--inputs=in.npz", "--tries=0")
    by_node = {each["node"]: each for each in done.records}
    assert worst(done) == "conv1"
    assert by_node["conv2"]["error"] > 5 * by_node["conv2"]["own_error"]
    assert by_node["classifier"]["error"] == pytest.approx(
        error_by_hand("f32.onnx", "other.onnx"), 1e-4
    )


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_the_advice_holds_when_the_quantizer_takes_it(form):
    other = quantized(form, network(outlier=40))
    done = diff("f32.onnx", other, "--inputs=in.npz", "-o", "mixed.onnx")
    output = done.records[-1]
    assert worst(done) == "conv2" and "conv2" in output["advice"][0]["nodes"]
    assert output["error"] == pytest.approx(error_by_hand("f32.onnx", other), 1e-4)
    excluded = []
    for step in output["advice"]:
        excluded += step["nodes"]
        again = quantized(form, path="again.onnx", nodes_to_exclude=excluded)
        assert error_by_hand("f32.onnx", again) == pytest.approx(step["error"], 0.1)
        assert step["time_median_ms"] > 0 and step["error"] < output["error"] / 3
    assert f"nodes_to_exclude={json.dumps(excluded)}" in done.err
    assert error_by_hand("f32.onnx", "mixed.onnx") == pytest.approx(step["error"], 1e-4)


def rename(graph):
    ends = {each.name for each in (*graph.input, *graph.output, *graph.initializer)}
    for number, each in enumerate(graph.node):
        each.name = f"n{number}"
        for names in (each.input, each.output):
            names[:] = [name if name in ends else f"t{name[::-1]}" for name in names]


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_tensors_are_matched_whatever_their_names(backend):
    other = edited(quantized("QDQ", network(outlier=40)), rename)
    done = diff("f32.onnx", other, "--inputs=in.npz", f"--backend={backend}", "--tries=0")
    assert worst(done) == "conv2"
    # The two results that a Relu reads exist only in the reference.
    assert (done.records[-1]["tensors"], done.records[-1]["unmatched"]) == (9, 2)
    assert "7 of the reference's 9 tensors were compared" in done.err


def test_the_first_overflow_is_named_and_mended():
    nodes = [
        node("MatMul", ["x", "w"], ["large"], "first"),
        node("Mul", ["large", "large"], ["squares"], "square"),
        node("Sqrt", ["squares"], ["roots"], "root"),
        node("Softmax", ["roots"], ["y"], "softmax"),
    ]
    save("f32.onnx", nodes, {"x": (FLOAT, [4, 32])}, {"w": weights(32, 32) * 400})
    onnx.save(convert_float_to_float16(onnx.load("f32.onnx"), keep_io_types=True), "f16.onnx")
    done = diff("f32.onnx", "f16.onnx")
    assert "The first NaN or infinity is in squares, from square (Mul)" in done.err
    assert [each["node"] for each in done.records if each["own_nonfinite"]] == ["square"]


def test_a_nan_in_an_output_fails_without_a_limit():
    def poison(graph):
        (tensor,) = (each for each in graph.initializer if each.name == "w2")
        tensor.raw_data = np.float32("nan").tobytes() + tensor.raw_data[4:]

    done = diff(network(), edited("f32.onnx", poison))
    assert done.code == 1 and "The first NaN or infinity is in c2, from conv2" in done.err
    assert done.records[-1]["error"] is None
    assert [(e["nodes"], e["error"]) for e in done.records[-1]["advice"]] == [(["conv2"], 0)]


def test_two_runtimes_on_one_file_get_the_same_noise():
    given = "--shape=frames=6", "--input=scales=2", "--backend=openvino,onnxruntime"
    done = diff(voice(), *given, "--attr-fpmath=strict")
    assert done.code == 0 and done.records[-1]["error"] < 1e-5 < done.records[-1]["speedup"]
    assert "openvino against onnxruntime for voice.onnx" in done.err


def test_the_limit_sets_the_exit_code_and_every_format_is_written():
    files = network(), quantized("dynamic"), "--inputs=in.npz", BRIEF, "--tries=0"
    error = error_by_hand(*files[:2])
    assert dnnbench("diff", *files, f"--max-error={error * 101}%").code == 0
    outputs = (f"-od.{suffix}" for suffix in ("jsonl", "csv", "md", "xml", "html"))
    done = dnnbench("diff", *files, f"--max-error={error * 0.99}", *outputs)
    assert done.code == 1 and done.out.splitlines()[-1].startswith("FAILED: the worst output")
    found = [json.loads(line) for line in Path("d.jsonl").read_text().splitlines()]
    rows = list(csv.DictReader(Path("d.csv").read_text().splitlines()))
    assert [each["tensor"] for each in found] == [each["tensor"] for each in rows]
    assert found[0]["reference_ms"] > 0 and found[0]["candidate_ms"] > 0
    assert len(ElementTree.parse("d.xml").findall(".//failure")) == 1
    assert "conv2" in Path("d.md").read_text() and Path("d.html").read_text().count("<svg") == 2


def test_no_model_is_overwritten():
    before = Path(network()).read_bytes()
    done = dnnbench("diff", "f32.onnx", quantized("dynamic"), "-o", "f32.onnx")
    assert done.code == 2 and Path("f32.onnx").read_bytes() == before


def _rename_output(graph):
    graph.output[0].name = graph.node[-1].output[0] = "logits"


def _resize_input(graph):
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: [encoder()], "the inputs do not match: only f32.onnx has x"),
        (lambda: [edited("f32.onnx", _rename_output)], "only other.onnx has logits"),
        (lambda: [edited("f32.onnx", _resize_input)], "export both at the same size"),
        (lambda: ["model.tflite"], "is not ONNX, but"),
        (lambda: ["model.gguf"], "llama-perplexity"),
        (lambda: ["absent.onnx"], "absent.onnx"),
        (lambda: ["--backend=onnxruntime"], "give two files"),
        (lambda: ["f32.onnx", "--backend=native"], "runs on openvino or onnxruntime"),
        (lambda: ["f32.onnx", "--max-error=-1"], "such as 0.02 or 2%"),
    ],
)
def test_what_cannot_be_compared_is_named(arguments, message):
    done = dnnbench("diff", network(), *arguments())
    assert (done.code, done.out) == (2, "") and message in done.err
