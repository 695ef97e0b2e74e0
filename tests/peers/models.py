"""Small ONNX models for the tests."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from dnnbench.cli.model_files import ModelFiles
from dnnbench.sets.importing import onnx_model

FLOAT, INT64, node = TensorProto.FLOAT, TensorProto.INT64, helper.make_node


def sized(path, shapes=(), inputs=None, values=()):
    options = {"shapes": shapes, "inputs": inputs, "input_values": values}
    (found,) = ModelFiles({str(path): path}, options).sized(str(path))
    return found


def import_model(path, shapes=()):
    return onnx_model.import_model(sized(path, shapes).model)


def save(path, nodes, inputs, constants=None, outputs=("y",), opset=17, **options):
    """`inputs` has the type and the sizes of each, by name."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, *described) for name, described in inputs.items()],
        [helper.make_tensor_value_info(name, FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid(*each) for each in (("", opset), ("com.microsoft", 1), ("my", 1))]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path, **options)
    return path


def weights(*dims):
    return np.random.default_rng(dims).standard_normal(dims, "f4") / np.float32(dims[0] ** 0.5)


def encoder(path="encoder.onnx", width=64, **options):
    """An embedding, and two alike layers of a matmul with its bias and a spelled-out GELU."""
    nodes, constants = [node("Gather", ["table", "input_ids"], ["x0"], "embed")], {}
    for n in range(2):
        steps = (
            ("MatMul", f"x{n}", f"w{n}"), ("Add", f"MatMul{n}", f"b{n}"),
            ("Div", f"Add{n}", "root"), ("Erf", f"Div{n}"), ("Sum", f"Erf{n}", "one"),
            ("Mul", f"Add{n}", f"Sum{n}"),
        )  # fmt: skip
        nodes += [
            node(op.replace("Sum", "Add"), inputs, [f"{op}{n}"], f"layer{n}/{op}")
            for op, *inputs in steps
        ]
        nodes.append(node("Mul", [f"Mul{n}", "half"], [f"x{n + 1}"], f"layer{n}/half"))
        constants |= {f"w{n}": weights(width, width) * (n + 1), f"b{n}": weights(width) + n}
    nodes += [
        node("Cast", ["attention_mask"], ["kept"], "cast", to=FLOAT),
        node("Unsqueeze", ["kept", "last"], ["column"], "column"),
        node("Mul", ["x2", "column"], ["masked"], "mask"),
        node("Softmax", ["masked"], ["y"], "softmax"),
    ]
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5}
    constants |= {name: np.float32(value) for name, value in numbers.items()}
    constants |= {"table": weights(50, width), "last": [-1]}
    inputs = dict.fromkeys(("input_ids", "attention_mask"), (INT64, ["batch", "tokens"]))
    return save(path, nodes, inputs, constants, **options)


def voice(path="voice.onnx"):
    """It keeps `input_lengths` of its input, stretches that by `scales`, and adds noise."""
    nodes = [
        node("Slice", ["input", "zero", "input_lengths", "one"], ["kept"]),
        node("Abs", ["scales"], ["positive"]),
        node("Ceil", ["positive"], ["whole"]),
        node("Cast", ["whole"], ["times"], to=INT64),
        node("Concat", ["one", "times", "one"], ["repeats"], axis=0),
        node("Tile", ["kept", "repeats"], ["long"]),
        node("RandomNormalLike", ["long"], ["noise"]),
        node("Add", ["long", "noise"], ["noisy"]),
        node("MatMul", ["noisy", "w"], ["y"], "decoder"),
    ]
    inputs = {
        "input": (FLOAT, [1, "frames", 16]), "input_lengths": (INT64, [1]), "scales": (FLOAT, [1]),
    }  # fmt: skip
    return save(path, nodes, inputs, {"zero": [0], "one": [1], "w": weights(16, 8)})
