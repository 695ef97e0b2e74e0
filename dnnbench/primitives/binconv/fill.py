from dnnbench.primitives.conv.fill import fill

__all__ = ["fill"]
