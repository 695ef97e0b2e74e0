"""The implementations of convolution, in the order in which they are tried."""

from collections.abc import Sequence
from dataclasses import replace

from dnnbench.backends.native import microkernels, units
from dnnbench.backends.native.conv.brgemm import ConvBrgemm
from dnnbench.backends.native.conv.bwd_weights import BWD_WEIGHTS, gradient_kernel
from dnnbench.backends.native.conv.bwd_weights_by_tap import BwdWeightsByTap
from dnnbench.backends.native.conv.bwd_weights_nchw import BwdWeightsNchw
from dnnbench.backends.native.conv.by_tap import ConvByTap
from dnnbench.backends.native.conv.dot import ConvDot
from dnnbench.backends.native.conv.dwconv import DWCONVS
from dnnbench.backends.native.conv.dwconv_nchw import DwconvNchw
from dnnbench.backends.native.conv.fused import prepare_fused
from dnnbench.backends.native.conv.nchw import ConvNchw
from dnnbench.backends.native.conv.operands import exact_factors
from dnnbench.backends.native.conv.padded import ConvPadded
from dnnbench.backends.native.conv.padding import needs_padding, with_padded_source
from dnnbench.backends.native.conv.phases import ConvPhases
from dnnbench.backends.native.conv.whole_vectors import with_padded_channels
from dnnbench.backends.native.conv.winograd.bwd_weights import WinogradBwdWeights
from dnnbench.backends.native.conv.winograd.data import Winograd
from dnnbench.backends.native.implementation import Implementation, NativeDriver
from dnnbench.backends.native.layers import with_minifloats_widened
from dnnbench.backends.native.program import Prepared, Program
from dnnbench.core.dtypes import NARROW
from dnnbench.core.host import Target
from dnnbench.primitives.conv.problem import ConvProblem
from dnnbench.toolchain.tree import Unit

_GENERAL = (ConvByTap, ConvBrgemm)
_DIRECT = (*DWCONVS, ConvDot, *_GENERAL)


class ConvDriver(NativeDriver[ConvProblem]):
    def implementations(self, problem: ConvProblem) -> Sequence[type[Implementation[ConvProblem]]]:
        if problem.result == "diff_wei":
            return (
                WinogradBwdWeights,
                *(BwdWeightsNchw, BwdWeightsByTap, *BWD_WEIGHTS) * (problem.algorithm != "wino"),
            )
        if problem.algorithm == "wino":
            return (Winograd,)
        if problem.fusion:
            return _DIRECT
        return Winograd, ConvNchw, ConvPhases, DwconvNchw, *DWCONVS, ConvDot, ConvPadded, *_GENERAL

    def prepare(self, problem: ConvProblem, program: Program) -> Prepared:
        return with_minifloats_widened(problem, program, self._prepare)

    def _prepare(self, problem: ConvProblem, program: Program) -> Prepared:
        conv = problem
        if needs_padding(problem, program):
            program.notes.append("The filter is so large that the source is padded in memory.")
            conv = with_padded_source(problem, program)
        if conv.fusion and conv.algorithm != "wino":
            prepared = prepare_fused(conv, conv.fusion, _DIRECT, program)
        else:
            prepared = with_padded_channels(conv, program, super().prepare)
        if isinstance(prepared.problem, ConvProblem) and program.chosen == Winograd.name:
            resolved = replace(problem, algorithm="wino", wino_tile=prepared.problem.wino_tile)
        else:
            resolved = replace(problem, algorithm="direct", wino_tile=None)
        return prepared._replace(problem=resolved)

    def likely_units(self, problem: ConvProblem, target: Target) -> Sequence[Unit]:
        isa, dtype = target.isa, problem.tensors[problem.factors[0]].dtype
        if problem.result == "diff_wei" or dtype in NARROW:
            return units.reorder(isa), units.bwd_weights(isa, gradient_kernel(problem, isa))
        row = microkernels.find(isa, exact_factors(problem))
        widths = (units.brgemm(isa, row, v + 1) for v in range(len(row.heights)))
        return *widths, units.reorder(isa), units.epilogue(isa), units.tiled("dwconv", isa, dtype)


DRIVER = ConvDriver()
