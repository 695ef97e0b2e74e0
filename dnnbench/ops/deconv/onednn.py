from typing import Any

from dnnbench.backends.onednn.families import window_of
from dnnbench.ops.conv.onednn import ConvPrimitive


class DeconvPrimitive(ConvPrimitive):
    kinds = ("deconvolution",)
    algorithms = {"direct": 10, "wino": 11}

    def descriptor(self) -> Any:
        return self.weighted(self.problem.tensors, *window_of(self.problem.shape.mirrored))
