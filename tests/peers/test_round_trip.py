"""Imported nodes give what ONNX Runtime gives, or are listed as left out."""

import math

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tests.peers.round_trip import (
    AGREES,
    DIFFERS,
    floats,
    in_onnxruntime,
    integers,
    model_of,
    node,
    node_test_trips,
    round_trip,
)

drawn = settings(
    max_examples=100, derandomize=True, deadline=None, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
SWITCH = st.integers(0, 1)
PADDING = st.sampled_from(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
FACTOR = st.sampled_from([1.0, 1.0, 0.5, -2.0, 0.0])
TRANSFORMATIONS = (
    "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"
)  # fmt: skip
QUANTIZED_OPS = (
    "MaxPool", "AveragePool", "Relu", "Clip", "Softmax", "Transpose", "Flatten", "Add", "Sub", "Mul"
)  # fmt: skip
BYTE = st.sampled_from(["u1", "i1"])


def sizes(count, low, high):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


def tried(nodes, feeds, constants=None, opset=21):
    """A drawn node that ONNX Runtime refuses is no example."""
    model = model_of(nodes, feeds, constants or {}, opset)
    try:
        wanted = in_onnxruntime(model, feeds)
    except Exception:  # Its errors have no common base.
        assume(False)
    assume(all(each.size > 1 for each in wanted))
    trip = round_trip(model, feeds, wanted)
    assert not trip.differences, trip
    return trip


def tried_once(nodes, feeds, constants=None):
    model = model_of(nodes, feeds, constants or {}, 21)
    trip = round_trip(model, feeds, in_onnxruntime(model, feeds))
    assert trip.outcome == AGREES, trip
    return trip


@pytest.mark.parametrize(("has_constants", "fewest"), [(False, 500), (True, 500)])
def test_onnx_s_own_node_tests(has_constants, fewest):
    trips = node_test_trips(has_constants)
    assert {name: t.differences for name, t in trips.items() if t.outcome == DIFFERS} == {}
    agreeing = [trip for trip in trips.values() if trip.outcome == AGREES]
    assert len(agreeing) >= fewest and all(trip.compared for trip in agreeing)


@st.composite
def windows(draw, dilates=True):
    rank, mode = draw(st.integers(1, 2)), draw(PADDING)
    kernel = draw(sizes(rank, 1, 4))
    attributes = {"kernel_shape": kernel, "strides": draw(sizes(rank, 1, 3)), "auto_pad": mode}
    if mode == "NOTSET":
        attributes["pads"] = [draw(st.integers(0, taps - 1)) for taps in kernel * 2]
        attributes |= {"dilations": draw(sizes(rank, 1, 2))} if dilates else {}
    return draw(sizes(rank, 7, 10)), attributes


@drawn
@given(
    windows(),
    st.sampled_from(["MaxPool", "AveragePool"]),
    SWITCH,
    SWITCH,
    st.sampled_from([19, 22]),
)
def test_pooling(window, op, ceil_mode, counts_padding, opset):
    pixels, attributes = window
    pairs = zip(attributes["strides"], attributes["kernel_shape"], strict=True)
    # With SAME and a stride past the window, ONNX Runtime pads by less than nothing.
    assume("SAME" not in attributes["auto_pad"] or all(stride <= taps for stride, taps in pairs))
    attributes |= {"count_include_pad": counts_padding} if op == "AveragePool" else {}
    pool = node(op, "x", "y", ceil_mode=ceil_mode, **attributes)
    trip = tried([pool], {"x": floats(1, 2, *pixels)}, opset=opset)
    assert trip.outcome == AGREES or (ceil_mode and counts_padding and any(attributes["pads"]))


@drawn
@given(windows(), st.integers(1, 2), st.booleans(), st.data())
def test_convolutions(window, groups, is_transposed, data):
    pixels, attributes = window
    channels = (4, 6 // groups) if is_transposed else (6, 4 // groups)
    if is_transposed:
        attributes["output_padding"] = [
            data.draw(st.integers(0, n - 1)) for n in attributes["strides"]
        ]
        if data.draw(st.booleans()):
            pairs = zip(pixels, attributes["strides"], strict=True)
            attributes["output_shape"] = [n * s - data.draw(st.integers(0, 3)) for n, s in pairs]
    conv = node(
        "ConvTranspose" if is_transposed else "Conv", "x w b", "y", group=groups, **attributes
    )
    constants = {"w": floats(*channels, *attributes["kernel_shape"]), "b": floats(6)}
    assert tried([conv], {"x": floats(2, 4, *pixels)}, constants).outcome == AGREES


@settings(drawn, max_examples=300)
@given(
    st.sampled_from(["nearest", "linear"]),
    st.sampled_from(TRANSFORMATIONS),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    st.sampled_from([0.25, 0.5, 0.7, 1, 1.5, 2, 3]), st.integers(1, 10), st.booleans(), SWITCH,
)  # fmt: skip
def test_resizing(mode, transformation, rounding, scale, width, by_sizes, antialias):
    resize = node(
        "Resize", "x - - s" if by_sizes else "x - s", "y", mode=mode, nearest_mode=rounding,
        coordinate_transformation_mode=transformation, antialias=antialias * (mode == "linear"),
    )  # fmt: skip
    target = np.array([1, 2, 3, int(width * scale)]) if by_sizes else np.float32([1, 1, 1, scale])
    assert tried([resize], {"x": floats(1, 2, 3, width)}, {"s": target}).outcome != DIFFERS


@drawn
@given(
    SWITCH, SWITCH, FACTOR, FACTOR, st.sampled_from([None, (), (5,), (3, 1), (3, 5)]), st.booleans()
)
def test_gemm(swaps_a, swaps_b, alpha, beta, bias, is_fused):
    fused = {"activation": "HardSigmoid", "activation_beta": 0.3, "activation_alpha": 0.1}
    gemm = node(
        "com.microsoft.FusedGemm" if is_fused else "Gemm", "x w" + " b" * (bias is not None), "y",
        transA=swaps_a, transB=swaps_b, alpha=alpha, beta=beta, **(fused if is_fused else {}),
    )  # fmt: skip
    constants = {"w": floats(*(4, 5)[:: 1 - 2 * swaps_b]), "b": floats(*bias or ())}
    assert tried([gemm], {"x": floats(*(3, 4)[:: 1 - 2 * swaps_a])}, constants).outcome == AGREES


@drawn
@given(sizes(4, 0, 1), FACTOR)
def test_fused_matmul(switches, alpha):
    given = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), switches, strict=True))
    product = node("com.microsoft.FusedMatMul", "x w", "y", alpha=alpha, **given)
    assert tried([product], {"x": floats(3, 3, 3), "w": floats(3, 3, 3)}).outcome == AGREES


