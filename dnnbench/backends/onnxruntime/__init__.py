"""ONNX Runtime's CPU provider, through its C API."""

from dnnbench.backends.onnxruntime.library import load_library
from dnnbench.core.errors import needing_extra
from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    load_library(argument)
    with needing_extra("onnxruntime", "build models for ONNX Runtime"):
        import onnx  # noqa: F401
