from dnnbench.ops.conv.torch import operator

__all__ = ["operator"]
