"""The operations that dnnbench runs. Each folder is one driver; see docs/architecture.md."""

from importlib import import_module

from dnnbench.core.values import parse_word
from dnnbench.primitives.base import Driver

DRIVERS = ("conv", "binconv", "bnorm", "prelu")


def find_driver(name: str) -> Driver:
    module = import_module(f"{__name__}.{parse_word('driver', name, DRIVERS)}.driver")
    driver: Driver = module.DRIVER
    return driver
