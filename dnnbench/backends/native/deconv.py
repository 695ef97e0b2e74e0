"""Deconvolution, as the convolution that mirrors it."""

from collections.abc import Sequence
from dataclasses import replace

from dnnbench.backends.native import conv
from dnnbench.backends.native.implementation import Knobs, NativeDriver
from dnnbench.backends.native.ip import add_bias_gradient
from dnnbench.backends.native.layers import with_minifloats_widened
from dnnbench.backends.native.program import Placer, Prepared, Program
from dnnbench.core.host import Target
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.primitives.deconv.problem import DeconvProblem
from dnnbench.toolchain.tree import Unit


def _kernel_name(mirrored: str, problem: DeconvProblem) -> str:
    name = mirrored.removesuffix("_bwd_d") + "_bwd_d" * (problem.direction == "BWD_D")
    return f"de{name}" if name.startswith("conv") else f"deconv_{name}"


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
    return prepared._replace(problem=resolved, kernel=_kernel_name(prepared.kernel, problem))


class DeconvDriver(NativeDriver[DeconvProblem]):
    def prepare(self, problem: DeconvProblem, program: Program) -> Prepared:
        return with_minifloats_widened(problem, program, _prepare)

    def knobs(self, problem: DeconvProblem, target: Target) -> Knobs:
        return conv.DRIVER.knobs(problem.conv, target)

    def likely_units(self, problem: DeconvProblem, target: Target) -> Sequence[Unit]:
        return conv.DRIVER.likely_units(problem.conv, target)


DRIVER = DeconvDriver()
