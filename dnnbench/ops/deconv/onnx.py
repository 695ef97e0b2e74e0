from dnnbench.ops.conv.onnx import write

__all__ = ["write"]
