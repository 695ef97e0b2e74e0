"""The implementations of convolution, in the order in which they are tried."""

from collections.abc import Sequence
from dataclasses import replace

from dnnbench.native.implementation import Implementation, NativeDriver
from dnnbench.native.narrow import with_minifloats_widened
from dnnbench.native.program import Prepared, Program
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.ops.conv.native.bwd_weights import BWD_WEIGHTS
from dnnbench.ops.conv.native.bwd_weights_by_tap import BwdWeightsByTap
from dnnbench.ops.conv.native.bwd_weights_nchw import BwdWeightsNchw
from dnnbench.ops.conv.native.by_tap import ConvByTap
from dnnbench.ops.conv.native.dot import ConvDot
from dnnbench.ops.conv.native.dwconv import DWCONVS
from dnnbench.ops.conv.native.fused import prepare_fused
from dnnbench.ops.conv.native.grouping import with_padded_channels
from dnnbench.ops.conv.native.nchw import ConvNchw, DwconvNchw
from dnnbench.ops.conv.native.padding import ConvPadded, needs_padding, with_padded_source
from dnnbench.ops.conv.native.phases import ConvPhases
from dnnbench.ops.conv.native.winograd.bwd_weights import WinogradBwdWeights
from dnnbench.ops.conv.native.winograd.data import Winograd
from dnnbench.ops.conv.spec import ConvProblem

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


DRIVER = ConvDriver()
