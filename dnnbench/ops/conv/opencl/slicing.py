"""Cuts a convolution up for sliced.cl, by an estimate of each way's time on a GPU."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.errors import Unsupported
from dnnbench.core.values import ceil_div
from dnnbench.ops.conv.opencl.flow import UNIT_WORDS, Flow

# Pixels and vectors. Without a dot product each byte takes a register, and the first would spill.
_LARGEST_TILE, _OTHER_TILES = (8, 2), ((4, 2), (8, 1), (4, 1), (2, 2), (2, 1))
_PANELS, _COUNTS, _TAP_SLICES = (1, 2, 4), (1, 2, 4, 8, 16), (1, 3, 9)
_MOST_WORK_ITEMS = 256
_SUM_BYTES = 4

# A compute unit's schedulers each take one warp at a time. The cycles are estimates, not timings.
_WARP, _SCHEDULERS = 32, 4
_DOT_CYCLES, _LOAD_CYCLES, _ADDRESS_CYCLES, _FINISHING_CYCLES = 2, 6, 30, 50
_STARTING_CYCLES = _LATENCY_CYCLES = 200


@dataclass(frozen=True)
class Slicing:
    """A tile is `pixels` by `vectors`, and a work-group `panels` by `tiles` by the slices."""

    pixels: int
    vectors: int
    panels: int
    tiles: int
    channel_slices: int
    tap_slices: int

    @property
    def slices(self) -> int:
        return self.channel_slices * self.tap_slices

    def strips(self, flow: Flow) -> int:
        return ceil_div(flow.pixels, self.tiles * self.pixels)

    def panel_sets(self, flow: Flow, form: Form) -> int:
        return ceil_div(flow.outputs, self.panels * form.lanes * self.vectors * form.width)

    def work_groups(self, flow: Flow, form: Form) -> int:
        return self.strips(flow) * self.panel_sets(flow, form) * flow.groups

    def work_items(self, form: Form) -> int:
        return self.panels * form.lanes * self.tiles * self.slices

    def local_bytes(self, form: Form) -> int:
        """The slices meet there, with one vector of each pixel at a time."""
        return self.work_items(form) * self.pixels * form.width * _SUM_BYTES * (self.slices > 1)


def suits(flow: Flow) -> bool:
    """Where taps are skipped, only the pixels of a tile of images skip the same ones."""
    return flow.variant == "minibatch" or (flow.has_units and not flow.skips_taps)


def units(flow: Flow) -> int:
    return ceil_div(flow.inputs, 4 * UNIT_WORDS)


def _candidates(flow: Flow, form: Form, limits: Limits) -> Iterator[Slicing]:
    tiles = _OTHER_TILES if form.dot == "plain" else (_LARGEST_TILE, *_OTHER_TILES)
    channel_slices = [count for count in _COUNTS if count <= units(flow)]
    tap_slices = [count for count in _TAP_SLICES if count <= flow.problem.shape.taps]
    for tile, *counts in itertools.product(tiles, _PANELS, _COUNTS, channel_slices, tap_slices):
        cut = Slicing(*tile, *counts)
        if (
            cut.work_items(form) <= min(limits.work_group, _MOST_WORK_ITEMS)
            and cut.panels * form.lanes <= limits.items[0]
            and cut.tiles * cut.slices <= limits.items[1]
            and cut.local_bytes(form) <= limits.local_bytes
        ):
            yield cut


def _cycles(cut: Slicing, flow: Flow, form: Form, limits: Limits) -> int:
    """The work of the busiest scheduler, and one warp's waits for its loads."""
    work_groups = ceil_div(cut.work_groups(flow, form), limits.compute_units)
    warps = ceil_div(work_groups * ceil_div(cut.work_items(form), _WARP), _SCHEDULERS)
    taps = ceil_div(flow.problem.shape.taps, cut.tap_slices)
    steps = taps * ceil_div(units(flow), cut.channel_slices)
    sums, loads = cut.pixels * cut.vectors, cut.pixels + UNIT_WORDS * cut.vectors
    step = sums * form.width * UNIT_WORDS * _DOT_CYCLES + loads * _LOAD_CYCLES
    around = _STARTING_CYCLES + taps * cut.pixels * _ADDRESS_CYCLES + sums * _FINISHING_CYCLES
    return warps * (steps * step + around) + steps * _LATENCY_CYCLES


def choose(flow: Flow, form: Form, limits: Limits) -> Slicing:
    """Of equally fast ones, that with the largest work-groups, whose tiles share cached lines."""
    candidates = list(_candidates(flow, form, limits))
    if not candidates:
        raise Unsupported(f"the device's work-groups are too small for the {form.name} form")
    return min(
        candidates, key=lambda cut: (_cycles(cut, flow, form, limits), -cut.work_items(form))
    )
