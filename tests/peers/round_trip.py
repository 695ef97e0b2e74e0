"""Runs a model in ONNX Runtime, and its imported problems' references on the same data.

`python -m tests.peers.round_trip` prints how ONNX's own node tests fare.
"""

import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

from dnnbench.core.arrays import numpy_type
from dnnbench.core.quantization import ADDED_AFTER_ROUNDING
from dnnbench.core.tags import resolve_tag
from dnnbench.models.reading.graph import VIEWS
from dnnbench.models.reading.importer import Importer
from dnnbench.models.reading.inference import Inference
from tests.peers.models import sized

AGREES, LEFT_OUT, NO_WORK, DIFFERS = OUTCOMES = ("agrees", "left out", "no work", "differs")
# Of the largest value. Sums round, and a problem's numbers have six digits.
_TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2}
_TOLERANCE = 2e-5
_NEWEST_IR_VERSION = 10


def floats(*dims):
    return np.asarray(np.random.default_rng(dims).standard_normal(dims), np.float32)


def integers(dtype, *dims):
    limits = np.iinfo(dtype)
    return np.asarray(np.random.default_rng(dims).integers(limits.min, limits.max, dims), dtype)


def node(op, inputs, outputs, **attributes):
    """`op` may begin with its domain. Names are words, and - is one that is left out."""
    domain, _, op = op.rpartition(".")
    names = ([name.strip("-") for name in each.split()] for each in (inputs, outputs))
    return helper.make_node(op, *names, domain=domain, **attributes)


def model_of(nodes, feeds, constants, opset=21):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output if name]
    stored = [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "test", inputs, outputs, stored)
    return helper.make_model(graph, opset_imports=opsets)


def graph_of(model, feeds):
    arrays = {name: each for name, each in feeds.items() if getattr(each, "ndim", 0)}
    shapes = [f"{name}={'x'.join(map(str, each.shape))}" for name, each in arrays.items()]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "m.onnx"))
        return Inference(sized(path, shapes).model, {}).graph


def in_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # Without VNNI, its sums of bytes would saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    model.ir_version = min(model.ir_version, _NEWEST_IR_VERSION)
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


class _LeftOutError(Exception):
    """The tensor comes from a node that is listed as left out."""


class _StandInError(Exception):
    """The tensor comes from a layer whose numbers only stand in for the model's."""


def _unpacked(packed, code, dims):
    """MatMulNBits's weights. Signed ones lie around the middle of the range."""
    kind, codes = onnx.TensorProto.DataType.Name(code), packed.reshape(dims[0], -1).astype(int)
    if kind.endswith("4"):
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(dims[0], -1)
    return codes[:, : dims[1]] - 2 ** (int(kind[-1]) - 1) * kind.startswith("INT")


def _by_onnx(node, arrays):
    names = [name and f"in{n}" for n, name in enumerate(node.inputs)]
    outputs = [f"out{n}" for n in range(len(node.outputs))]
    proto = helper.make_node(node.op, names, outputs)
    proto.attribute.extend(helper.make_attribute(*each) for each in node.attributes.items())
    feeds = {name: array for name, array in zip(names, arrays, strict=True) if name}
    described = ([*map(helper.make_empty_tensor_value_info, n)] for n in (feeds, outputs))
    graph = helper.make_graph([proto], "part", *described)
    return ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, feeds)


