"""`dnnbench import` on ONNX models."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from torch import nn

from dnnbench.core.errors import InputError
from dnnbench.sets.yaml_sets import YamlSource
from tests.helpers import dnnbench, entries
from tests.peers.models import import_model

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(-3, 4, (4, 2, 3, 2))
MICROSOFT = helper.make_opsetid("com.microsoft", 1)
node = helper.make_node


@pytest.fixture
def imported(tmp_path):
    def make(nodes, constants, dtype=TensorProto.FLOAT, dims=(1, 2, 7, 8), shapes=(), opset=19):
        graph = helper.make_graph(
            nodes,
            "test",
            [helper.make_tensor_value_info("x", dtype, dims)],
            [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
            [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
        )
        make.model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset), MICROSOFT]
        )
        onnx.save(make.model, tmp_path / "m.onnx")
        make.workload = import_model(tmp_path / "m.onnx", shapes)
        (tmp_path / "m.yaml").write_text(make.workload.as_yaml("test"))
        return [entry.problem for entry in entries(YamlSource([str(tmp_path / "m.yaml")]))]

    return make


@pytest.mark.parametrize(
    "attributes",
    [
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"auto_pad": "VALID", "strides": [2, 3]},
        {"pads": [0, 2, 1, 0], "strides": [2, 1], "dilations": [1, 3]},
    ],
)
def test_a_conv_computes_what_onnx_does(imported, attributes):
    weights, data = WEIGHTS.astype("f4"), RANDOM.integers(-3, 4, (1, 2, 7, 8)).astype("f4")
    (problem,) = imported([node("Conv", ["x", "w"], ["y"], **attributes)], {"w": weights})
    (wanted,) = ReferenceEvaluator(imported.model).run(None, {"x": data})
    assert np.array_equal(problem.reference({"src": data, "wei": weights})["dst"].value, wanted)


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3], "pads": [1, 0, 0, 1], "output_padding": [1, 0]},
        {"strides": [2, 1], "auto_pad": "SAME_UPPER"},
        {"dilations": [2, 1]},
    ],
)
def test_a_conv_transpose_computes_what_onnx_does(imported, attributes):
    weights, data = WEIGHTS.astype("f4"), RANDOM.integers(-3, 4, (1, 2, 7, 8)).astype("f4")
    nodes = [node("ConvTranspose", ["x", "w"], ["y"], **attributes)]
    (problem,) = imported(nodes, {"w": weights.swapaxes(0, 1)})
    (wanted,) = ReferenceEvaluator(imported.model).run(None, {"x": data})
    assert np.array_equal(problem.reference({"src": data, "wei": weights})["dst"].value, wanted)


def test_matrix_multiplications(imported):
    constants = {"w": np.ones((8, 7), "f4"), "v": np.ones((5, 112), "f4"), "b": np.ones(5, "f4")}
    nodes = [
        node("MatMul", ["x", "w"], ["a"]), node("MatMul", ["a", "x"], ["c"]),
        node("Flatten", ["c"], ["d"]), node("Gemm", ["d", "v", "b"], ["e"], transB=1, alpha=2.0),
        node("Relu", ["e"], ["y"]),
    ]  # fmt: skip
    assert list(map(str, imported(nodes, constants))) == [
        "--stag=abx --dtag=abx 1x2x7x8:1x1x8x7",
        "--stag=abx --wtag=abx --dtag=abx 1x2x7x7:1x2x7x8",
        "--stag=abx --dtag=abx --bia-dt=f32 --attr-scales=src:common:2 --attr-post-ops=relu "
        "1x112:112x5",
    ]


def test_same_padding_with_a_stride(imported):
    """The output is ceil(7 / 2) by ceil(8 / 3); the rows need 2 more, and the columns none."""
    conv = node("Conv", ["x", "w"], ["y"], auto_pad="SAME_LOWER", strides=[2, 3])
    (problem,) = imported([conv], {"w": WEIGHTS.astype("f4")})
    assert problem.descriptor() == "mb1ic2ih7iw8oc4oh4ow3kh3kw2sh2sw3ph1pw0"


def test_activations_fuse_only_where_nothing_else_reads(imported):
    constants = {"w": np.ones((2, 1, 1, 1), "f4"), "b": np.ones(2, "f4"), "six": np.float32(6)}
    nodes = [
        node("Conv", ["x", "w", "b"], ["a"], group=2), node("Clip", ["a", "", "six"], ["c"]),
        node("Conv", ["c", "w"], ["d"], group=2), node("Relu", ["d"], ["e"]),
        node("Add", ["d", "e"], ["f"]),
        node("BatchNormalization", ["f", *"bbbb"], ["g"], epsilon=1e-3), node("Relu", ["g"], ["h"]),
        node("PRelu", ["h", "slopes"], ["y"]),
    ]  # fmt: skip
    shape = "g2mb1ic2ih7iw8oc2oh7ow8kh1kw1ph0pw0"
    assert list(map(str, imported(nodes, {**constants, "slopes": np.ones((2, 1, 1), "f4")}))) == [
        f"--dir=FWD_I --bia-dt=f32 --attr-post-ops=clip:-inf:6 {shape}",
        f"--dir=FWD_I {shape}",
        "--dir=FWD_I --alg=relu --alpha=0 --beta=0 1x2x7x8",
        "1x2x7x8:1x2x7x8",
        "--dir=FWD_I --flags=GCH --attr-post-ops=relu mb1ic2ih7iw8eps0.001",
        "--dir=FWD_I 1x2x7x8:1x2x1x1",
    ]


QUANTIZED = {
    "w": WEIGHTS.astype("i1"), "xs": np.float32(0.25), "xz": np.uint8(3), "ws": np.ones(4, "f4"),
    "wz": np.zeros(4, "i1"), "ys": np.float32(2), "yz": np.int8(-5),
    "uw": (WEIGHTS + 130).astype("u1"), "uz": np.uint8(130),
}  # fmt: skip
SCALED = (
    "--dt=u8:s8:s8 --attr-scales=src:common:0.25+dst:common:2+wei:per_oc "
    "--attr-zero-points=src:common:3+dst:common:-5"
)


@pytest.mark.parametrize(
    ("nodes", "options"),
    [
        ([node("QLinearConv", ["x", "xs", "xz", "w", "ws", "wz", "ys", "yz"], ["y"])], SCALED),
        (
            [node("ConvInteger", ["x", "uw", "xz", "uz"], ["y"])],
            "--dt=u8:s8:s32 --attr-zero-points=src:common:3+wei:common:2",
        ),
        (
            [
                node("DequantizeLinear", ["x", "xs", "xz"], ["a"]),
                node("DequantizeLinear", ["w", "ws", "wz"], ["b"], axis=0),
                node("Conv", ["a", "b"], ["c"]),
                node("Relu", ["c"], ["d"]),
                node("QuantizeLinear", ["d", "ys", "yz"], ["y"]),
            ],
            f"{SCALED} --attr-post-ops=relu",
        ),
    ],
)
def test_quantized_forms(imported, nodes, options):
    (problem,) = imported(nodes, QUANTIZED, TensorProto.UINT8)
    assert str(problem) == f"--dir=FWD_I {options} mb1ic2ih7iw8oc4oh5ow7kh3kw2ph0pw0"
    assert not list(imported.workload.omissions())


def test_symbolic_dimensions(imported):
    arguments = ([node("Conv", ["x", "w"], ["y"])], {"w": WEIGHTS.astype("f4")})
    for shapes in (["N=3", "W=9"], ["N=3,W=9"], ["x=3x2x7x9"], ["3,2,7,9"]):
        (problem,) = imported(*arguments, dims=("N", 2, 7, "W"), shapes=shapes)
        assert problem.shape.src_dims == (3, 2, 7, 9)
    for shapes, message in (
        ([], r"x is \[N, 2, 7, W\]"),
        (["M=1"], "has x, N, W"),
        (["x=1x2"], "4 dim"),
    ):
        with pytest.raises(InputError, match=message):
            imported(*arguments, dims=("N", 2, 7, "W"), shapes=shapes)


def unit(inputs, outputs, kernel, stride=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        parts = (unit(inputs, width, 1), nn.ReLU(), unit(width, width, 3, stride), nn.ReLU())
        self.main = nn.Sequential(*parts, unit(width, 4 * width, 1))
        self.side = unit(inputs, 4 * width, 1, stride) if inputs != 4 * width else nn.Identity()

    def forward(self, x):
        return torch.relu(self.main(x) + self.side(x))


def test_an_exported_resnet50_gives_the_built_in_set(write):
    layers, inputs = [unit(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 2 if block == 0 and width > 64 else 1))
            inputs = 4 * width
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            nn.Sequential(*layers).eval(), (torch.zeros(1, 3, 224, 224),), "resnet.onnx",
            dynamo=False, input_names=["image"], dynamic_axes={"image": {0: "batch"}},
        )  # fmt: skip
    done = dnnbench("import", "resnet.onnx", "--shape=batch=1", "-o", "set.yaml")
    assert "54 layers" in done.err and "in a run in ONNX Runtime" in done.err
    ours, built_in = (entries(YamlSource([name])) for name in ("set.yaml", "resnet50"))
    found, wanted = (
        sorted(
            str(e.problem.shape) for e in each if e.problem.driver == "conv" for _ in range(e.count)
        )
        for each in (ours, built_in)
    )
    assert found == wanted
    assert ours[0].name == "/0/0.0/Conv" and ours[0].coverage.share > 0.5


def test_a_file_that_is_no_model(write):
    write({"text.onnx": "version https://git-lfs"})
    done = dnnbench("import", "text.onnx")
    assert done.code == 2 and "is no model, but a Git LFS pointer" in done.err


def drivers(problems):
    return [problem.driver for problem in problems]


def test_shapes_that_the_graph_computes(imported):
    nodes = [
        node("Shape", ["x"], ["s"]), node("Slice", ["s", "zero", "two"], ["head"]),
        node("Concat", ["head", "rest"], ["to"], axis=0), node("Reshape", ["x", "to"], ["r"]),
        node("MatMul", ["r", "w"], ["y"]),
    ]  # fmt: skip
    constants = {"zero": [0], "two": [2], "rest": [-1], "w": np.ones((56, 3), "f4")}
    (problem,) = imported(nodes, constants)
    assert problem.descriptor() == "1x2x56:1x56x3"


def test_the_branch_of_a_known_condition_is_kept(imported):
    def branch(op):
        output = helper.make_empty_tensor_value_info(op)
        return helper.make_graph([node(op, ["x"], [op])], op, [], [output])

    choice = node("If", ["known"], ["y"], then_branch=branch("Relu"), else_branch=branch("Softmax"))
    assert drivers(imported([choice], {"known": False})) == ["softmax"]


def test_an_old_prelu_has_its_slopes_on_the_channels(imported):
    nodes, slopes = [node("PRelu", ["x", "s"], ["y"])], {"s": np.ones(4, "f4")}
    (problem,) = imported(nodes, slopes, dims=(1, 4, 3, 4), opset=6)
    assert problem.descriptor() == "1x4x3x4:1x4x1x1"


def test_empty_outputs_do_not_make_a_batch_normalization_train(imported):
    nodes = [node("BatchNormalization", ["x", *"bbbb"], ["y", "", ""])]
    (problem,) = imported(nodes, {"b": np.ones(2, "f4")})
    assert str(problem).startswith("--dir=FWD_I --flags=GCH ")


def test_a_clip_between_constant_nodes_is_fused(imported):
    nodes = [
        node("Constant", [], ["low"], value_float=0.0),
        node("Constant", [], ["high"], value_float=6.0),
        node("Conv", ["x", "w"], ["c"]), node("Clip", ["c", "low", "high"], ["y"]),
    ]  # fmt: skip
    (problem,) = imported(nodes, {"w": WEIGHTS.astype("f4")})
    assert "--attr-post-ops=clip:0:6 " in str(problem)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "driver"),
    [
        ("MaxPool", [], {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1}, "pool"),
        ("AveragePool", [], {"kernel_shape": [3, 3], "pads": [1, 0, 1, 2]}, "pool"),
        ("GlobalAveragePool", [], {}, "pool"),
        ("Softmax", [], {"axis": 2}, "softmax"),
        ("LogSoftmax", [], {}, "softmax"),
        ("ReduceMean", ["last"], {}, "reduction"),
        ("HardSwish", [], {}, "eltwise"),
        ("Elu", [], {"alpha": 0.5}, "eltwise"),
        ("Resize", ["", "twice"], {"mode": "linear"}, "resampling"),
    ],
)
def test_other_layers_compute_what_onnx_does(imported, op, inputs, attributes, driver):
    constants = {"last": [3], "twice": np.array([1, 1, 2, 2], "f4")}
    (problem,) = imported([node(op, ["x", *inputs], ["y"], **attributes)], constants)
    data = RANDOM.standard_normal((1, 2, 7, 8), "f4")
    (wanted,) = ReferenceEvaluator(imported.model).run(None, {"x": data})
    found = problem.reference({"src": data})["dst"].value
    assert problem.driver == driver
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_four_bit_weights(imported):
    sizes = {"K": 64, "N": 4, "bits": 4, "block_size": 32}
    nodes = [node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **sizes)]
    constants = {"w": np.ones((4, 2, 16), "u1"), "s": np.ones(8, "f4")}
    (problem,) = imported(nodes, constants, dims=(3, 64))
    assert (problem.descriptor(), problem.tensors["wei"].dtype[1]) == ("3x64:64x4", "4")
    assert problem.tensors["wei_scale"].elements == 8


def test_what_has_no_driver_is_named_and_kept_in_the_set(imported, tmp_path):
    imported([node("Relu", ["x"], ["r"], "mine"), node("CumSum", ["r", "a"], ["y"])], {"a": 1})
    (entry,) = entries(YamlSource([str(tmp_path / "m.yaml")]))
    assert entry.name == "mine"
    assert entry.coverage.by_reason() == ["1 CumSum: dnnbench has no such driver"]


def test_external_data_comes_only_from_the_models_folder(imported, tmp_path):
    imported([node("Conv", ["x", "w"], ["y"])], {"w": WEIGHTS.astype("f4")})
    (path := tmp_path / "inner/m.onnx").parent.mkdir()
    onnx.save(imported.model, path, save_as_external_data=True, location="w", size_threshold=0)
    assert len(import_model(path, ())) == 1
    (path.parent / "w").rename(tmp_path / "w")
    assert "weights in w are missing" in dnnbench("import", path).err
    (path.parent / "w").symlink_to(tmp_path / "w")
    with pytest.raises(InputError, match="outside its folder"):
        import_model(path, ())


def test_a_damaged_model_gets_an_error_or_is_read(imported, tmp_path):
    nodes = [node("Conv", ["x", "w"], ["c"], pads=[1] * 4), node("Softmax", ["c"], ["y"])]
    imported(nodes, {"w": WEIGHTS.astype("f4")})
    whole, refused = (tmp_path / "m.onnx").read_bytes(), 0
    for place in range(len(whole)):
        (tmp_path / "bad.onnx").write_bytes(whole[:place] + b"\x7f" + whole[place + 1 :])
        try:
            import_model(tmp_path / "bad.onnx", ())
        except InputError:
            refused += 1
    assert 0 < refused < len(whole)


def test_a_huge_model_is_refused_unread(tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(InputError, match="over 2 GiB"):
        import_model(tmp_path / "m.onnx", ())
