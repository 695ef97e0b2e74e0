from dnnbench.reference.normalization import fill, reference

__all__ = ["fill", "reference"]