class Replay:
    """Computes a graph's tensors with the imported layers. Any other work that is not listed counts
    as a mere copy, so a node that has vanished shows. `end` is value, low or high.
    Unless the model `has_usual_angles`, a rope's stand-ins would give other values."""

    def __init__(self, model, feeds, end="value", has_usual_angles=False):
        self._end, self._has_usual_angles = end, has_usual_angles
        self.graph = graph_of(model, feeds)
        self.importer = Importer(self.graph)
        self.layers = {each.result: each for each in self.importer.run()}
        self._stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        self._stored |= feeds

    def value(self, name):
        if name not in self._stored:
            known, layer = self.graph.value(name), self.layers.get(name)
            found = self._of_layer(layer) if layer else known.array
            found = self._of_node(name) if found is None else found
            if known.dims is not None:
                dtype = helper.tensor_dtype_to_np_dtype(known.code)
                found = np.asarray(found).reshape(known.dims).astype(dtype)
            self._stored[name] = found
        return self._stored[name]

    def _of_node(self, name):
        graph, node = self.graph, self.graph.producers.get(name)
        if node is None:
            return np.ones(graph.dims(name), bool)  # The mask of a Dropout.
        if node.op in ("RNN", "LSTM", "GRU") and node.name not in self.importer.omitted:
            raise _StandInError
        if node.op == "Constant":
            return _by_onnx(node, [])[0]
        sizes = [graph.value(each).dims for each in (*node.inputs, *node.outputs) if each]
        is_small = all(dims is not None and np.prod(dims) <= 1 for dims in sizes)
        is_listed = node.name in self.importer.omitted and not graph.is_constant(name)
        is_move = node.is_addressing or node.op == "Identity" or (node.op == "Concat" and is_listed)
        if node.op == "LeftOut" or (is_listed and not is_move):
            raise _LeftOutError
        data, dims, given = self.value(node.inputs[0]), graph.value(name).dims, node.attributes
        if node.op == "Unpack":
            return _unpacked(data, graph.value(name).code, dims)
        if node.op in VIEWS:
            return data
        if node.is_addressing:
            return self._addressed(node.op, data, dims, given)
        if node.op == "DequantizeLinear" and not node.input(1):
            return data
        is_scale = node.op == "Mul" and all(
            r.op in ("Mul", "DequantizeLinear") for r in graph.consumers[name]
        )
        if is_small or is_move or graph.is_constant(name) or (is_scale and graph.consumers[name]):
            arrays = [each and self.value(each) for each in node.inputs]
            return _by_onnx(node, arrays)[node.outputs.index(name)]
        return data

    @staticmethod
    def _addressed(op, data, dims, given):
        if op == "Transpose":
            return data.transpose(given["perm"])
        if op == "Slice":
            return data.take(given["start"] + np.arange(dims[given["axis"]]), given["axis"])
        if op == "Bias":
            return np.where(data == given["hides_if"], given["value"], 0)
        if op == "Repeat":
            for axis, times in enumerate(given["times"]):
                data = data.repeat(times, axis)
            return data[tuple(map(slice, dims))]
        return {"Not": np.logical_not, "Expand": lambda x: np.broadcast_to(x, dims)}[op](data)

    def _operand(self, layer, spec):
        """A constant scale or zero point with one value is the problem's own."""
        problem, name = layer.problem, layer.operands.get(spec.name)
        own = dict(problem.attributes.quantizers()).get(spec.name)
        if own and own.is_single and (not name or self.graph.is_constant(name)):
            return np.full(spec.dims, own.value)
        if problem.driver == "matmul" and problem.grouped.sizes:
            raise _LeftOutError  # Its routing is.
        values = np.asarray(self.value(name)).astype(float)
        if problem.driver in ("conv", "deconv") and spec.name in ("wei", "wei_zero_point"):
            is_unsigned = self.graph.dtype(layer.operands["wei"]) == "u8"
            values = values - 128 * is_unsigned
        if problem.driver == "deconv" and spec.name == "wei":
            values = values.reshape(problem.shape.groups, -1, *values.shape[1:]).swapaxes(1, 2)
        return values.reshape(spec.dims)

    def _of_layer(self, layer):
        problem = layer.problem
        # A recurrent layer's weights have another order. test_rnn.py covers them.
        if problem.driver == "rnn" or (problem.driver == "rope" and not self._has_usual_angles):
            raise _StandInError
        inputs = {
            name: self._operand(layer, spec).astype(numpy_type(spec.dtype))
            for name, spec in problem.tensors.items()
            if spec.is_read
        }
        if inputs.get("dst_zero_point", np.zeros(2)).size == 1:
            inputs[ADDED_AFTER_ROUNDING] = inputs["dst_zero_point"]
        with np.errstate(all="ignore"):
            result = getattr(problem.reference(inputs)["dst"], self._end)
        is_reorder = problem.driver == "reorder"
        return (
            result.transpose(resolve_tag(problem.tags[1], result.ndim)[0]) if is_reorder else result
        )


@dataclass
class Trip:
    """`compared` counts the outputs whose values could be compared."""

    problems: list[str]
    reasons: list[str]
    remarks: set[str]
    differences: list[str]
    compared: int

    @property
    def outcome(self):
        if self.differences:
            return DIFFERS
        return LEFT_OUT if self.reasons else AGREES if self.problems else NO_WORK


