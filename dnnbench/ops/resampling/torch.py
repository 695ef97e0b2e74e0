from functools import partial

from torch.nn import functional

from dnnbench.backends.torch.layers import on_src
from dnnbench.backends.torch.operands import Operands, Operator
from dnnbench.ops.resampling.spec import ResamplingProblem


def operator(problem: ResamplingProblem, operands: Operands) -> Operator:
    sizes = problem.shape[1][2:]
    mode = (
        "nearest-exact"
        if problem.algorithm == "nearest"
        else f"{('', 'bi', 'tri')[len(sizes) - 1]}linear"
    )
    return on_src("interpolate", operands, partial(functional.interpolate, size=sizes, mode=mode))
