"""What problems mean. Each folder is one driver; see docs/architecture.md."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from dnnbench.core.values import parse_word

if TYPE_CHECKING:
    from dnnbench.primitives.base import Driver

DRIVERS = (
    "conv", "binconv", "bnorm", "prelu", "deconv", "matmul", "ip", "pool", "softmax", "lnorm",
    "gnorm", "eltwise", "binary", "reorder", "reduction", "resampling",
)  # fmt: skip


@cache
def find_driver(name: str) -> "Driver":
    """A run imports only the drivers that it uses."""
    driver: Driver = import_module(
        f"{__name__}.{parse_word('driver', name, DRIVERS)}.driver"
    ).DRIVER
    return driver
