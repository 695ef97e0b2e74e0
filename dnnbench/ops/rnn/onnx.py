from typing import Any

import numpy as np

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.layer import Layer, Reader, forward_problem
from dnnbench.ops.rnn.options import LSTM, RNN
from dnnbench.ops.rnn.spec import RnnProblem
from dnnbench.spec.problem import Problem

# ONNX's gates, by ours.
_LSTM_ORDER, _PEEPHOLE_ORDER = [0, 3, 1, 2], [0, 2, 1]
_ORDERS = {b"forward": "left2right", b"reverse": "right2left", b"bidirectional": "concat"}
_ACTIVATIONS = {"Tanh": "TANH", "Sigmoid": "LOGISTIC", "Relu": "RELU", "LeakyRelu": "RELU"}
_USUAL = {"LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "RNN": [b"Tanh"]}
_LEAKY_SLOPE = 0.01


def _attributes(problem: RnnProblem, sides: list[int]) -> dict[str, Any]:
    direction = "reverse" if problem.reversals[sides[0]] else "forward"
    found = {
        "hidden_size": problem.shape.dhc,
        "direction": "bidirectional" if sides[1:] else direction,
    }
    if problem.is_gru:
        return found | {"linear_before_reset": int(problem.resets_after)}
    if problem.algorithm == LSTM:
        return found
    name = next(name for name, own in _ACTIVATIONS.items() if own == problem.activation)
    if name == "Relu" and problem.slope:
        return found | {
            "activations": ["LeakyRelu"] * len(sides),
            "activation_alpha": [problem.slope] * len(sides),
        }
    return found | {"activations": [name] * len(sides)}


def _layer(problem: RnnProblem, graph: Builder, x: str, layer: int, sides: list[int]) -> list[str]:
    """Its outputs: Y, Y_h and an LSTM's Y_c."""
    order, count = (
        _LSTM_ORDER if problem.algorithm == LSTM else list(range(problem.gates)),
        len(sides),
    )

    def matrix(name: str) -> str:
        values = graph.float_values(name)[layer, sides][:, :, order]
        return graph.constant(values.reshape(*values.shape[:2], -1).swapaxes(1, 2))

    def state(name: str) -> str:
        if name not in problem.tensors:
            return ""
        every = graph.add(
            "Reshape",
            graph.floats(name),
            graph.constant((-1, *problem.tensors[name].dims[2:]), "int64"),
        )
        if problem.shape.l == 1 and count == len(problem.reversals):
            return every
        return graph.add(
            "Gather", every, graph.constant((layer * len(problem.reversals) + sides[0],), "int64")
        )

    bias = graph.float_values("bias")[layer, sides]
    second = np.zeros_like(bias[:, order])
    second[:, 2:] = bias[:, 3:] if problem.resets_after else 0
    both = graph.constant(np.concatenate([bias[:, order], second], 1).reshape(count, -1))
    inputs = [x, matrix("wei"), matrix("iter_wei"), both, "", state("src_iter")]
    if problem.algorithm == LSTM:
        inputs.append(state("src_iter_c"))
    if problem.has_peephole:
        peepholes = graph.float_values("peephole")[layer, sides][:, _PEEPHOLE_ORDER]
        inputs.append(graph.constant(peepholes.reshape(count, -1)))
    op = {LSTM: "LSTM", RNN: "RNN"}.get(problem.algorithm, "GRU")
    first = graph.add(op, *inputs, **_attributes(problem, sides))
    return [first, *graph.further_outputs(2 if op == "LSTM" else 1)]


def write(problem: RnnProblem, graph: Builder) -> None:
    shape, count = problem.shape, len(problem.reversals)
    if (
        problem.is_int8
        or problem.has_projection
        or "attention" in problem.tensors
        or shape.sic != shape.dic
    ):
        raise Unsupported("ONNX's recurrent layers have no projection, attention or static int8")
    # A node has one layer, and deeper stacks do not join their directions.
    stacks = [[0, 1]] if count > 1 and shape.l == 1 else [[side] for side in range(count)]
    xs, states = [graph.floats("src")] * len(stacks), list[list[str]]()
    flat = graph.constant((shape.t, shape.mb, -1), "int64")
    for layer in range(shape.l):
        for number, sides in enumerate(stacks):
            y, *last = _layer(problem, graph, xs[number], layer, sides)
            if sides[1:] and problem.order == "sum":
                y = graph.add("ReduceSum", y, graph.constant((1,), "int64"))
            elif sides[1:] and shape.mb > 1:
                y = graph.add("Transpose", y, perm=[0, 2, 1, 3])
            xs[number] = graph.add("Reshape", y, flat)
            states.append(last)
    for name, parts in zip(("dst_iter", "dst_iter_c"), zip(*states, strict=True), strict=False):
        joined = graph.add("Concat", *parts, axis=0) if parts[1:] else parts[0]
        graph.also_store(
            name, graph.add("Reshape", joined, graph.constant(problem.tensors[name].dims, "int64"))
        )
    if xs[1:]:
        xs = [graph.add("Add", *xs) if problem.order == "sum" else graph.add("Concat", *xs, axis=2)]
    graph.store(xs[0])


def _cell_options(layer: Layer, directions: int) -> dict[str, str]:
    op, given = layer.node.op, layer.attributes
    names = list(given.get("activations") or _USUAL[op] * directions)
    if op == "RNN" and len(set(names)) == 1 and (name := names[0].decode()) in _ACTIVATIONS:
        slopes = (
            set(given.get("activation_alpha") or [_LEAKY_SLOPE]) if name == "LeakyRelu" else {0}
        )
        if len(slopes) == 1:
            return {"alg": RNN, "activation": _ACTIVATIONS[name]} | (
                {"alpha": f"{min(slopes):g}"} if "Relu" in name else {}
            )
    if op == "RNN" or names != _USUAL[op] * directions:
        raise Unsupported("its activations are not the usual ones")
    if op == "LSTM":
        return {"alg": LSTM, "with_peephole": str(bool(layer.node.input(7)))}
    return {"alg": "LBR_GRU" if given.get("linear_before_reset") else "VANILLA_GRU"}


def _read(layer: Layer) -> Problem:
    graph, node, given = layer.graph, layer.node, layer.attributes
    if "clip" in given or given.get("input_forget"):
        raise Unsupported("it clips its gates, or couples them")
    is_batch_first, (directions, _, hidden) = given.get("layout"), layer.dims(2)
    steps, rows = layer.dims()[:2][:: -1 if is_batch_first else 1]
    if node.input(4):
        lengths = graph.value(node.input(4)).array
        if lengths is not None and (lengths != steps).any():
            raise Unsupported("its sequences have lengths of their own")
        layer.remarks.add("a recurrent layer's sequences are all taken at their full length")
    layer.result = next(filter(None, node.outputs))
    layer.operands |= {"wei": node.input(1), "iter_wei": node.input(2)}
    return forward_problem(
        RnnProblem, f"t{steps}mb{rows}sic{hidden}slc{layer.dims()[2]}", dt=layer.types[0],
        direction=_ORDERS[given.get("direction", b"forward")],
        tag="bac" if is_batch_first else "abc", **_cell_options(layer, directions),
    )  # fmt: skip


READERS: dict[str, Reader] = dict.fromkeys(_USUAL, _read)