def _is_close(found, wanted):
    tolerance = _TOLERANCES.get(wanted.dtype.name, _TOLERANCE)
    if wanted.dtype.kind in "iubO":
        return np.array_equal(found, wanted)
    found, wanted = found.astype(float), wanted.astype(float)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return np.allclose(found, wanted, 0, tolerance * largest, equal_nan=True)


def _may_round_to(model, feeds, name, wanted):
    """Near a tie, an integer depends on the rounding of f32, which the reference bounds."""
    if wanted.dtype.kind not in "iu":
        return False
    low, high = (Replay(model, feeds, end).value(name) for end in ("low", "high"))
    return bool(np.all((low <= wanted) & (wanted <= high)))


def round_trip(model, feeds, wanted):
    """`wanted` are the model's outputs. Shapes must be right even after a node that is left out."""
    replay, differences, compared = Replay(model, feeds), [], 0
    graph, omitted, unchecked = replay.graph, replay.importer.omitted, []
    aliases = {
        n.output[0]: n.input[0] for n in model.graph.node if n.op_type in ("Identity", "Dropout")
    }
    for output, values in zip(model.graph.output, wanted, strict=True):
        name = output.name
        while name not in graph.values and name in aliases:
            name = aliases[name]
        if not isinstance(values, np.ndarray | np.generic) or name not in graph.values:
            continue
        if (dims := graph.value(name).dims) not in (None, values.shape):
            differences.append(f"{name} is {dims}, not {values.shape}")
            continue
        if not (values.size and replay.layers) and (omitted or values.size <= 1):
            continue
        try:
            found = replay.value(name)
        except _LeftOutError:
            assert omitted
            continue
        except _StandInError:
            unchecked += replay.importer.remarks
            continue
        compared += 1
        if not (_is_close(np.asarray(found), values) or _may_round_to(model, feeds, name, values)):
            differences.append(f"{name} is {found}, not {values}")
    problems = [f"{each.problem.driver} {each.problem}" for each in replay.layers.values()]
    reasons = [reason for _, reason in omitted.values()] + unchecked
    return Trip(problems, reasons, replay.importer.remarks, differences, compared)


@cache
def node_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def _as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def trip_of(nodes, feeds, constants, opset=21):
    model = model_of(nodes, feeds, constants, opset)
    return round_trip(model, feeds, in_onnxruntime(model, feeds))


def node_test_trip(case, has_constants):
    """With `has_constants`, all inputs but the first are initializers, as a layer's weights are.
    None if that changes nothing."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, published = ([*map(_as_array, each)] for each in case.data_sets[0])
    feeds = dict(zip((each.name for each in model.graph.input), inputs, strict=True))
    if has_constants:
        names = [n for n in list(feeds)[1:] if isinstance(feeds[n], np.ndarray | np.generic)]
        if not names:
            return None
        for name in names:
            model.graph.initializer.append(
                numpy_helper.from_array(np.asarray(feeds.pop(name)), name)
            )
    trip = round_trip(model, feeds, published)
    if not trip.problems:
        return trip
    try:
        wanted = in_onnxruntime(model, {name: np.asarray(v) for name, v in feeds.items()})
    except Exception:  # It lacks this operator, type or opset; its errors have no common base.
        return trip
    # In a few tests it departs from ONNX, or gives fp8 as bytes. Then the standard decides.
    in_runtime = round_trip(model, feeds, wanted)
    return trip if in_runtime.differences and not trip.differences else in_runtime


def node_test_trips(has_constants=False):
    """By the tests' names."""
    trips = ((case.name, node_test_trip(case, has_constants)) for case in node_tests())
    return {name: trip for name, trip in trips if trip}


def node_test_counts(has_constants=False):
    """How many of ONNX's node tests import and agree, are listed as left out wholly or in part,
    have no work, and differ."""
    counts = Counter(trip.outcome for trip in node_test_trips(has_constants).values())
    return {outcome: counts[outcome] for outcome in OUTCOMES}


if __name__ == "__main__":
    print(f"onnx {onnx.__version__}, ONNX Runtime {onnxruntime.__version__}")
    print("as published:", node_test_counts())
    print("with constant weights:", node_test_counts(has_constants=True))
