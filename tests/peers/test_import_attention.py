"""Attention, rotary embedding and experts in ONNX models, fused and spelled out."""

import numpy as np
import pytest

from tests.peers.round_trip import (
    AGREES,
    LEFT_OUT,
    Replay,
    floats,
    in_onnxruntime,
    model_of,
    node,
    round_trip,
    trip_of,
)

MS = "com.microsoft."
SPELLED_CONSTANTS = {
    "half": np.float32(0.5), "four": np.float32(4), "cap": np.float32(2), "zero": np.float32(0),
    "lowest": np.finfo("f4").min, "axis": np.int64([2]), "thrice": np.int64([1, 2, 3, 5, 16]),
    "six": np.int64([1, 6, 5, 16]), "merged": np.int64([-1, 5, 16]),
    "apart": np.int64([1, 6, 16, 5]), "seen": np.tri(3, 5, 2, dtype=bool),
}  # fmt: skip
KEYS = [node("Transpose", "k", "kt", perm=[0, 1, 3, 2])]
PRODUCT = [node("MatMul", "q kt", "s")]
END = [node("Softmax", "t", "p", axis=-1), node("MatMul", "p v", "y")]


def repeated(name):
    return [
        node("Unsqueeze", f"{name}2 axis", f"{name}u"),
        node("Expand", f"{name}u thrice", f"{name}e"),
        node("Reshape", f"{name}e six", name),
    ]


SPELLED = {
    "--ktag=abdc --mask=buffer_1d 1x6x3x16": [
        *KEYS, *PRODUCT, node("Div", "s four", "d"), node("Add", "d row", "t"), *END
    ],
    "--qtag=acbd --ktag=adbc --scale=0.5 ": [
        node("Transpose", "q_tokens", "qh", perm=[0, 2, 1, 3]), node("Mul", "half qh", "q"),
        node("Transpose", "k_tokens", "kt", perm=[0, 2, 3, 1]), node("MatMul", "q kt", "t"), *END,
    ],
    "--mask=buffer_2d --scale=1 ": [
        *KEYS, *PRODUCT, node("Where", "seen s lowest", "t"), *END
    ],
    "--scale=1 --softcap=2 ": [
        *KEYS, *PRODUCT, node("Div", "s cap", "d"), node("Tanh", "d", "h"),
        node("Mul", "h cap", "t"), *END,
    ],
    "--ktag=abdc 1x6x3x16:1x2x16x5:1x2x5x16": [
        *repeated("k"), *repeated("v"), node("Reshape", "k merged", "km"),
        node("Transpose", "km", "ks", perm=[0, 2, 1]), node("Reshape", "ks apart", "ka"),
        node("Mul", "ka half", "kt"), node("Mul", "q half", "qs"), node("MatMul", "qs kt", "t"),
        END[0], node("IsNaN", "p", "nan"), node("Where", "nan zero p", "w"),
        node("MatMul", "w v", "y"),
    ],
}  # fmt: skip


def spelled_trip(nodes):
    dims = {
        "q": (1, 6, 3, 16), "k": (1, 6, 5, 16), "v": (1, 6, 5, 16), "k2": (1, 2, 5, 16),
        "v2": (1, 2, 5, 16), "q_tokens": (1, 3, 6, 16), "k_tokens": (1, 5, 6, 16), "row": (5,),
    }  # fmt: skip
    read = {n for each in nodes for n in each.input} - {n for each in nodes for n in each.output}
    feeds = {name: floats(number + 1, *dims[name])[number] for number, name in enumerate(dims)}
    return trip_of(nodes, {n: x for n, x in feeds.items() if n in read}, SPELLED_CONSTANTS)


@pytest.mark.parametrize("text", SPELLED)
def test_spelled_attention_is_one_layer(text):
    trip = spelled_trip(SPELLED[text])
    (found,) = trip.problems
    assert trip.outcome == AGREES and trip.compared and found.startswith("sdpa") and text in found


def test_a_softmax_over_the_queries_is_no_attention():
    trip = spelled_trip([*KEYS, *PRODUCT, node("Softmax", "s", "p", axis=2), END[1]])
    assert trip.outcome == AGREES
    assert [each.split()[0] for each in trip.problems] == ["matmul", "softmax", "matmul"]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "lacking"),
    [
        ("Attention", "q w b", {}, ""),
        ("Attention", "q w b - - bias", {"qkv_hidden_sizes": [8, 8, 32], "scale": 0.3}, ""),
        ("Attention", "q w b", {"unidirectional": 1}, ""),
        ("Attention", "q w b mask", {}, "its mask"),
        ("MultiHeadAttention", "q k v b", {}, ""),
        ("MultiHeadAttention", "q k v - - bias", {}, ""),
        ("MultiHeadAttention", "q k v - - bias", {"unidirectional": 1}, "its mask"),
        ("MultiHeadAttention", "q k v - mask", {}, "its mask"),
    ],
)
def test_fused_attention(op, inputs, attributes, lacking):
    feeds = dict(zip("qkv", floats(3, 1, 3, 16), strict=True)) | {"bias": floats(1, 2, 3, 3)}
    constants = {"w": floats(16, 48) / 4, "b": floats(48), "mask": np.int32([[1, 1, 0]])}
    trip = trip_of([node(MS + op, inputs, "y", num_heads=2, **attributes)], feeds, constants)
    assert trip.outcome == (LEFT_OUT if lacking else AGREES) and lacking in "".join(trip.reasons)
    assert trip.problems[-1].startswith("sdpa")


