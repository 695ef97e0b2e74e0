from dnnbench.primitives.conv.reference import reference

__all__ = ["reference"]
