"""Pooling, normalizations and elementwise layers."""

from collections.abc import Callable
from typing import Any

from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.byte_sums import add_sum_of_bytes
from dnnbench.backends.onnx_graphs.post_ops import combined, finish, function
from dnnbench.backends.onnx_graphs.products import window_attributes
from dnnbench.core.dtypes import BYTES
from dnnbench.core.errors import Unsupported
from dnnbench.core.postops import PostOp
from dnnbench.primitives.binary.driver import BinaryProblem
from dnnbench.primitives.bnorm.problem import BnormProblem
from dnnbench.primitives.eltwise.driver import EltwiseProblem
from dnnbench.primitives.memory_bound.normalization import NormProblem
from dnnbench.primitives.pool.driver import PoolProblem
from dnnbench.primitives.prelu.problem import PreluProblem
from dnnbench.primitives.reduction.driver import ReductionProblem
from dnnbench.primitives.reorder.driver import ReorderProblem
from dnnbench.primitives.resampling.driver import ResamplingProblem
from dnnbench.primitives.softmax.driver import SoftmaxProblem

_REDUCTIONS = {
    "sum": "ReduceSum", "mul": "ReduceProd", "min": "ReduceMin", "max": "ReduceMax",
    "mean": "ReduceMean", "norm_lp_sum:1": "ReduceL1", "norm_lp_power_p_sum:1": "ReduceL1",
    "norm_lp_sum:2": "ReduceL2", "norm_lp_power_p_sum:2": "ReduceSumSquare",
}  # fmt: skip


def pool(problem: PoolProblem, graph: Builder) -> None:
    axes, kind = problem.shape.axes, "Max" if problem["alg"] == "max" else "Average"
    if any(
        max(a.padding, a.right_padding) >= a.kernel or a.right_padding <= -a.stride for a in axes
    ):
        raise Unsupported(
            "in ONNX the padding is less than the window, and the output has all of it"
        )
    if any(a.dilation and a.input < a.span for a in axes):
        raise Unsupported("in ONNX a dilated window lies within the image")
    attributes = window_attributes(problem.shape)
    if not any(axis.dilation for axis in axes):
        del attributes["dilations"]  # ONNX Runtime's average of bytes does not know it.
    attributes |= {"count_include_pad": problem["alg"] == "avg_p"} if kind == "Average" else {}
    if all(a.kernel == a.input and not (a.padding or a.right_padding) for a in axes):
        kind, attributes = f"Global{kind}", {}
    source, result = problem["dt"]
    if kind == "Max" and source == result in BYTES and not problem.attributes.post_ops:
        graph.output(graph.add("MaxPool", graph.stored("src"), **attributes))
    else:
        finish(graph, graph.add(f"{kind}Pool", graph.floats("src"), **attributes))


def _finish_scaled(graph: Builder, value: str) -> None:
    finish(graph, graph.linear(value, graph.single("src_scale", 1)))


def softmax(problem: SoftmaxProblem, graph: Builder) -> None:
    if problem["alg"] == "SOFTMAX_INF_AS_ZERO":
        raise Unsupported("ONNX has no softmax that gives zeros for a masked row")
    op = "LogSoftmax" if problem.is_log else "Softmax"
    _finish_scaled(graph, graph.add(op, graph.floats("src"), axis=problem["axis"]))


def normalization(problem: NormProblem[Any], graph: Builder) -> None:
    if "G" in problem["flags"]:
        raise Unsupported("the operator takes no statistics")
    dims, x, epsilon = problem.tensors["src"].dims, graph.floats("src"), problem.epsilon
    channels = dims[problem.channel_dim]
    scale, shift = graph.optional("scale", 1, channels), graph.optional("shift", 0, channels)
    if problem.driver == "gnorm" and problem.groups == channels and len(dims) > 2:
        x = graph.add("InstanceNormalization", x, scale, shift, epsilon=epsilon)
    elif problem.driver == "gnorm":
        x = graph.group_norm(x, scale, shift, problem.groups, epsilon)
    elif "M" in problem["flags"]:
        x = graph.root_mean_square_norm(x, scale, epsilon)
        x = graph.add("Add", x, shift) if "H" in problem["flags"] else x
    else:
        x = graph.add("LayerNormalization", x, scale, shift, epsilon=epsilon)
    _finish_scaled(graph, x)


def bnorm(problem: BnormProblem, graph: Builder) -> None:
    if "G" not in problem.flags:
        raise Unsupported("for inference, the operator needs given statistics: flag G")
    defaults = {"scale": 1, "shift": 0, "mean": 0, "variance": 1}
    vectors = (graph.optional(name, n, problem.shape.dims[1]) for name, n in defaults.items())
    x = graph.add(
        "BatchNormalization", graph.floats("src"), *vectors, epsilon=problem.shape.epsilon
    )
    x = graph.add("Add", x, graph.floats("src_add")) if "A" in problem.flags else x
    slope = problem.relu_slope
    graph.store(x if slope is None else function(graph, PostOp("relu", slope), x))


def prelu(problem: PreluProblem, graph: Builder) -> None:
    graph.store(graph.add("PRelu", graph.floats("src"), graph.floats("wei")))


def eltwise(problem: EltwiseProblem, graph: Builder) -> None:
    finish(graph, function(graph, problem.function, graph.floats("src")))


def binary(problem: BinaryProblem, graph: Builder) -> None:
    if add_sum_of_bytes(problem, graph):
        return
    x, y = graph.floats("src0", "src"), graph.floats("src1", "src1")
    finish(graph, combined(graph, problem["alg"], x, y, "src2"))


def reorder(problem: ReorderProblem, graph: Builder) -> None:
    if (
        problem["sdt"] == problem["ddt"]
        and len(problem.tensors) == 2
        and not problem.attributes.post_ops
    ):
        graph.output(graph.stored("src"))
    else:
        finish(graph, graph.floats("src", "src"))


def reduction(problem: ReductionProblem, graph: Builder) -> None:
    key = f"{problem['alg']}:{problem['p']:g}" if problem.is_norm else problem["alg"]
    if key not in _REDUCTIONS or (problem.is_norm and problem["eps"]):
        raise Unsupported("ONNX's norms have a p of 1 or 2, and no eps")
    axes = graph.constant(problem.reduced, "int64")
    finish(graph, graph.add(_REDUCTIONS[key], graph.floats("src"), axes))


def resampling(problem: ResamplingProblem, graph: Builder) -> None:
    if problem["alg"] == "nearest" and not any(new % old for old, new in problem.sizes):
        # As exporters spell it. It reads the same places, and has a kernel of its own.
        factors = graph.constant(
            tuple(new // old for old, new in zip(*problem.shape, strict=True)), "f32"
        )
        places = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        finish(graph, graph.add("Resize", graph.floats("src"), "", factors, **places))
        return
    inputs = graph.floats("src"), "", "", graph.constant(problem.shape[1], "int64")
    finish(
        graph, graph.add("Resize", *inputs, mode=problem["alg"], nearest_mode="round_prefer_ceil")
    )


OPERATORS: dict[str, Callable[[Any, Builder], None]] = {
    "lnorm": normalization,
    "gnorm": normalization,
    **{
        each.__name__: each
        for each in (pool, softmax, bnorm, prelu, eltwise, binary, reorder, reduction, resampling)
    },
}
