"""Convolution programs."""

from dataclasses import replace

from dnnbench.backends.base import Run
from dnnbench.backends.native.conv.direct import load_family, prepare_direct
from dnnbench.backends.native.conv.fused import prepare_fused
from dnnbench.backends.native.conv.gradient import prepare_gradient
from dnnbench.backends.native.conv.grouping import with_joined_groups
from dnnbench.backends.native.conv.padding import needs_padding, with_padded_source
from dnnbench.backends.native.conv.planar import prepare_planar
from dnnbench.backends.native.conv.transposing import bands_for, prepare_transposing
from dnnbench.backends.native.conv.winograd import prepare_winograd
from dnnbench.backends.native.program import Program
from dnnbench.backends.native.reorders import empty_run
from dnnbench.core.errors import Unsupported
from dnnbench.primitives.conv import winograd
from dnnbench.primitives.conv.problem import ConvProblem


def prepare(problem: ConvProblem, program: Program) -> Run:
    if problem.shape.mb == 0:
        return empty_run(program, problem)
    if not needs_padding(problem, program):
        return _prepare(problem, program)
    run = _prepare(with_padded_source(problem, program), program)
    run.problem = replace(problem, algorithm="wino" if run.problem.ops_are_effective else "direct")
    return run


def _prepare(problem: ConvProblem, program: Program) -> Run:
    objection = winograd.objection(problem)
    if problem.algorithm == "wino" and objection:
        raise Unsupported(objection)
    if problem.result != "diff_wei":
        load_family(program, problem.fusion.first if problem.fusion else problem)
    gains = not objection and winograd.pays(problem, program.target)
    if problem.algorithm == "direct" and gains:
        program.notes.append("Winograd should be faster here; --alg auto allows it.")
    elif problem.algorithm == "auto" and not gains:
        program.notes.append(f"{objection or 'Winograd would not pay for its transforms here'}.")
    elif objection and problem.shape.taps > 1 and not problem.shape.is_depthwise:
        program.notes.append(f"{objection}.")
    if problem.algorithm == "auto":
        is_chosen = program.target.chosen("winograd", gains)
        problem = replace(problem, algorithm="wino" if is_chosen else "direct")
    if problem.algorithm == "wino":
        return prepare_winograd(problem, program)
    if problem.result == "diff_wei":
        return prepare_gradient(problem, program)
    if problem.fusion:
        return prepare_fused(problem, problem.fusion, program)
    if run := prepare_planar(problem, program):
        return run
    joined = with_joined_groups(problem, program)
    bands = bands_for(joined, program)
    run = prepare_transposing(joined, bands, program) if bands else prepare_direct(joined, program)
    run.problem = problem
    return run
