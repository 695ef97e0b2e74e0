from functools import partial
from typing import Any

from torch.nn import functional

from dnnbench.backends.torch.layers import on_src
from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.core.errors import Unsupported
from dnnbench.ops.pool.spec import PoolProblem


def operator(problem: PoolProblem, operands: Operands) -> Operator:
    axes, is_max = problem.shape.axes, problem.algorithm == "max"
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
        window["count_include_pad"] = problem.algorithm == "avg_p"
    name = f"{'max' if is_max else 'avg'}_pool{len(axes)}d"
    if not is_max and all(axis.kernel == axis.input and not axis.padding for axis in axes):
        name, window = f"adaptive_{name}", {"output_size": 1}
    layer = partial(getattr(functional, name), **window)
    is_plain = problem.is_forward and not problem.attributes.post_ops
    if is_max and is_plain and problem.types[0] == problem.types[1]:
        return Operator(name, partial(layer, operands["src"]))
    return on_src(name, operands, layer)
