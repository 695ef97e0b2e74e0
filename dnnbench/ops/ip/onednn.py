from typing import Any

from dnnbench.backends.onednn.families import WeightedPrimitive
from dnnbench.core.quantization import Quantizer
from dnnbench.ops.ip.spec import IpProblem


class IpPrimitive(WeightedPrimitive[IpProblem]):
    kinds = ("inner_product",)

    def mask(self, name: str, each: Quantizer) -> int:
        return int(not each.is_single)

    def descriptor(self) -> Any:
        return self.weighted(self.problem.tensors)
