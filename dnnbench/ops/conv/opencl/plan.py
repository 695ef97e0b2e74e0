"""A convolution's kernel, tile and work-group, and what their planners share."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.errors import Unsupported
from dnnbench.core.values import ceil_div, round_up
from dnnbench.ops.conv.opencl.flow import Flow

USUAL_WORK_GROUP, _MOST_WORK_ITEMS = 128, 256
_SUM_BYTES = 4
# A compute unit of a GPU has this many schedulers, and each takes one warp at a time.
WARP, SCHEDULERS = 32, 4
# For each lane of a scheduler's warps, of which it holds at most 16.
_SCHEDULER_REGISTERS, _FEWEST_REGISTERS = 512, 32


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

    def channels(self, form: Form) -> int:
        """The outputs of a group that its vectors have room for."""
        return self.panel_sets * self.items * self.vectors * form.width

    def rounds(self, registers: float, limits: Limits) -> int:
        """A compute unit of a GPU holds only as many work-groups as it has registers for."""
        warps = SCHEDULERS * int(_SCHEDULER_REGISTERS // max(registers, _FEWEST_REGISTERS))
        resident = max(1, warps // ceil_div(self.work_items, WARP))
        return ceil_div(self.work_groups, limits.compute_units * resident)

    def local_size(self, form: Form) -> tuple[int, int]:
        if form.name == "mma":
            return self.work_items, 1
        return (1, 1) if form.name == "vector" else (self.items, self.tiles * self.slices)


def even_share(count: int, most: int) -> int:
    """The size of the fewest equal parts that have at most `most` each."""
    return ceil_div(count, ceil_div(count, max(1, most)))


def most_tiles(limits: Limits, items: int) -> int:
    return max(1, min(min(limits.work_group, USUAL_WORK_GROUP) // items, limits.items[1]))


def pixels_of_a_tile(line: int) -> int:
    """Eight, unless that leaves much of a line's last tile empty."""
    return 8 if round_up(line, 8) <= 1.15 * round_up(line, 4) else 4


def plan_in_slices(
    flow: Flow, form: Form, source: str, *, pixels: int, vectors: int, panels: int, tiles: int,
    slices: int, words: int, constants: dict[str, int],
) -> Plan:  # fmt: skip
    """The slices of a tile meet in local memory, with one vector of each pixel at a time."""
    items, strips = panels * form.lanes, ceil_div(flow.pixels, tiles * pixels)
    panel_sets = ceil_div(flow.outputs, items * vectors * form.width)
    sums = items * tiles * slices * pixels * form.width if slices > 1 else 0
    return Plan(
        flow.variant, source, pixels, vectors, items, tiles, strips, panel_sets,
        work_groups=strips * panel_sets * flow.groups, words=words, local_bytes=sums * _SUM_BYTES,
        slices=slices, constants=constants,
    )  # fmt: skip


def fitting(plans: Iterable[Plan], form: Form, limits: Limits) -> list[Plan]:
    """Those that the device allows."""
    allowed = [
        plan
        for plan in plans
        if plan.work_items <= min(limits.work_group, _MOST_WORK_ITEMS)
        and all(
            size <= most for size, most in zip(plan.local_size(form), limits.items, strict=True)
        )
        and plan.local_bytes <= limits.local_bytes
    ]
    if not allowed:
        raise Unsupported(f"the device's work-groups are too small for the {form.name} form")
    return allowed


def source_columns(flow: Flow, outputs: int) -> tuple[int, int]:
    """What neighbouring outputs of a row read: the first column, counted from the place of the
    first output, and how many. Going backward, that output must lie at a multiple of the stride."""
    axis = flow.problem.shape.axes[-1]
    if flow.problem.is_forward:
        return -axis.padding, (outputs - 1) * axis.stride + axis.span
    lowest = (axis.padding - axis.span + 1) // axis.stride
    return lowest, (outputs - 1 + axis.padding) // axis.stride - lowest + 1
