from typing import Any

from dnnbench.backends.onednn.primitive import Primitive
from dnnbench.ops.resampling.spec import ResamplingProblem


class ResamplingPrimitive(Primitive[ResamplingProblem]):
    kinds = ("resampling",)
    algorithms = {"nearest": 0x2FFF0, "linear": 0x2FFF1}

    def descriptor(self) -> Any:
        return self.layer(head=[None])  # Without factors, which follow from the sizes.
