"""The implementations of convolution, in the order in which they are tried."""

from collections.abc import Sequence

from dnnbench.native.implementation import Implementation
from dnnbench.native.narrow import LayerDriver
from dnnbench.native.program import Program
from dnnbench.ops.conv.native.brgemm import ConvBrgemm
from dnnbench.ops.conv.native.bwd_weights import BWD_WEIGHTS
from dnnbench.ops.conv.native.bwd_weights_by_tap import BwdWeightsByTap
from dnnbench.ops.conv.native.bwd_weights_nchw import BwdWeightsNchw
from dnnbench.ops.conv.native.by_tap import ConvByTap
from dnnbench.ops.conv.native.dot import ConvDot
from dnnbench.ops.conv.native.dwconv import DWCONVS
from dnnbench.ops.conv.native.fused import prepare_fused
from dnnbench.ops.conv.native.grouping import with_joined_pixels, with_padded_channels
from dnnbench.ops.conv.native.nchw import ConvNchw, DwconvNchw
from dnnbench.ops.conv.native.padding import ConvPadded, needs_padding, with_padded_source
from dnnbench.ops.conv.native.phases import ConvPhases
from dnnbench.ops.conv.native.winograd.bwd_weights import WinogradBwdWeights
from dnnbench.ops.conv.native.winograd.data import Winograd
from dnnbench.ops.conv.spec import ConvProblem

_GENERAL = (ConvByTap, ConvBrgemm)
_DIRECT = (*DWCONVS, ConvDot, *_GENERAL)


class ConvDriver(LayerDriver[ConvProblem]):
    def implementations(self, problem: ConvProblem) -> Sequence[type[Implementation[ConvProblem]]]:
        is_gradient = problem.result == "diff_wei"
        if problem.algorithm == "wino":
            return (WinogradBwdWeights if is_gradient else Winograd,)
        if is_gradient:
            return WinogradBwdWeights, BwdWeightsNchw, BwdWeightsByTap, *BWD_WEIGHTS
        if problem.fusion:
            return _DIRECT
        return Winograd, ConvNchw, ConvPhases, DwconvNchw, *DWCONVS, ConvDot, ConvPadded, *_GENERAL

    def prepare_wide(self, problem: ConvProblem, program: Program) -> str:
        program.resolved.update(algorithm="direct", wino_tile=None)
        if needs_padding(problem, program):
            program.notes.append("The filter is so large that the source is padded in memory.")
            problem = with_padded_source(problem, program)
        if problem.fusion and problem.algorithm != "wino":
            return prepare_fused(problem, problem.fusion, _DIRECT, program)
        return super().prepare_wide(*with_padded_channels(*with_joined_pixels(problem, program)))


DRIVER = ConvDriver()
