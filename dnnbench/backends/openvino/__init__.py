"""OpenVINO's BinaryConvolution node, the peer of binconv."""

import sys

from dnnbench.core.errors import SetupError
from dnnbench.core.host import Target


def preload(argument: str, target: Target) -> None:
    if argument:
        raise SetupError("the openvino backend takes no path; it uses the installed package")
    # With this entry, importing the telemetry package fails, and OpenVINO goes on without it.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino  # noqa: F401
    except ImportError as error:
        raise SetupError(
            f"cannot load OpenVINO: {error}. "
            "Install dnnbench's 'openvino' extra (pip install '.[openvino]' in its checkout)"
        ) from None
