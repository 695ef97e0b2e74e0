"""Seeded random problems, as lines of a batch file, and sizes at the edges of tiles."""

from hypothesis import strategies as st

from dnnbench.ops.conv import random as conv
from dnnbench.spec import DRIVERS, find_driver
from dnnbench.spec.sampler import Sampler
from tests.helpers import LANES


def around(*multiples):
    return st.sampled_from(sorted({max(1, n + d) for n in multiples for d in (-1, 0, 1)}))


CHANNELS = around(*(LANES * vectors for vectors in (0, 1, 2, 3, 4, 5, 8)))


def line(kind, sampler):
    """`kind` is a driver, or one of conv's kinds, such as float_conv."""
    if kind in DRIVERS:
        return find_driver(kind).random(sampler)
    return getattr(conv, kind)(sampler)


def batch(kind, count, seed):
    sampler = Sampler(seed)
    return "".join(f"--reset {line(kind, sampler)}\n" for _ in range(count))
