from typing import Any

from dnnbench.ops.concat.onednn import ManyInputsPrimitive
from dnnbench.ops.sum.spec import SumProblem


class SumPrimitive(ManyInputsPrimitive[SumProblem]):
    kinds = ("sum",)

    def descriptor(self) -> Any:
        return self.joined(self.setup.library.ffi.new("float[]", self.problem.factors))
