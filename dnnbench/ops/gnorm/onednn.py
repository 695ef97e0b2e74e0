from typing import Any

from dnnbench.backends.onednn.families import NormPrimitive
from dnnbench.ops.gnorm.spec import GnormProblem


class GnormPrimitive(NormPrimitive[GnormProblem]):
    kinds = ("group_normalization",)

    def descriptor(self) -> Any:
        return self.normalization(self.setup.library.int64(self.problem.groups))
