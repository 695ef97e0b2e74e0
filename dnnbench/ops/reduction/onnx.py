from dnnbench.backends.onnx_graphs.builder import Builder
from dnnbench.backends.onnx_graphs.post_ops import finish
from dnnbench.core.descriptor import show_dims
from dnnbench.core.dtypes import INTEGER_RANGES
from dnnbench.core.errors import Unsupported
from dnnbench.models.reading.functions import axes_of
from dnnbench.models.reading.layer import TRUNCATES, Layer, Reader, forward_problem
from dnnbench.ops.eltwise.onnx import function_problem
from dnnbench.ops.reduction.spec import ReductionProblem
from dnnbench.spec.problem import Problem

_REDUCTIONS = {
    "ReduceSum": "sum", "ReduceMean": "mean", "ReduceMin": "min", "ReduceMax": "max",
    "ReduceProd": "mul", "ReduceL1": "norm_lp_sum:1", "ReduceL2": "norm_lp_sum:2",
    "ReduceSumSquare": "norm_lp_power_p_sum:2",
}  # fmt: skip
_OF_ONE_ELEMENT = {"ReduceL1": "abs", "ReduceL2": "abs", "ReduceSumSquare": "square"}
_OPERATORS = {key: op for op, key in _REDUCTIONS.items()} | {"norm_lp_power_p_sum:1": "ReduceL1"}


def write(problem: ReductionProblem, graph: Builder) -> None:
    key = f"{problem.algorithm}:{problem.p:g}" if problem.is_norm else problem.algorithm
    if key not in _OPERATORS or (problem.is_norm and problem.epsilon):
        raise Unsupported("ONNX's norms have a p of 1 or 2, and no eps")
    axes = graph.constant(problem.reduced, "int64")
    finish(graph, graph.add(_OPERATORS[key], graph.floats("src"), axes))


def _read(layer: Layer) -> Problem | None:
    op, source, axes = layer.node.op, layer.dims(), axes_of(layer.graph, layer.node)
    if axes is None:
        raise Unsupported("its axes are not constants")
    result = tuple(1 if dim in axes else size for dim, size in enumerate(source))
    if result == source:
        return function_problem(layer, _OF_ONE_ELEMENT[op]) if op in _OF_ONE_ELEMENT else None
    algorithm, _, power = _REDUCTIONS[op].partition(":")
    dtype, descriptor = layer.graph.dtype(layer.result), show_dims(source, result)
    if dtype in INTEGER_RANGES and op in ("ReduceMean", "ReduceL2"):
        raise Unsupported(TRUNCATES)
    return forward_problem(
        ReductionProblem, descriptor, alg=algorithm, p=power, sdt=dtype, ddt=dtype
    )


READERS: dict[str, Reader] = dict.fromkeys(_REDUCTIONS, _read)