@drawn
@given(st.permutations("bhik"), st.permutations("bhkj"), st.permutations("bhij"), sizes(4, 0, 1))
def test_einsum(first, second, result, keeps):
    left = {"b": 2 if keeps[0] else 1, "h": 3, "i": 4, "k": 5 if keeps[1] else 1}
    right = {"b": 2 if keeps[2] else 1, "h": 3 if keeps[3] else 1, "k": 5, "j": 6}
    equation = "{},{}->{}".format(*map("".join, (first, second, result)))
    feeds = {"x": floats(*map(left.get, first)), "w": floats(*map(right.get, second))}
    assert tried([node("Einsum", "x w", "y", equation=equation)], feeds).outcome == AGREES


@drawn
@given(
    st.sampled_from(["Add", "Sub", "Mul", "Div", "Min", "Less", "GreaterOrEqual", "Equal"]),
    st.permutations([(), (4,), (3, 1), (2, 3, 4)]), st.booleans(),
)  # fmt: skip
def test_arithmetic(op, shapes, constant_first):
    pair = node(op, "c x" if constant_first else "x c", "y")
    assert tried([pair], {"x": floats(*shapes[0])}, {"c": floats(*shapes[1])}).outcome == AGREES


@drawn
@given(
    st.sampled_from(["Sum", "Mean", "Max", "Prod", "L1", "L2", "SumSquare"]),
    st.lists(st.integers(-3, -1), unique=True), SWITCH, SWITCH,
)  # fmt: skip
def test_reductions(kind, axes, keepdims, noop):
    reduce = node(f"Reduce{kind}", "x a", "y", keepdims=keepdims, noop_with_empty_axes=noop)
    assert not tried([reduce], {"x": floats(3, 1, 4)}, {"a": np.array(axes, "i8")}).reasons


@drawn
@given(
    st.sampled_from(["LayerNormalization", "SimplifiedLayerNormalization"]),
    st.integers(-3, 2), st.sampled_from([1e-12, 1e-5, 0.5]),
)  # fmt: skip
def test_layer_normalizations(op, axis, epsilon):
    norm, dims = node(op, "x s", "y", axis=axis, epsilon=epsilon), (2, 3, 4)
    assert tried([norm], {"x": floats(*dims) / 100}, {"s": floats(*dims[axis:])}).outcome == AGREES


@drawn
@given(st.integers(0, 2), st.sampled_from([0, 2, 3, 4]), BYTE, st.booleans(), st.booleans())
def test_quantization_along_an_axis(axis, block, dtype, quantizes, is_microsoft):
    dims = (4, 6, 8)
    own = (
        [math.ceil(n / block) if dim == axis else n for dim, n in enumerate(dims)]
        if block
        else [dims[axis]]
    )
    op = (
        "com.microsoft." * (is_microsoft and not block)
        + ("Q" if quantizes else "Deq")
        + "uantizeLinear"
    )
    convert = node(op, "x s z", "y", axis=axis, **({"block_size": block} if block else {}))
    constants = {"s": np.abs(floats(*own)) / 20 + np.float32(0.01), "z": integers(dtype, *own)}
    data = floats(*dims) if quantizes else integers(dtype, *dims)
    assert tried([convert], {"x": data}, constants).outcome == AGREES


