"""Plans for depthwise.cl."""

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.values import ceil_div
from dnnbench.ops.conv.opencl.flow import BLOCK, Flow
from dnnbench.ops.conv.opencl.plan import (
    Plan,
    even_share,
    most_tiles,
    pixels_of_a_tile,
    source_columns,
)

# Each takes a register.
_MOST_COLUMNS = 32


def plan_depthwise(flow: Flow, form: Form, limits: Limits) -> Plan:
    width = flow.dst.dims[-1]
    pixels = pixels_of_a_tile(width)
    items = min(BLOCK // form.width, limits.work_group, limits.items[0])
    all_tiles = flow.rows * ceil_div(width, pixels)
    tiles = even_share(all_tiles, most_tiles(limits, items))
    strips, blocks = ceil_div(all_tiles, tiles), ceil_div(flow.groups, items * form.width)
    lowest, columns = source_columns(flow, pixels)
    is_in_phase = flow.problem.is_forward or pixels % flow.problem.shape.axes[-1].stride == 0
    shares_columns = form.name != "vector" and is_in_phase and columns <= _MOST_COLUMNS
    return Plan(
        "depthwise", "depthwise.cl", pixels, 1, items, tiles, strips, blocks, strips * blocks,
        constants={"COLUMNS": columns * shares_columns, "LOWEST_SHIFT": lowest},
    )  # fmt: skip
