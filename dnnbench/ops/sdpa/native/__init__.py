"""The implementations of attention; kernels_c/sdpa/sdpa_api.h has their methods."""

from collections.abc import Sequence

from dnnbench.native.implementation import NativeDriver
from dnnbench.ops.sdpa.native.backward import SdpaBackward
from dnnbench.ops.sdpa.native.few_rows import SdpaFewRows
from dnnbench.ops.sdpa.native.heads import Attention
from dnnbench.ops.sdpa.native.tiled import SdpaTiled
from dnnbench.ops.sdpa.spec import SdpaProblem


class _Driver(NativeDriver[SdpaProblem]):
    def implementations(self, problem: SdpaProblem) -> Sequence[type[Attention]]:
        return [SdpaFewRows, SdpaTiled] if problem.is_forward else [SdpaBackward]


DRIVER = _Driver()
