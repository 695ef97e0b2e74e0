"""A and B in the form that the microkernel reads."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dnnbench.core.arrays import Array, numpy_type
from dnnbench.core.dtypes import item_bytes
from dnnbench.core.layout import Layout
from dnnbench.core.values import round_up
from dnnbench.native import cpus
from dnnbench.native.gemm.panels import Panels
from dnnbench.native.microkernels import Microkernel
from dnnbench.native.program import Call, Fields, Program


@dataclass(frozen=True)
class Feed:
    """Where the tiles find each row of A, and the calls that must come before theirs."""

    buffer: Fields
    pixels: Array
    calls: tuple[Call, ...] = ()


def packed_layout(dims: tuple[int, ...], channels: int, dtype: str) -> Layout:
    """Channels last. Pixels a power of two apart would compete for the same cache sets."""
    item = item_bytes(dtype)
    gap = 0 if channels * item % cpus.ALIASING_STRIDE else cpus.CACHE_LINE // item
    spaced = Layout.from_tag((dims[0], channels + gap, *dims[2:]), "axb")
    return replace(spaced, dims=(dims[0], channels, *dims[2:]))


def sign_shift(given: str, packed: str) -> int:
    """What is added to a byte to give it the sign that the tile wants."""
    return {("s8", "u8"): 128, ("u8", "s8"): -128}.get((given, packed), 0)


def in_steps(values: Array, kernel: Microkernel) -> Array:
    """The last axis, in B's type and filled up with zeros, as (step, group of bytes)."""
    *outer, count = values.shape
    padded = np.zeros((*outer, round_up(count, kernel.kr)), numpy_type(kernel.b_type))
    padded[..., :count] = values
    groups = padded.view(f"u{kernel.b_group_bytes}")
    return groups.reshape(*outer, -1, kernel.b_bytes // kernel.b_group_bytes)


def microkernel_fields(
    program: Program, kernel: Microkernel, panels: Panels, bare: bool, gives_f32: bool = False
) -> Fields:
    """A brgemm_microkernel, with only the widths that these panels have."""
    sizes = set(panels.vectors.tolist())
    library = partial(
        kernel.library, kernel.source, program.isa, bare=bare, gives_f32=gives_f32 or None
    )
    libraries = {v: library(vectors=v) for v in sizes}
    widths = range(1, max(libraries) + 1)
    return {
        "by_vectors": [v in libraries and program.function(libraries[v], "brgemm") for v in widths],
        "setup": kernel.has_setup and program.function(libraries[widths[-1]], "brgemm_setup"),
        "mr": kernel.heights[widths[-1] - 1],
        "a_bytes": kernel.a_bytes,
        "step_bytes": kernel.step_bytes,
    }
