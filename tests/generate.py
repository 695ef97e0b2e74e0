"""Seeded random problems, as lines of a batch file."""

from dnnbench.primitives import DRIVERS, find_driver
from dnnbench.primitives.conv import random as conv
from dnnbench.primitives.sampler import Sampler


def line(kind, sampler):
    """`kind` is a driver, or one of conv's kinds, such as float_conv."""
    if kind in DRIVERS:
        return find_driver(kind).random(sampler)
    return getattr(conv, kind)(sampler)


def batch(kind, count, seed):
    sampler = Sampler(seed)
    return "".join(f"--reset {line(kind, sampler)}\n" for _ in range(count))
