"""Bands of rows for a convolution with a fused depthwise stage."""

import numpy as np

from dnnbench.core.arrays import even_cuts
from dnnbench.core.host import Target
from dnnbench.core.values import ceil_div, round_up
from dnnbench.primitives.conv.shape import ConvShape
from dnnbench.primitives.conv.tiling import Bands

# Neighbouring bands both compute the rows that they share. This many rows keep that share small.
_FEWEST_ROWS = 12


def plan_bands(depthwise: ConvShape, pixel_bytes: int, target: Target) -> tuple[Bands, Bands]:
    """Each band's pixels between the stages, which stay in one core's cache, and after them."""
    down, across = depthwise.axes
    fitting = max(target.caches.l2 // 2 // (pixel_bytes * across.input), _FEWEST_ROWS)
    count = round_up(ceil_div(down.input, fitting) * depthwise.mb, target.threads)
    cuts = even_cuts(down.output, min(ceil_div(count, depthwise.mb), down.output))
    first = np.clip(cuts[:-1] * down.stride - down.padding, 0, down.input - 1)
    end = np.clip((cuts[1:] - 1) * down.stride - down.padding + down.kernel, first + 1, down.input)
    image = np.arange(depthwise.mb)[:, None]
    between = (((image * down.input + rows) * across.input).ravel() for rows in (first, end))
    after = (
        ((image * down.output + rows) * across.output).ravel() for rows in (cuts[:-1], cuts[1:])
    )
    return Bands(*between), Bands(*after)
