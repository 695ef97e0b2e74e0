"""Convolution programs."""

from dnnbench.backends.base import Run
from dnnbench.backends.native.conv.direct import prepare_direct
from dnnbench.backends.native.program import Program
from dnnbench.primitives.conv.problem import ConvProblem


def prepare(problem: ConvProblem, program: Program) -> Run:
    if problem.shape.mb == 0:
        return program.empty_run(problem)
    return prepare_direct(problem, program)
