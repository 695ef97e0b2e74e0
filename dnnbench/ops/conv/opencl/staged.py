"""Plans for staged.cl and minibatch.cl, where each tile has a work-item of its own."""

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.errors import Unsupported
from dnnbench.core.values import ceil_div, round_up
from dnnbench.ops.conv.opencl.flow import BLOCK, UNIT_WORDS, Flow, has_runs
from dnnbench.ops.conv.opencl.plan import (
    USUAL_WORK_GROUP,
    Plan,
    even_share,
    most_tiles,
    pixels_of_a_tile,
    source_columns,
)

# A CPU keeps this in its first-level cache, and a GPU can run several such groups on a unit.
_USUAL_LOCAL_BYTES = 16 << 10
# On a CPU, the weights of a work-group's panels should stay in the second-level cache.
_USUAL_WEIGHT_BYTES = 256 << 10
_GROUPS_PER_UNIT = 4


def _panels_per_group(flow: Flow, form: Form, limits: Limits, vectors: int, words: int) -> int:
    """How many panels share a work-group, and so its copy of the source."""
    channels = form.lanes * vectors * form.width
    most = min(limits.work_group, limits.items[0], USUAL_WORK_GROUP // 4) // form.lanes
    if not most:
        raise Unsupported(f"the device's work-groups are too small for the {form.name} form")
    if form.lanes == 1:
        panel_bytes = channels * form.operand_bytes * words * flow.problem.shape.taps
        most = min(most, max(2, _USUAL_WEIGHT_BYTES // panel_bytes))
    panels = ceil_div(flow.outputs, channels)
    return min(range(1, most + 1), key=lambda count: ceil_div(panels, count) * (count + 1))


def _tile(flow: Flow, form: Form, line: int) -> tuple[int, int]:
    """Pixels and vectors, for lines of this many pixels."""
    if flow.variant == "first":
        has_few_registers = form.name == "vector"
        return 12 if has_few_registers or round_up(line, 12) < round_up(line, 16) else 16, 1
    is_wide = flow.outputs > form.lanes * form.width
    if form.name == "vector":
        return (4, 2) if is_wide else (8, 1)
    pixels = pixels_of_a_tile(line)
    return pixels, 2 if form.name == "lanes" and is_wide and flow.pixels >= 4096 else 1


def _staged(flow: Flow, form: Form, limits: Limits, by_rows: bool) -> Plan | None:
    """None if its source does not fit local memory."""
    problem, axis = flow.problem, flow.problem.shape.axes[-1]
    phases, step = (1, axis.stride) if problem.is_forward else (axis.stride, 1)
    lowest, reach = source_columns(flow, phases)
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
    most = min(most_tiles(limits, items), ceil_div(line, pixels * wanted))
    room = min(limits.local_bytes, _USUAL_LOCAL_BYTES)
    while most > 1 and unit_bytes(most) * min(units, 32 // unit) > room:
        most -= 1
    tiles = min(
        range(1, most + 1), key=lambda count: ceil_div(line, count * pixels) * (count + 0.25)
    )
    if unit_bytes(tiles) > room:
        return None
    chunk = even_share(units, room // unit_bytes(tiles))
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


def plan_staged(flow: Flow, form: Form, limits: Limits) -> Plan:
    """A copy of whole rows pays if it serves several taps, or lets a backward pass skip some."""
    has_wide_filter = flow.problem.shape.axes[-1].kernel > 1
    for by_rows in (True, False) if has_wide_filter or flow.skips_taps else (False,):
        if plan := _staged(flow, form, limits, by_rows):
            return plan
    raise Unsupported(f"the device's {limits.local_bytes} bytes of local memory are too few")


def plan_minibatch(flow: Flow, form: Form, limits: Limits) -> Plan:
    images, words = flow.dst.dims[0], round_up(flow.inputs, BLOCK) // 4
    pixels, vectors = _tile(flow, form, images)
    items = _panels_per_group(flow, form, limits, vectors, words) * form.lanes
    most = most_tiles(limits, items)
    tiles = max(count for count in range(1, most + 1) if images % (count * pixels) == 0)
    strips = flow.pixels // (tiles * pixels)
    panel_sets = ceil_div(flow.outputs, items * vectors * form.width)
    return Plan(
        "minibatch", "minibatch.cl", pixels, vectors, items, tiles, strips, panel_sets,
        strips * panel_sets * flow.groups, words,
    )  # fmt: skip