@drawn
@given(
    st.sampled_from(QUANTIZED_OPS),
    st.lists(st.sampled_from([0.125, 0.05]), min_size=3, max_size=3),
    st.lists(st.sampled_from([0, 0, 6, 100]), min_size=3, max_size=3), SWITCH, BYTE,
)  # fmt: skip
def test_layers_between_quantizers(op, scales, zero_points, counts_padding, dtype):
    attributes = {"kernel_shape": [3], "pads": [1, 1]} if "Pool" in op else {}
    attributes |= {"count_include_pad": counts_padding} if op == "AveragePool" else {}
    inputs = {"Add": "b a", "Sub": "b a", "Mul": "b a", "Clip": "a low high"}.get(op, "a")
    nodes = [
        node("DequantizeLinear", "x s0 z0", "a"), node("DequantizeLinear", "w s1 z1", "b"),
        node(op, inputs, "c", **attributes), node("QuantizeLinear", "c s2 z2", "y"),
    ]  # fmt: skip
    constants = {f"s{n}": np.float32(each) for n, each in enumerate(scales)}
    constants |= {f"z{n}": np.array(each, dtype) for n, each in enumerate(zero_points)}
    constants |= {"low": np.float32(-1), "high": np.float32(6)}
    feeds = {"x": integers(dtype, 2, 3, 5), "w": integers(dtype, 5)}
    assert tried(nodes, feeds, constants).outcome == AGREES


@drawn
@given(
    st.sampled_from([4, 8]),
    st.sampled_from([16, 32]),
    st.sampled_from([16, 40, 64, 75]),
    st.booleans(),
)
def test_matmul_n_bits(bits, block, terms, has_zero_points):
    blocks = math.ceil(terms / block)
    constants = {
        "w": integers("u1", 5, blocks, block * bits // 8), "s": floats(5, blocks), "b": floats(5),
        "z": integers("u1", 5, math.ceil(blocks * bits / 8)),
    }  # fmt: skip
    inputs = f"x w s {'z' if has_zero_points else '-'} - b"
    product = node(
        "com.microsoft.MatMulNBits", inputs, "y", K=terms, N=5, bits=bits, block_size=block
    )
    trip = tried([product], {"x": floats(2, 3, terms)}, constants)
    assert trip.outcome == AGREES and len(trip.problems) == 1 and f"{bits}:f32 " in trip.problems[0]


@drawn
@given(st.integers(-2, 1), sizes(3, 1, 3), st.sampled_from([0, 6]), st.booleans(), st.booleans())
def test_concat_between_quantizers(axis, lengths, zero_point, are_alike, is_fused):
    feeds = {f"x{n}": integers("u1", *[(m, 4), (4, m)][axis % 2]) for n, m in enumerate(lengths)}
    constants = {"z": np.uint8(zero_point), "s": np.float32(0.25), "t": np.float32(0.1)}
    scales = "sss" if are_alike else "sts"
    triples = [f"x{n} {scale} z" for n, scale in enumerate(scales)]
    nodes = [
        *(node("DequantizeLinear", each, f"f{n}") for n, each in enumerate(triples)),
        node("Concat", "f0 f1 f2", "c", axis=axis), node("QuantizeLinear", "c s z", "y"),
    ]  # fmt: skip
    fused = node("com.microsoft.QLinearConcat", " ".join(["s z", *triples]), "y", axis=axis)
    trip = tried([fused] if is_fused else nodes, feeds, constants)
    assert trip.outcome == AGREES and (len(trip.problems) == 1) == (are_alike or not zero_point)


@pytest.mark.parametrize(
    ("shapes", "layers"), [([(3, 4)] * 3, 1), ([(3, 4)] * 2, 1), ([(3, 4), (4,), (3, 4)], 2)]
)
def test_a_sum_of_three_alike_is_one_layer(shapes, layers):
    feeds = {f"x{n}": floats(*dims) for n, dims in enumerate(shapes)}
    trip = tried_once([node("Sum", " ".join(feeds), "y")], feeds)
    assert len(trip.problems) == layers
    assert ("--scales" in trip.problems[0]) == (shapes == [(3, 4)] * 3)


@pytest.mark.parametrize(("joined", "is_shuffle"), [((2, 12, 5), True), ((2, 4, 15), False)])
def test_a_transpose_between_reshapes_may_be_a_shuffle(joined, is_shuffle):
    nodes = [
        node("Reshape", "x split", "a"), node("Transpose", "a", "b", perm=[0, 2, 1, 3]),
        node("Reshape", "b joined", "y"),
    ]  # fmt: skip
    constants = {"split": np.array([2, 3, 4, 5]), "joined": np.array(joined)}
    (found,) = tried_once(nodes, {"x": floats(2, 12, 5)}, constants).problems
    assert ("--group=4 2x12x5" in found) == is_shuffle


def test_lrn():
    lrn = node("LRN", "x", "y", size=3, alpha=0.5, beta=0.6, bias=2.5)
    (found,) = tried_once([lrn], {"x": floats(2, 5, 3, 4)}).problems
    assert found.endswith("ic5ih3iw4ls3alpha0.5beta0.6k2.5")
