"""How an operation is declared, and how the parts of its folder are found."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from dnnbench.core.values import parse_word

if TYPE_CHECKING:
    from dnnbench.spec.problem import Driver

DRIVERS = (
    "conv", "binconv", "bnorm", "prelu", "deconv", "matmul", "ip", "sdpa", "rnn", "pool",
    "softmax", "lnorm", "gnorm", "eltwise", "binary", "reorder", "reduction", "resampling",
    "concat", "sum", "lrn", "shuffle", "rope",
)  # fmt: skip
# What stands in where an import does not tell a value. Neither changes a kernel's speed.
UNKNOWN_SCALE, UNKNOWN_ZERO_POINT = "0.5", "1"
NO_DRIVER = "dnnbench has no such driver"


@cache
def part_of(driver: str, part: str) -> Any:
    """A module of the driver's folder, or None. A run imports only those that it uses."""
    name = f"dnnbench.ops.{driver}.{part}"
    return import_module(name) if find_spec(name) else None


def class_of(driver: str, part: str, kind: str) -> Any:
    """Such as PoolPrimitive, in pool's onednn.py. None if the driver lacks that part."""
    return (module := part_of(driver, part)) and getattr(module, driver.title() + kind)


def find_driver(name: str) -> "Driver":
    driver: Driver = class_of(parse_word("driver", name, DRIVERS), "spec", "Problem")
    return driver
