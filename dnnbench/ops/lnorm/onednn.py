from typing import Any

from dnnbench.backends.onednn.families import NormPrimitive
from dnnbench.backends.onednn.setup import type_code
from dnnbench.ops.lnorm.spec import UNDESCRIBED, LnormProblem


class LnormPrimitive(NormPrimitive[LnormProblem]):
    kinds = ("layer_normalization",)

    @staticmethod
    def explain_failure(problem: Any) -> str | None:
        cause = "with flag M, oneDNN subtracts a mean that is no part of the true gradient"
        return cause if "M" in problem.flags and not problem.is_forward else None

    def descriptor(self) -> Any:
        problem = self.problem
        (statistics,) = (
            [None] if problem.statistics_tag == UNDESCRIBED else self.described("variance")
        )
        if problem.parameter_type == "f32":  # Older releases lack the call that takes other types.
            return self.normalization(statistics)
        types = [type_code(problem.parameter_type)] * (1 if problem.is_forward else 2)
        return self.normalization(statistics, *types, version="_v2")
