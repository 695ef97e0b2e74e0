"""Pooling and elementwise layers. Their gradients come from autograd, as in training."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from dnnbench.backends.torch.operands import TYPES, Operands, Operator, Tensor
from dnnbench.backends.torch.post_ops import BINARY, Step, finished, function, single_function
from dnnbench.core.dtypes import FLOATS
from dnnbench.core.errors import Unsupported
from dnnbench.primitives.binary.driver import BinaryProblem
from dnnbench.primitives.eltwise.driver import EltwiseProblem
from dnnbench.primitives.pool.driver import PoolProblem
from dnnbench.primitives.prelu.problem import PreluProblem
from dnnbench.primitives.reduction.driver import ReductionProblem
from dnnbench.primitives.reorder.driver import ReorderProblem
from dnnbench.primitives.resampling.driver import ResamplingProblem
from dnnbench.primitives.softmax.driver import SoftmaxProblem

_REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}


def _gradients(name: str, operands: Operands, layer: Callable[..., Tensor], *of: str) -> Operator:
    """The forward pass runs beforehand, and is not timed."""
    tensors = operands.problem.tensors
    operands.float_type("diff_dst", *of, *(f"diff_{each}" for each in of))
    leaves = [operands[n] if n in tensors else operands.zeros(f"diff_{n}") for n in of]
    result = layer(*(leaf.requires_grad_() for leaf in leaves))
    backward = partial(torch.autograd.grad, result, leaves, operands["diff_dst"], retain_graph=True)
    names = [f"diff_{each}" for each in of]
    return Operator(f"{name}_backward", lambda: dict(zip(names, backward(), strict=True)), True)


def _of_src(name: str, operands: Operands, layer: Step) -> Operator:
    if not operands.problem.is_forward:
        return _gradients(name, operands, layer, "src")
    dtype = operands.float_type("src")
    operator = Operator(name, partial(layer, operands["src"]))
    return finished(operands, operator, dtype, operands.single("src_scale", 1))


def pool(problem: PoolProblem, operands: Operands) -> Operator:
    axes, is_max = problem.shape.axes, problem["alg"] == "max"
    if any(
        not 0 <= a.padding - a.right_padding < a.stride or 2 * a.padding > a.kernel for a in axes
    ):
        raise Unsupported("PyTorch pads both sides alike, by at most half a window")
    if any(axis.dilation and (not is_max or axis.input < axis.span) for axis in axes):
        raise Unsupported("PyTorch dilates only max pooling, within the image")
    window: dict[str, Any] = {
        "kernel_size": problem.shape.kernel, "stride": [axis.stride for axis in axes],
        "padding": [axis.padding for axis in axes],
    }  # fmt: skip
    if is_max:
        window["dilation"] = [axis.dilation + 1 for axis in axes]
    else:
        window["count_include_pad"] = problem["alg"] == "avg_p"
    name = f"{'max' if is_max else 'avg'}_pool{len(axes)}d"
    if not is_max and all(axis.kernel == axis.input and not axis.padding for axis in axes):
        name, window = f"adaptive_{name}", {"output_size": 1}
    layer = partial(getattr(functional, name), **window)
    is_plain = problem.is_forward and not problem.attributes.post_ops
    if is_max and is_plain and problem["dt"][0] == problem["dt"][1]:
        return Operator(name, partial(layer, operands["src"]))
    return _of_src(name, operands, layer)


def softmax(problem: SoftmaxProblem, operands: Operands) -> Operator:
    if problem["alg"] == "SOFTMAX_INF_AS_ZERO":
        raise Unsupported("PyTorch's softmax gives NaN for a masked row")
    name = "log_softmax" if problem.is_log else "softmax"
    if problem.is_forward:
        return _of_src(name, operands, partial(getattr(torch, name), dim=problem["axis"]))
    dtype = TYPES[operands.float_type("dst", "diff_dst", "diff_src")]
    backward = getattr(torch, f"_{name}_backward_data")
    arguments = operands["diff_dst"], operands["dst"], problem["axis"], dtype
    return Operator(f"{name}_backward", partial(backward, *arguments))


def eltwise(problem: EltwiseProblem, operands: Operands) -> Operator:
    op = problem.function
    if not problem.is_forward and (
        problem.argument == "dst" or op.kind in ("clip", "hardswish", "hardsigmoid")
    ):
        raise Unsupported("autograd takes this gradient from src, or otherwise at the kinks")
    if problem["dt"] != "f32" and not single_function(op):
        raise Unsupported(f"PyTorch computes {op} in steps, and would round each")
    return _of_src(op.kind, operands, function(op))


def prelu(problem: PreluProblem, operands: Operands) -> Operator:
    slopes = problem.dims[1]
    if any(size > 1 for dim, size in enumerate(slopes) if dim != 1):
        raise Unsupported("PyTorch's slopes are one, or one for each channel")

    def layer(x: Tensor, weights: Tensor) -> Tensor:
        return torch.prelu(x, weights.view(-1))

    if not problem.is_forward:
        return _gradients("prelu", operands, layer, "src", "wei")
    weights = operands.constant("wei", operands.float_type("src")).ravel()
    return Operator("prelu", partial(torch.prelu, operands["src"], weights))


def binary(problem: BinaryProblem, operands: Operands) -> Operator:
    dtype, name = operands.float_type("src0", "src1"), problem["alg"]
    operands.refuse("src_scale", "src1_scale")
    x, y = operands["src0"], operands["src1"]
    if name == "select":
        condition = operands["src2"]
        return finished(
            operands, Operator("where", lambda: torch.where(condition != 0, x, y)), dtype
        )
    call = partial(BINARY[name], x, y)
    is_arithmetic = name in ("add", "sub", "mul", "div", "min", "max")
    return finished(
        operands, Operator(name, call if is_arithmetic else lambda: call().to(x.dtype)), dtype
    )


def reorder(problem: ReorderProblem, operands: Operands) -> Operator:
    src, is_exact = operands["src"], problem["ddt"] in (problem["sdt"], *FLOATS)
    if is_exact and len(problem.tensors) == 2 and not problem.attributes.post_ops:
        return Operator("copy_", partial(operands.zeros("dst").copy_, src))
    zero_point = operands.single("src_zero_point", 0)
    to_floats = Operator("to", lambda: src.to(torch.float32, copy=True).sub_(zero_point))
    plain = Operator("to", partial(src.to, torch.float32, copy=bool(problem.attributes.post_ops)))
    return finished(
        operands, to_floats if zero_point else plain, "f32", operands.single("src_scale", 1)
    )


def reduction(problem: ReductionProblem, operands: Operands) -> Operator:
    name, axes = problem["alg"], problem.reduced
    if name in _REDUCTIONS:
        return _of_src(name, operands, partial(_REDUCTIONS[name], dim=axes, keepdim=True))
    if name == "mul" and len(axes) == 1:
        return _of_src("prod", operands, partial(torch.prod, dim=axes[0], keepdim=True))
    if name != "norm_lp_sum" or problem["eps"]:
        raise Unsupported("PyTorch has norms without eps, and products along one dimension")
    norm = partial(torch.linalg.vector_norm, ord=problem["p"], dim=axes, keepdim=True)
    return _of_src("vector_norm", operands, norm)


def resampling(problem: ResamplingProblem, operands: Operands) -> Operator:
    sizes = problem.shape[1][2:]
    mode = (
        "nearest-exact"
        if problem["alg"] == "nearest"
        else f"{('', 'bi', 'tri')[len(sizes) - 1]}linear"
    )
    return _of_src("interpolate", operands, partial(functional.interpolate, size=sizes, mode=mode))


OPERATORS: dict[str, Callable[[Any, Operands], Operator]] = {
    each.__name__: each
    for each in (pool, softmax, eltwise, prelu, binary, reorder, reduction, resampling)
}
