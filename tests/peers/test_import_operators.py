"""Single cases of the round trip: fused and quantized operators, and what must be listed."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from tests.peers.round_trip import (
    AGREES,
    LEFT_OUT,
    floats,
    in_onnxruntime,
    integers,
    model_of,
    node,
    round_trip,
    trip_of,
)

SAMPLES = Path(__file__).parents[1] / "data/onnx"
MS = "com.microsoft."
QUANTIZERS = {
    "xs": np.float32(0.05), "xz": np.uint8(120), "ws": np.float32(0.02), "wz": np.int8(0),
    "ys": np.float32(0.25), "yz": np.uint8(100),
}  # fmt: skip


def agreeing(*arguments, **keywords):
    trip = trip_of(*arguments, **keywords)
    assert trip.outcome == AGREES and trip.compared, trip
    return trip.problems


@pytest.mark.parametrize(
    ("name", "dims", "outcome", "text"),
    [
        ("avg_ceil", (1, 1, 4, 4), LEFT_OUT, "ceil_mode"),
        ("avg_ceil_skip", (1, 3, 2, 2), AGREES, "mb1ic3ih2oh1kh3sh3ph1"),
        ("resize_align", (1, 2, 15, 20), LEFT_OUT, "align_corners"),
        ("ln4", (1, 4), AGREES, "--eps=1e-05"),
    ],
)
def test_samples(name, dims, outcome, text):
    model, feeds = onnx.load(SAMPLES / f"{name}.onnx"), {"x": floats(*dims)}
    trip = round_trip(model, feeds, in_onnxruntime(model, feeds))
    assert trip.outcome == outcome and text in "".join(trip.problems + trip.reasons)


def test_layers_after_a_ceil_mode_have_its_size():
    pool = node("MaxPool", "x", "p", kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    problems = agreeing([pool, node("Tanh", "p", "y")], {"x": floats(1, 2, 5)}, {}, opset=12)
    assert problems[1].endswith(" 1x2x3")


@pytest.mark.parametrize("opset", [9, 10, 13])
def test_nearest_enlargement_by_whole_factors_is_kept(opset):
    given = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    resize = node("Resize", "x - s", "y", **given)
    resize = resize if opset > 10 else node("Resize" if opset == 10 else "Upsample", "x s", "y")
    assert agreeing([resize], {"x": floats(1, 2, 5, 7)}, {"s": np.float32([1, 1, 2, 3])}, opset)


def test_a_broadcast_before_opset_7_starts_at_its_axis():
    feeds, bias = {"x": floats(2, 3, 3)}, floats(3)
    model = model_of([node("Sub", "x b", "y", broadcast=1, axis=1)], feeds, {"b": bias}, opset=6)
    trip = round_trip(model, feeds, [feeds["x"] - bias[:, None]])
    assert trip.outcome == AGREES and trip.problems[0].endswith("2x3x3:1x3x1")


def test_a_bf16_model():
    feeds = {"x": floats(3, 4).astype(ml_dtypes.bfloat16)}
    nodes = [node("MatMul", "x w", "p"), node("Mul", "p half", "y")]
    constants = {"w": np.eye(4).astype(ml_dtypes.bfloat16), "half": ml_dtypes.bfloat16(0.5)}
    trip = round_trip(model_of(nodes, feeds, constants), feeds, [feeds["x"] * constants["half"]])
    assert trip.outcome == AGREES and all("--dt=bf16" in each for each in trip.problems)


def test_a_spelled_normalization_keeps_its_epsilon():
    nodes = [
        node("Mul", "x x", "a"), node("ReduceMean", "a", "b", axes=[-1]), node("Add", "b e", "c"),
        node("Sqrt", "c", "d"), node("Div", "x d", "n"), node("Mul", "n s", "y"),
    ]  # fmt: skip
    constants = {"e": np.float32(1e-6), "s": floats(8)}
    (problem,) = agreeing(nodes, {"x": floats(3, 8) / 1000}, constants, opset=13)
    assert "--flags=CM --eps=1e-06" in problem


def test_shapes_come_through_the_operators_of_old_opsets():
    nodes = [
        node("Shape", "x", "s"), node("Gather", "s one", "n"),
        node("Unsqueeze", "n", "u", axes=[0]),
        node("Slice", "table zero u", "t"), node("GreaterOrEqual", "x t", "g"),
        node("Where", "g x t", "y"),
    ]  # fmt: skip
    constants = {"one": 1, "zero": [0], "table": floats(9)}
    feeds = {"x": floats(2, 5)}
    trip = round_trip(
        model_of(nodes, feeds, constants, 12), feeds, [np.maximum(feeds["x"], floats(9)[:5])]
    )
    assert trip.outcome == AGREES and len(trip.problems) == 2


def test_a_scatter_keeps_its_shape_whatever_its_indices():
    nodes = [
        node("NonZero", "x", "n"), node("Transpose", "n", "i"), node("GatherND", "x i", "g"),
        node("ScatterND", "x i g", "s"), node("Tanh", "s", "y"),
    ]  # fmt: skip
    (problem,) = trip_of(nodes, {"x": floats(2, 5)}, {}).problems
    assert problem.endswith(" 2x5")


def test_an_unknown_shape_names_its_origin():
    nodes = [
        node("NonZero", "x", "n"),
        node("Cast", "n", "c", to=1),
        node("DynamicQuantizeLinear", "c", "y s z"),
    ]
    assert (
        trip_of(nodes, {"x": floats(5)}, {}).reasons[0].startswith("its shapes follow from NonZero")
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gelu", "x", {}), ("BiasGelu", "x b", {}), ("FastGelu", "x b", {}),
        ("QuickGelu", "x", {"alpha": 1.5}),
        ("SkipLayerNormalization", "x k b b b", {"epsilon": 0.1}),
        ("SkipLayerNormalization", "x k b", {}),
        ("SkipSimplifiedLayerNormalization", "x k b b", {"epsilon": 0.1}),
        ("FusedConv", "x w", {"activation": "Clip", "activation_params": [-0.5, 1.0]}),
        ("FusedConv", "x w - k", {"activation": "LeakyRelu", "activation_params": [0.3]}),
    ],
)  # fmt: skip
def test_fused_operators(op, inputs, attributes):
    feeds = {"x": floats(2, 3, 8), "k": floats(2, 3, 8)[::-1].copy()}
    constants = {"b": floats(8), "w": floats(3, 3, 1)}
    assert agreeing([node(MS + op, inputs, "y", **attributes)], feeds, constants)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "text"),
    [
        ("QLinearConv", "x xs xz f fs wz ys yz c", {"channels_last": 1}, "mb1ic6ih4iw5oc3"),
        ("QLinearSoftmax", "x xs xz ps pz", {"opset": 11, "axis": 2}, "1x4x30"),
        ("QLinearSoftmax", "x xs xz ps pz", {"opset": 13, "axis": 2}, "1x4x5x6"),
        ("QLinearGlobalAveragePool", "x xs xz ys yz", {"channels_last": 1}, "--tag=axb"),
        ("QLinearAveragePool", "x xs xz ys yz", {"kernel_shape": [3, 3]}, "--dt=u8"),
        ("QLinearAdd", "x xs xz x ws yz ys yz", {}, "--sdt=u8"),
        ("QLinearMul", "x xs xz x ws yz ys yz", {}, "mul"),
        ("QLinearSigmoid", "x xs xz ps pz", {}, "logistic"),
        ("QLinearLeakyRelu", "x xs xz ys yz", {"alpha": 0.3}, "0.3"),
        ("QGemm", "m xs xz t fs tz c ys yz", {"transB": 1, "alpha": 0.5}, "--dt=u8:s8:u8"),
        ("QGemm", "m xs xz w ws wz c", {}, "--dt=u8:s8:f32"),
        ("MatMulIntegerToFloat", "x w xs fs xz tz fs", {}, "wei:per_oc"),
        ("DynamicQuantizeMatMul", "r w fs tz fs", {}, "--dt=u8:s8:f32"),
    ],
)
def test_quantized_operators(op, inputs, attributes, text):
    feeds = {"x": integers("u1", 1, 4, 5, 6), "m": integers("u1", 4, 6), "r": floats(4, 6)}
    constants = QUANTIZERS | {
        "f": integers("i1", 3, 6, 2, 2) // 4, "fs": np.float32([0.01, 0.02, 0.03]),
        "c": np.int32([500, -900, 70]), "w": integers("i1", 6, 3) // 2,
        "t": integers("i1", 3, 6) // 2, "tz": np.zeros(3, "i1"),
        "ps": np.float32(1 / 256), "pz": np.uint8(0),
    }  # fmt: skip
    assert text in "".join(agreeing([node(MS + op, inputs, "y", **attributes)], feeds, constants))


@pytest.mark.parametrize(
    ("dims", "scales", "attributes", "moves", "policy"),
    [
        ((8, 6), (8,), {"axis": 0}, [], "wei:1 "),
        ((6, 8), (6,), {"axis": 0}, ["Transpose"], "wei:per_oc "),
        ((8, 2, 3), (8,), {"axis": 0}, ["Cast", "Reshape"], "wei:1 "),
        ((8, 6), (8, 2), {"axis": 1, "block_size": 3}, [], "wei:per_ocic:f32:1x3 "),
        ((6, 8), (6, 2), {"axis": 1, "block_size": 4}, ["Transpose"], "wei:per_ocic:f32:4x1 "),
        ((12, 4), (12,), {"axis": 0}, ["Reshape", "Transpose"], "wei:per_ocic:f32:4x1 "),
    ],
)
def test_weights_stay_quantized_through_moves(dims, scales, attributes, moves, policy):
    nodes = [node("DequantizeLinear", "w s", "v0", **attributes)]
    for n, op in enumerate(moves):
        given = {"to": 1} if op == "Cast" else {}
        nodes.append(node(op, f"v{n}" + " to" * (op == "Reshape"), f"v{n + 1}", **given))
    nodes.append(node("MatMul", f"x v{len(moves)}", "y"))
    to = [6, 8] if "Transpose" in moves else [8, 6]
    constants = {"w": integers("i1", *dims), "s": floats(*scales), "to": to}
    (problem,) = agreeing(nodes, {"x": floats(3, 8)}, constants)
    assert "--dt=f32:s8:f32" in problem and f"--attr-scales={policy}" in problem


def test_a_convolution_between_microsoft_s_quantizers_is_one_of_integers():
    nodes = [
        node(f"{MS}DequantizeLinear", "x xs xz", "a"),
        node(f"{MS}DequantizeLinear", "w ws wz", "b"),
        node("Conv", "a b", "c"), node(f"{MS}QuantizeLinear", "c ys yz", "y"),
    ]  # fmt: skip
    constants = QUANTIZERS | {"w": integers("i1", 4, 2, 3)}
    (problem,) = agreeing(nodes, {"x": integers("u1", 1, 2, 9)}, constants)
    assert "--dt=u8:s8:u8" in problem


@pytest.mark.parametrize(("op", "inputs"), [("Conv", "x b"), ("MatMul", "b x")])
def test_a_layer_that_cannot_take_quantized_weights_lists_their_dequantization(op, inputs):
    nodes = [node("DequantizeLinear", "w ws wz", "b"), node(op, inputs, "y")]
    trip = trip_of(nodes, {"x": floats(1, 3, 9)}, QUANTIZERS | {"w": integers("i1", 4, 3, 3)})
    assert (trip.outcome, trip.compared) == (LEFT_OUT, 1) and "has floats" in trip.reasons[0]


def test_dynamic_quantization_is_one_product_with_its_scales_and_bias():
    nodes = [
        node("DynamicQuantizeLinear", "x", "q s z"), node("MatMulInteger", "q w z wz", "i"),
        node("Cast", "i", "f", to=1), node("Mul", "s ws", "both"), node("Mul", "f both", "p"),
        node("Add", "p b", "y"),
    ]  # fmt: skip
    constants = QUANTIZERS | {"w": integers("i1", 6, 3) // 2, "b": floats(3)}
    problems = agreeing(nodes, {"x": floats(4, 6)}, constants)
    assert [each.split()[0] for each in problems] == ["reduction", "reduction", "reorder", "matmul"]


def test_an_odd_zero_point_gets_a_remark_on_ties():
    constants, feeds = {"s": np.float32(2), "z": np.uint8(1)}, {"x": np.float32([115, 117])}
    trip = trip_of([node("QuantizeLinear", "x s z", "y")], feeds, constants)
    assert trip.outcome == AGREES and "halfway" in "".join(trip.remarks)


@pytest.mark.parametrize(
    ("inputs", "attributes", "text"),
    [
        ("x w2 s", {"bits": 2}, "2 bits"),
        ("x w s s", {}, "floats"),
        ("x w s - scattered", {}, "g_idx"),
        ("x w s - ordered", {}, "--dt=f32:s4:f32"),
        ("x w s", {"accuracy_level": 4}, "--src-quant=q8"),
    ],
)
def test_what_matmul_n_bits_says(inputs, attributes, text):
    product = node(f"{MS}MatMulNBits", inputs, "p", K=64, N=4, block_size=32, **attributes)
    constants = {
        "w": np.full((4, 2, 16), 0x88, "u1"), "w2": integers("u1", 4, 2, 8), "s": floats(4, 2),
        "ordered": np.arange(64, dtype="i4") // 32, "scattered": np.arange(64, dtype="i4") % 2,
    }  # fmt: skip
    feeds = {"x": floats(3, 64)}
    model = model_of([product, node("Exp", "p", "y")], feeds, constants)
    trip = round_trip(model, feeds, [np.ones((3, 4), "f4")])
    assert text in "".join([*trip.problems, *trip.reasons, *trip.remarks]) and not trip.differences
    assert trip.problems[-1].endswith(" 3x4")
