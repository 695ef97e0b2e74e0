"""Batch, layer, RMS, group and instance normalization."""

import math

from dnnbench.core.descriptor import show_dims
from dnnbench.core.errors import Unsupported
from dnnbench.core.layout import Dims
from dnnbench.primitives.base import Problem
from dnnbench.sets.importing.onnx_model.functions import RMS_NORM, epsilon_of
from dnnbench.sets.importing.onnx_model.layer import Layer, Reader, forward_problem, padded
from dnnbench.sets.importing.onnx_model.windows import image_descriptor

_DEFAULT_EPSILON = 1e-5
_HIGHEST_RANK = 5


def _epsilon(layer: Layer) -> str:
    return f"{layer.attributes.get('epsilon', _DEFAULT_EPSILON):g}"


def _lnorm(layer: Layer, dims: Dims, epsilon: str, is_rms: bool) -> Problem:
    outer = dims[:-1] if len(dims) <= _HIGHEST_RANK else (math.prod(dims[:-1]),)
    given = layer.operands
    flags = "C" * bool(given.get("scale")) + "H" * bool(given.get("shift")) + "M" * is_rms
    types = ":".join(map(layer.graph.dtype, (given["src"], layer.result)))
    shape = padded((*outer, dims[-1]), 2)
    return forward_problem("lnorm", show_dims(shape), dt=types, flags=flags, eps=epsilon)


def lnorm(layer: Layer) -> Problem:
    graph, node, dims = layer.graph, layer.node, layer.dims()
    axis = layer.attributes.get("axis", -1) % len(dims)
    for operand, name in zip(("scale", "shift"), node.inputs[1:], strict=False):
        if name and math.prod(padded(graph.dims(name), len(dims))[:axis]) > 1:
            raise Unsupported(f"lnorm has the same {operand} for all rows")
        row = padded(dims[axis:], len(dims))
        layer.operands[operand] = name and graph.derived("Expand", name, row)
    rows = (*dims[:axis], math.prod(dims[axis:]))
    return _lnorm(layer, rows, _epsilon(layer), node.op == "RMSNormalization")


def spelled(function: str, source: str, layer: Layer) -> Problem:
    """For a layer that has taken the nodes which normalize this tensor."""
    dims, epsilon = layer.graph.dims(layer.result), epsilon_of(layer.graph, layer.nodes)
    layer.operands = {"src": source, "scale": layer.take_constant("Mul", [dims[-1:]])}
    layer.operands["shift"] = layer.take_constant("Add", [dims[-1:]])
    return _lnorm(layer, dims, f"{epsilon:g}", function == RMS_NORM)


def gnorm(layer: Layer) -> Problem:
    """Before opset 21, the channels of a group share their scale and shift."""
    graph, dims = layer.graph, layer.dims()
    for operand, name in zip(("scale", "shift"), layer.node.inputs[1:], strict=True):
        times = [dims[1] // graph.elements(name)]
        layer.operands[operand] = graph.derived("Repeat", name, dims[1:2], times=times)
    groups = layer.attributes.get("num_groups", dims[1])
    descriptor = f"g{groups}{image_descriptor(dims)}eps{_epsilon(layer)}"
    return forward_problem("gnorm", descriptor, dt=graph.dtype(layer.result), flags="CH")


def bnorm(layer: Layer) -> Problem:
    node, dims, dtype = layer.node, layer.dims(), layer.graph.dtype(layer.result)
    if not layer.attributes.get("spatial", 1):
        dims = dims[0], math.prod(dims[1:])
    is_training = bool(layer.attributes.get("training_mode")) or any(node.outputs[1:])
    layer.operands = dict(
        zip(("src", "scale", "shift", "mean", "variance"), node.inputs, strict=True)
    )
    if relu := layer.following("Relu"):
        layer.take(relu)
    return forward_problem(
        "bnorm", f"{image_descriptor(dims)}eps{_epsilon(layer)}",
        dir="FWD_D" if is_training else "FWD_I", flags="CH" if is_training else "GCH", dt=dtype,
        attr_post_ops="relu" if relu else "",
    )  # fmt: skip


READERS: dict[str, Reader] = {
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), lnorm),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), gnorm),
    "BatchNormalization": bnorm,
}
