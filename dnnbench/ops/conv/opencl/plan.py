"""Picks the kernel, tile and work-group of a convolution, within a device's limits.

The variants are `depthwise`; `first`, for up to 4 input channels; `minibatch`, for ABx32a32b
with a minibatch that 16 divides; `nhwc`, for channels last; and otherwise `width`. A layer with
few pixels has too few tiles for a GPU, so there work-items share a tile in slices.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.errors import Unsupported
from dnnbench.core.values import ceil_div, round_up
from dnnbench.ops.conv.opencl.flow import BLOCK, UNIT_WORDS, Flow, has_runs

_USUAL_WORK_GROUP = 128
# A CPU keeps this in its first-level cache, and a GPU can run several such groups on a unit.
_USUAL_LOCAL_BYTES = 16 << 10
# On a CPU, the weights of a work-group's panels should stay in the second-level cache.
_USUAL_WEIGHT_BYTES = 256 << 10
_GROUPS_PER_UNIT = 4

# For sliced.cl. Without a dot product each byte takes a register, and the largest tile would spill.
_LARGEST_TILE, _OTHER_TILES = (8, 2), ((4, 2), (8, 1), (4, 1), (2, 2), (2, 1))
_PANELS, _COUNTS, _TAP_SLICES = (1, 2, 4), (1, 2, 4, 8, 16), (1, 3, 9)
_MOST_WORK_ITEMS = 256
_SUM_BYTES = 4

# A compute unit's schedulers each take one warp at a time. The cycles are estimates, not timings.
_WARP, _SCHEDULERS = 32, 4
_DOT_CYCLES, _LOAD_CYCLES, _ADDRESS_CYCLES, _FINISHING_CYCLES = 2, 6, 30, 50
_STARTING_CYCLES = _LATENCY_CYCLES = 200


@dataclass(frozen=True)
class Plan:
    """A work-group is `items` by `tiles`. Each of a group's `panel_sets` passes over `strips` of
    pixels. `words` of four input channels are reduced for each tap, padding included. Each
    tile is shared by `slices` work-items."""

    variant: str
    source: str
    pixels: int
    vectors: int
    items: int
    tiles: int
    strips: int
    panel_sets: int
    work_groups: int
    words: int = 0
    local_bytes: int = 0
    slices: int = 1
    constants: dict[str, int] = field(default_factory=dict)

    @property
    def work_items(self) -> int:
        return self.items * self.tiles * self.slices

    def local_size(self, form: Form) -> tuple[int, int]:
        return (1, 1) if form.name == "vector" else (self.items, self.tiles * self.slices)


def _even_share(count: int, most: int) -> int:
    """The size of the fewest equal parts that have at most `most` each."""
    return ceil_div(count, ceil_div(count, max(1, most)))


def _panels_per_group(flow: Flow, form: Form, limits: Limits, vectors: int, words: int) -> int:
    """How many panels share a work-group, and so its copy of the source."""
    channels = form.lanes * vectors * form.width
    most = min(limits.work_group, limits.items[0], _USUAL_WORK_GROUP // 4) // form.lanes
    if not most:
        raise Unsupported(f"the device's work-groups are too small for the {form.name} form")
    if form.lanes == 1:
        panel_bytes = channels * form.operand_bytes * words * flow.problem.shape.taps
        most = min(most, max(2, _USUAL_WEIGHT_BYTES // panel_bytes))
    panels = ceil_div(flow.outputs, channels)
    return min(range(1, most + 1), key=lambda count: ceil_div(panels, count) * (count + 1))


def _most_tiles(limits: Limits, items: int) -> int:
    return max(1, min(min(limits.work_group, _USUAL_WORK_GROUP) // items, limits.items[1]))


def _tile(flow: Flow, form: Form, line: int) -> tuple[int, int]:
    """Pixels and vectors, for lines of this many pixels."""
    if flow.variant == "first":
        has_few_registers = form.name == "vector"
        return 12 if has_few_registers or round_up(line, 12) < round_up(line, 16) else 16, 1
    is_wide = flow.outputs > form.lanes * form.width
    if form.name == "vector":
        return (4, 2) if is_wide else (8, 1)
    pixels = 8 if round_up(line, 8) <= 1.15 * round_up(line, 4) else 4
    return pixels, 2 if form.name == "lanes" and is_wide and flow.pixels >= 4096 else 1


def _staged(flow: Flow, form: Form, limits: Limits, by_rows: bool) -> Plan | None:
    """None if its source does not fit local memory."""
    problem, axis = flow.problem, flow.problem.shape.axes[-1]
    phases, step, lowest, reach = 1, axis.stride, -axis.padding, axis.span
    if not problem.is_forward:
        phases, step, lowest = axis.stride, 1, (axis.padding - axis.span + 1) // axis.stride
        reach = ceil_div(axis.padding, axis.stride) - lowest + 1
    lines, line = flow.rows * phases, ceil_div(flow.dst.dims[-1], phases)
    if not by_rows:
        lines, line, step, reach = 1, flow.pixels, 1, 1
    rows = (1, *problem.shape.kernel)[-2] if flow.variant == "first" and by_rows else 1
    pixels, vectors = _tile(flow, form, line)
    unit = UNIT_WORDS if flow.has_units else 1
    units = ceil_div(flow.inputs, 4 * unit)
    panels = _panels_per_group(flow, form, limits, vectors, units * unit)
    items = panels * form.lanes
    panel_sets = ceil_div(flow.outputs, items * vectors * form.width)

    def columns(tiles: int) -> int:
        return (tiles * pixels - 1) * step + reach

    def unit_bytes(tiles: int) -> int:
        return rows * columns(tiles) * unit * form.operand_bytes

    # Enough work-groups for every compute unit, then as much of a line as there is room for.
    wanted = ceil_div(limits.compute_units * _GROUPS_PER_UNIT, lines * panel_sets * flow.groups)
    most = min(_most_tiles(limits, items), ceil_div(line, pixels * wanted))
    room = min(limits.local_bytes, _USUAL_LOCAL_BYTES)
    while most > 1 and unit_bytes(most) * min(units, 32 // unit) > room:
        most -= 1
    tiles = min(
        range(1, most + 1), key=lambda count: ceil_div(line, count * pixels) * (count + 0.25)
    )
    if unit_bytes(tiles) > room:
        return None
    chunk = _even_share(units, room // unit_bytes(tiles))
    strips_per_line = ceil_div(line, tiles * pixels)
    strips = lines * strips_per_line
    return Plan(
        flow.variant, "staged.cl", pixels, vectors, items, tiles, strips, panel_sets,
        work_groups=strips * panel_sets * flow.groups,
        words=round_up(units, chunk) * unit,
        local_bytes=chunk * unit_bytes(tiles),
        constants={
            "BY_ROWS": by_rows, "STAGED_ROWS": rows, "COLUMNS": columns(tiles),
            "LOWEST_SHIFT": lowest, "STRIPS_PER_LINE": strips_per_line, "CHUNK": chunk * unit,
            "UNIT_WORDS": unit, "SRC_HAS_WORDS": has_runs(flow.src, flow.groups, 4, padded=True),
        },
    )  # fmt: skip


def _minibatch(flow: Flow, form: Form, limits: Limits) -> Plan:
    images, words = flow.dst.dims[0], round_up(flow.inputs, BLOCK) // 4
    pixels, vectors = _tile(flow, form, images)
    items = _panels_per_group(flow, form, limits, vectors, words) * form.lanes
    most = _most_tiles(limits, items)
    tiles = max(count for count in range(1, most + 1) if images % (count * pixels) == 0)
    strips = flow.pixels // (tiles * pixels)
    panel_sets = ceil_div(flow.outputs, items * vectors * form.width)
    return Plan(
        "minibatch", "minibatch.cl", pixels, vectors, items, tiles, strips, panel_sets,
        strips * panel_sets * flow.groups, words,
    )  # fmt: skip


def _sliced_plans(flow: Flow, form: Form) -> Iterator[Plan]:
    """The slices of a tile meet in local memory, with one vector of each pixel at a time."""
    variant, units = flow.variant, ceil_div(flow.inputs, 4 * UNIT_WORDS)
    by_images, images = variant == "minibatch", flow.dst.dims[0]
    for (pixels, vectors), panels, tiles, channel_slices, tap_slices in itertools.product(
        _OTHER_TILES if form.dot == "plain" else (_LARGEST_TILE, *_OTHER_TILES),
        _PANELS,
        _COUNTS,
        [count for count in _COUNTS if count <= units],
        [count for count in _TAP_SLICES if count <= flow.problem.shape.taps],
    ):
        items, slices = panels * form.lanes, channel_slices * tap_slices
        strips = ceil_div(flow.pixels, tiles * pixels)
        panel_sets = ceil_div(flow.outputs, items * vectors * form.width)
        sums = items * tiles * slices * pixels * form.width if slices > 1 else 0
        yield Plan(
            variant, "sliced.cl", pixels, vectors, items, tiles, strips, panel_sets,
            work_groups=strips * panel_sets * flow.groups,
            words=units * UNIT_WORDS,
            local_bytes=sums * _SUM_BYTES,
            slices=slices,
            constants={
                "BY_IMAGES": by_images, "CHANNEL_SLICES": channel_slices, "TAP_SLICES": tap_slices,
                "INTERLEAVED": math.gcd(tiles, images // pixels) if by_images else tiles,
            },
        )  # fmt: skip


def _cycles(plan: Plan, flow: Flow, form: Form, limits: Limits) -> int:
    """On a GPU: the work of the busiest scheduler, and one warp's waits for its loads."""
    work_groups = ceil_div(plan.work_groups, limits.compute_units)
    warps = ceil_div(work_groups * ceil_div(plan.work_items, _WARP), _SCHEDULERS)
    taps = ceil_div(flow.problem.shape.taps, plan.constants["TAP_SLICES"])
    steps = taps * ceil_div(plan.words // UNIT_WORDS, plan.constants["CHANNEL_SLICES"])
    sums, loads = plan.pixels * plan.vectors, plan.pixels + UNIT_WORDS * plan.vectors
    step = sums * form.width * UNIT_WORDS * _DOT_CYCLES + loads * _LOAD_CYCLES
    around = _STARTING_CYCLES + taps * plan.pixels * _ADDRESS_CYCLES + sums * _FINISHING_CYCLES
    return warps * (steps * step + around) + steps * _LATENCY_CYCLES


def _sliced(flow: Flow, form: Form, limits: Limits) -> Plan:
    """Of equally fast plans, that with the largest work-groups, whose tiles share cached lines."""
    plans = [
        plan
        for plan in _sliced_plans(flow, form)
        if plan.work_items <= min(limits.work_group, _MOST_WORK_ITEMS)
        and plan.items <= limits.items[0]
        and plan.tiles * plan.slices <= limits.items[1]
        and plan.local_bytes <= limits.local_bytes
    ]
    if not plans:
        raise Unsupported(f"the device's work-groups are too small for the {form.name} form")
    return min(plans, key=lambda plan: (_cycles(plan, flow, form, limits), -plan.work_items))


def _depthwise(flow: Flow, form: Form, limits: Limits) -> Plan:
    width = flow.dst.dims[-1]
    pixels = 8 if round_up(width, 8) <= 1.15 * round_up(width, 4) else 4
    items = min(BLOCK // form.width, limits.work_group, limits.items[0])
    all_tiles = flow.rows * ceil_div(width, pixels)
    tiles = _even_share(all_tiles, _most_tiles(limits, items))
    strips, blocks = ceil_div(all_tiles, tiles), ceil_div(flow.groups, items * form.width)
    return Plan(
        "depthwise", "depthwise.cl", pixels, 1, items, tiles, strips, blocks, strips * blocks
    )


def make_plan(flow: Flow, form: Form, limits: Limits) -> Plan:
    if form.name == "baseline":
        items = min(limits.work_group, limits.items[0], _USUAL_WORK_GROUP)
        work_groups = ceil_div(flow.pixels * flow.dst.dims[1], items)
        return Plan("baseline", "baseline.cl", 1, 1, items, 1, 1, 1, work_groups)
    if flow.variant == "depthwise":
        return _depthwise(flow, form, limits)
    # Where taps are skipped, only the pixels of a tile of images skip the same ones.
    can_slice = flow.variant == "minibatch" or (flow.has_units and not flow.skips_taps)
    if form.name == "lanes" and can_slice:
        return _sliced(flow, form, limits)
    if flow.variant == "minibatch":
        return _minibatch(flow, form, limits)
    # A copy of whole rows pays if it serves several taps, or lets a backward pass skip some.
    has_wide_filter = flow.problem.shape.axes[-1].kernel > 1
    for by_rows in (True, False) if has_wide_filter or flow.skips_taps else (False,):
        if plan := _staged(flow, form, limits, by_rows):
            return plan
    raise Unsupported(f"the device's {limits.local_bytes} bytes of local memory are too few")
