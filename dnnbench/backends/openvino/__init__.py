"""OpenVINO's CPU plug-in."""

import sys

from dnnbench.core.errors import SetupError, needing_extra
from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    if argument:
        raise SetupError("the openvino backend takes no path; it uses the installed package")
    # With this entry, importing the telemetry package fails, and OpenVINO goes on without it.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    with needing_extra("openvino", "load OpenVINO"):
        import onnx  # noqa: F401
        import openvino  # noqa: F401
