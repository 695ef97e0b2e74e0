"""Deconvolution, as the convolution that mirrors it."""

from dataclasses import replace

from dnnbench.core.host import Target
from dnnbench.native.implementation import Knobs, NativeDriver
from dnnbench.native.narrow import with_minifloats_widened
from dnnbench.native.program import Placer, Prepared, Program
from dnnbench.ops.conv import native as conv
from dnnbench.ops.conv.spec import ConvProblem
from dnnbench.ops.deconv.spec import DeconvProblem
from dnnbench.ops.ip.native import add_bias_gradient


def _prepare(problem: DeconvProblem, program: Program) -> Prepared:
    stand_ins: dict[str, Placer] = {}
    if gradient := problem.tensors.get("diff_wei"):
        order, outputs = list(range(len(gradient.dims))), int(problem.shape.has_groups)
        order[outputs : outputs + 2] = outputs + 1, outputs
        stand_ins["diff_wei"] = program.permuted(gradient, order)
    with program.view(stand_ins, problem.conv_inputs(program.inputs)) as inner:
        prepared = conv.DRIVER.prepare(problem.conv, inner)
    add_bias_gradient(problem, program)
    assert isinstance(prepared.problem, ConvProblem)
    resolved = replace(problem, wino_tile=prepared.problem.wino_tile)
    return prepared._replace(problem=resolved)


class DeconvDriver(NativeDriver[DeconvProblem]):
    def prepare(self, problem: DeconvProblem, program: Program) -> Prepared:
        return with_minifloats_widened(problem, program, _prepare)

    def knobs(self, problem: DeconvProblem, target: Target) -> Knobs:
        return conv.DRIVER.knobs(problem.conv, target)


DRIVER = DeconvDriver()
