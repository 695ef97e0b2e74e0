from dnnbench.ops.conv.reference import fill, reference

__all__ = ["fill", "reference"]
