"""What is said of a model, from its records."""

from dataclasses import replace
from pathlib import Path

import pytest

from dnnbench.models.layers import LayerNodes, placements
from dnnbench.models.profile import Step, precision_of
from dnnbench.report.model_summary import ModelSummary
from dnnbench.report.page import render
from dnnbench.report.series import rows_of
from tests.report.test_answer import timed
from tests.report.test_report import HOSTILE

SIDES = ["native", "openvino", "onnxruntime"]
OF_THE_MODEL = {"model_problem": "--shape=n=8 m.onnx", "status": "PASSED", "reason": None}


def whole(openvino, onnxruntime, **of_openvino):
    common = {"driver": "model", "name": "m.onnx", "dims": {"n": 8}, "unit": "ms", **OF_THE_MODEL}
    ratio = onnxruntime / openvino
    paired = {"speedup": ratio, "speedup_low": ratio * 0.97, "speedup_high": ratio * 1.03}
    return [
        timed("native", None, **common),
        timed("openvino", openvino, **common, **paired, **of_openvino),
        timed("onnxruntime", onnxruntime, **common, precision="f32", time_by_kind={"matmul": 1}),
    ]


def layer(name, native, alone, inside, share=0.5, openvino=None, **own):
    common = {"driver": "matmul", "name": name, "problem": name, "model": "m.onnx", **OF_THE_MODEL}
    placed = {"in_model_ms": inside, "in_model_share": inside and share, "precision": "f32"}
    return [
        timed("native", native, **common),
        timed("openvino", openvino, **common, precision="bf16"),
        timed("onnxruntime", alone, **common, **placed, **own),
    ]


def summary(*groups):
    found = ModelSummary(SIDES)
    for results in groups:
        found.add(results)
    return found


def test_the_fastest_runtime_comes_from_whole_runs_whatever_the_layers_say():
    said = summary(whole(30, 7.5), layer("a", 0.1, 5, 5, openvino=0.2)).verdict()
    assert (
        said
        == "onnxruntime is fastest: 7.50 ms in f32. openvino takes 4.00 times as long: 30.0 ms."
    )


def test_a_lead_within_the_noise_is_a_tie():
    assert "openvino ties with onnxruntime" in summary(whole(9.9, 10)).verdict()


def test_a_runtime_may_be_set_against_itself():
    twice = ModelSummary(["openvino"] * 2, whole(9.9, 10)[1:])
    assert twice.verdict().startswith("openvino ties with openvino")


def test_a_runtime_whose_outputs_are_far_off_is_not_simply_the_fastest():
    said = summary(whole(5, 10, output_error=0.9)).verdict()
    assert said.startswith("openvino is fastest, but its outputs are far off")


def test_headroom_is_what_another_backend_saves_both_inside_and_alone():
    layers = layer("a", 1, 2, 2.5), layer("b", 1, 1, 1.4), layer("c", 1, 2.5, 2, share=0.2)
    found = summary(*layers).headroom(2)
    assert [(each.layer.name, each.best, each.share) for each in found] == [
        ("a", "native", pytest.approx(0.2)), ("c", "native", pytest.approx(0.1))
    ]  # fmt: skip


def test_no_headroom_rests_on_a_marked_layer_or_on_less_precision():
    assert not summary(layer("a", 1, 4, 2), layer("b", 2, 2, 2, openvino=1)).headroom(2)


def test_headroom_counts_the_layers_that_a_runtime_fused():
    host = layer("a", 1, 2, 2, fused={"matmul b": 2})
    (found,) = summary(host, layer("b", 0.25, 0.5, None)).headroom(2)
    assert (found.best_ms, found.share) == (1.5, pytest.approx(0.125))
    assert not summary(host).headroom(2)


def test_a_step_goes_to_the_layer_with_the_most_work():
    layers = [
        LayerNodes("reorder q", "quantize", 10, (("q1",), ("q2",))),
        LayerNodes("matmul m", "product", 1000, (("m1", "relu1"), ("m2", "relu2"))),
    ]
    steps = [
        Step("added", "Transpose", "layout change", (), 1, readers=("first",)),
        Step("first", "QMatMul", "matmul", ("q1", "m1"), 3),
        Step("relu", "Relu", "elementwise", ("relu1",), 1),
        Step("second", "QMatMul", "matmul", ("q2", "m2", "relu2"), 3),
        Step("rest", "Concat", "data movement", ("join",), 2),
    ]
    fused, product = placements(steps, layers)
    assert (fused.milliseconds, fused.host) == (None, "product")
    assert (product.milliseconds, product.share, product.fused) == (4, 0.8, {"reorder q": 1})
    assert placements(steps, layers, {"q1"})[1].fused["nodes that are left out"] == 0.5
    assert [step.name for step in product.steps] == ["added", "first", "relu"]


def test_each_kernel_of_a_layer_is_timed_in_its_proportion():
    kernels = ["Conv"] * 4 + ["QLinearConv"] * 8
    steps = [Step(f"n{n}", op, "convolution", (f"n{n}",), 1) for n, op in enumerate(kernels)]
    (found,) = placements(steps, [LayerNodes("conv c", "n0", 1, tuple(s.nodes for s in steps))])
    assert [step.op for step in found.steps] == ["Conv", "QLinearConv", "QLinearConv"]
    assert found.occurrences == 3


def test_the_precision_is_that_of_the_products_that_take_time():
    def step(kind, milliseconds, precision):
        return Step("", "", kind, (), milliseconds, precision)

    steps = [step("matmul", 9, "bf16"), step("matmul", 0.1, "f32"), step("softmax", 9, "f32")]
    assert precision_of(steps) == "bf16"
    assert precision_of([*steps, step("convolution", 3, "int8")]) == "int8+bf16"


def model_results():
    steps = [{"nodes": [HOSTILE], "kernel": HOSTILE, "kind": "matmul", "ms": 1, "share": 1}]
    first = [replace(each, name=HOSTILE, profile=steps) for each in whole(30, 7.5)]
    return [*first, *layer(HOSTILE, 1, 2, 2)]


def test_the_page_opens_with_the_model_and_names_stay_text():
    page = render(rows_of({Path(): model_results()}))
    places = [
        page.index(text) for text in ("n=8", "is fastest", "Where the time goes", "Most headroom")
    ]
    assert places == sorted(places) and HOSTILE not in page and "in all:" not in page