def test_attention_with_packed_heads():
    """ONNX Runtime has no CPU kernel for this form, so it gets the three tensors."""
    packed, op = floats(1, 3, 2, 3, 8), f"{MS}MultiHeadAttention"
    apart = {name: packed[..., n, :].reshape(1, 3, 16) for n, name in enumerate("qkv")}
    wanted = in_onnxruntime(model_of([node(op, "q k v", "y", num_heads=2)], apart, {}), apart)
    model = model_of([node(op, "x", "y", num_heads=2)], {"x": packed}, {})
    assert round_trip(model, {"x": packed}, wanted).outcome == AGREES


def usual_tables(positions, half):
    angles = np.outer(np.arange(positions), 10000 ** -(np.arange(half) / half))
    return {"cos": np.cos(angles).astype("f4"), "sin": np.sin(angles).astype("f4")}


def values_agree(nodes, feeds, constants, opset=21):
    """Its tables are those that a problem assumes. Returns the problems."""
    model = model_of(nodes, feeds, constants, opset)
    replay = Replay(model, feeds, has_usual_angles=True)
    np.testing.assert_allclose(replay.value("y"), in_onnxruntime(model, feeds)[0], atol=2e-5)
    return [f"{each.problem.driver} {each.problem}" for each in replay.layers.values()]


def grouped(inputs, room, tokens=1, **attributes):
    """So many tokens after 100."""
    feeds = dict(zip(("pk", "pv"), floats(2, 1, 2, room, 16), strict=True))
    feeds |= {"q": floats(1, tokens, 64), "k": floats(1, tokens, 32), "x": floats(1, tokens, 128)}
    constants = {"last": np.int32([99 + tokens]), "total": np.int32(100 + tokens)}
    attention = node(
        f"{MS}GroupQueryAttention", inputs, "y nk nv", num_heads=4, kv_num_heads=2, **attributes
    )
    return [attention], feeds | {"v": -feeds["k"]}, constants | usual_tables(4096, 8)


@pytest.mark.parametrize("room", [100, 4096])
@pytest.mark.parametrize("inputs", ["q k v", "x - -"])
def test_only_the_keys_that_a_cache_holds_count(inputs, room):
    trip = trip_of(*grouped(f"{inputs} pk pv last total", room))
    assert trip.compared and not trip.differences and ":1x2x16x101:" in trip.problems[-1]
    assert trip.reasons == ["its copy into the cache is in no layer"] * (room > 100)


@pytest.mark.parametrize("tokens", [1, 3])
def test_a_decoder_s_attention_keeps_its_rotation_softcap_and_window(tokens):
    given = {"do_rotary": 1, "softcap": 2.0, "local_window_size": 8}
    found = values_agree(*grouped("q k v pk pv last total cos sin", 100, tokens, **given))
    assert [each.split()[0] for each in found] == ["rope", "rope", "concat", "concat", "sdpa"]
    assert "--position=100" in found[0] and "--window=8 --softcap=2" in found[-1]


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("dims", [(1, 3, 32), (1, 2, 3, 16)])
@pytest.mark.parametrize(
    ("op", "inputs"),
    [("RotaryEmbedding", "x cos sin at"), (f"{MS}RotaryEmbedding", "x at cos sin")],
)
def test_fused_rotary_embedding(op, inputs, dims, interleaved):
    turn = node(op, inputs, "y", num_heads=2, rotary_embedding_dim=8, interleaved=interleaved)
    constants = usual_tables(20, 4) | {"at": np.int64([[7, 8, 9]])}
    (found,) = values_agree([turn], {"x": floats(*dims)}, constants, 23)
    assert found.endswith("--position=7 --rotary-dim=8 1x2x3x16")


def test_spelled_rotary_embedding():
    nodes = [
        node("Mul", "x cos", "plain"), node("Slice", "x start middle last", "a"),
        node("Slice", "x middle end last", "b"), node("Neg", "b", "minus"),
        node("Concat", "minus a", "swapped", axis=-1), node("Mul", "swapped sin", "turned"),
        node("Add", "plain turned", "y"),
    ]  # fmt: skip
    constants = {name: np.tile(each, 2) for name, each in usual_tables(3, 8).items()}
    constants |= {
        n: np.int64([x]) for n, x in (("start", 0), ("middle", 8), ("end", 99), ("last", -1))
    }
    assert values_agree(nodes, {"x": floats(1, 2, 3, 16)}, constants) == ["rope 1x2x3x16"]


@pytest.mark.parametrize("op", ["MoE", "QMoE"])
def test_experts_become_grouped_products(op):
    feeds, bytes_ = {"x": floats(1, 5, 32), "router": floats(5, 4)}, np.ones((4, 32, 16), "u1")
    constants = {"up": floats(4, 64, 32), "down": floats(4, 32, 32), "s": floats(4, 32)}
    constants |= {"qup": bytes_.repeat(2, 1), "qdown": bytes_, "s2": floats(4, 64)}
    inputs = "x router up - down" if op == "MoE" else "x router qup s2 - qdown s"
    experts = node(MS + op, inputs, "y", k=2, activation_type="swiglu", swiglu_fusion=1)
    trip = trip_of([experts], feeds, constants)
    assert [each.split()[-1] for each in trip.problems] == ["10x32:4x32x64", "10x32:4x32x32"]
    assert ("--dt=f32:s4:f32" in trip.problems[0]) == (op == "QMoE") and not trip.differences
    assert "routing" in trip.reasons[0] and "by chance" in "".join(trip.remarks)
