"""Deconvolution, as the convolution that mirrors it."""

from dnnbench.core.host import Target
from dnnbench.native.implementation import Knobs
from dnnbench.native.narrow import LayerDriver
from dnnbench.native.program import Placer, Program
from dnnbench.ops.conv import native as conv
from dnnbench.ops.deconv.spec import DeconvProblem
from dnnbench.ops.ip.native import add_bias_gradient


class DeconvDriver(LayerDriver[DeconvProblem]):
    def prepare_wide(self, problem: DeconvProblem, program: Program) -> str:
        stand_ins: dict[str, Placer] = {}
        if gradient := problem.tensors.get("diff_wei"):
            order, outputs = list(range(len(gradient.dims))), int(problem.shape.has_groups)
            order[outputs : outputs + 2] = outputs + 1, outputs
            stand_ins["diff_wei"] = program.permuted(gradient, order)
        mirrored = program.view(stand_ins, problem.conv_inputs(program.inputs))
        detail = conv.DRIVER.prepare(problem.conv, mirrored)
        del program.resolved["algorithm"]  # A deconvolution records only the tile.
        add_bias_gradient(problem, program)
        return detail

    def knobs(self, problem: DeconvProblem, target: Target) -> Knobs:
        return conv.DRIVER.knobs(problem.conv, target)


DRIVER = DeconvDriver()
