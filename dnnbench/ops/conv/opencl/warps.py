"""Plans for warps.cl, the mma form, and the order of its weights."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.arrays import Array
from dnnbench.core.values import ceil_div, round_up
from dnnbench.ops.conv.opencl.flow import Flow, has_runs
from dnnbench.ops.conv.opencl.plan import SCHEDULERS, SUM_BYTES, WARP, Plan, fitting

# A warp is a form's lanes by this many tiles.
_QUAD = 4
_UNITS, _PIXELS, _VECTORS = (1, 2, 4), (2, 4, 8, 16), (1, 2)
_PANELS, _ROWS, _SLICES, _AHEAD = (1, 2, 4), (1, 2, 4, 8), (1, 2, 3, 4, 6, 8), (1, 2, 3, 4)
# reach.cl has a bit for each tap along each axis.
_TAP_BITS = 32

# A work-item may have 255. The rest is a margin for the error of the count.
_OTHER_REGISTERS, _MOST_REGISTERS, _UNIT_REGISTERS = 25, 235, 1 << 16
# The cycles are estimates, not timings.
_PRODUCT_CYCLES, _LOAD_CYCLES, _PIXEL_CYCLES, _FINISHING_CYCLES, _MEETING_CYCLES = 6, 5, 30, 25, 10
_STARTING_CYCLES, _LATENCY_CYCLES = 100, 250
_L1_BYTES_PER_CYCLE, _L2_BYTES_PER_CYCLE = 100, 32


def suits_warps(flow: Flow) -> bool:
    layout = flow.src
    return (
        has_runs(layout, flow.groups, 4, padded=True)
        and all(layout.block(dim) == 1 for dim in range(2, len(layout.dims)))
        and sum((1, 1, *flow.problem.shape.kernel)[-3:]) <= _TAP_BITS
    )


def _plans(flow: Flow, form: Form) -> Iterator[Plan]:
    units = [each for each in _UNITS if has_runs(flow.src, flow.groups, 4 * each, padded=True)]
    for unit, pixels, vectors, panels, rows, slices, ahead in itertools.product(
        units, _PIXELS, _VECTORS, _PANELS, _ROWS, _SLICES, _AHEAD
    ):
        words, lane_words = round_up(ceil_div(flow.inputs, 4), unit), max(unit, 2)
        steps = ceil_div(flow.problem.shape.taps * words, _QUAD * lane_words * slices)
        if ahead > steps:
            continue
        items, tiles = panels * form.lanes, rows * _QUAD
        strips = ceil_div(flow.pixels, tiles * pixels)
        panel_sets = ceil_div(flow.outputs, items * vectors * form.width)
        sums = items * tiles * slices * pixels * form.width if slices > 1 else 0
        yield Plan(
            flow.variant, "warps.cl", pixels, vectors, items, tiles, strips, panel_sets,
            work_groups=strips * panel_sets * flow.groups,
            words=words,
            local_bytes=sums * SUM_BYTES,
            slices=slices,
            constants={
                "BY_IMAGES": flow.src.block(0) > 1, "UNIT_WORDS": unit, "LANE_WORDS": lane_words,
                "STEPS": steps * slices, "AHEAD": ahead,
            },
        )  # fmt: skip


def _registers(plan: Plan, form: Form) -> int:
    """For the sums, the steps that are loaded ahead, and the places of the pixels."""
    step = plan.constants["LANE_WORDS"] * (plan.pixels // 2 + plan.vectors * form.width)
    sums = plan.pixels * plan.vectors * form.width
    return sums + plan.constants["AHEAD"] * step + plan.pixels + _OTHER_REGISTERS


def _cycles(plan: Plan, flow: Flow, form: Form, limits: Limits) -> float:
    """Of the busiest compute unit: what its schedulers, its L1 or the way from L2 take, whichever
    is longest, and its warps' waits for their loads."""
    steps, words = plan.constants["STEPS"] // plan.slices, plan.constants["LANE_WORDS"]
    blocks, vectors = plan.pixels // 2, plan.pixels * plan.vectors
    groups = ceil_div(plan.work_groups, limits.compute_units)
    warps = groups * plan.work_items // WARP
    loads = blocks * words // plan.constants["UNIT_WORDS"]
    step = vectors * words // 2 * _PRODUCT_CYCLES + (loads + 2) * _LOAD_CYCLES
    around = _STARTING_CYCLES + blocks * _PIXEL_CYCLES + vectors * _FINISHING_CYCLES
    around += vectors * _MEETING_CYCLES * (plan.slices > 1)
    issuing = ceil_div(warps, SCHEDULERS) * (steps * step + around)

    data, weights = (steps * WARP * words * 4 * n for n in (blocks, plan.vectors * form.width))
    # Neighbouring taps find much of their data in L1.
    distinct = plan.items // form.lanes * weights
    distinct += plan.tiles // _QUAD * data / math.sqrt(flow.problem.shape.taps)
    from_l1 = warps * (data * loads / blocks + weights) / _L1_BYTES_PER_CYCLE
    from_l2 = groups * plan.slices * distinct / _L2_BYTES_PER_CYCLE

    resident = max(1, _UNIT_REGISTERS // (_registers(plan, form) * plan.work_items))
    waits = ceil_div(groups, resident) * (ceil_div(steps, plan.constants["AHEAD"]) + 2)
    return max(issuing, from_l1, from_l2) + waits * _LATENCY_CYCLES


def plan_warps(flow: Flow, form: Form, limits: Limits) -> Plan:
    unspilled = (plan for plan in _plans(flow, form) if _registers(plan, form) <= _MOST_REGISTERS)
    plans = fitting(unspilled, form, limits)
    return min(plans, key=lambda plan: (_cycles(plan, flow, form, limits), -plan.work_items))


def weights_for_warps(weights: Array, form: Form, plan: Plan) -> Array:
    """From group, output, input and tap, with the outputs and inputs that the plan has."""
    steps, pairs = plan.constants["STEPS"], plan.constants["LANE_WORDS"] // 2
    rows = weights.swapaxes(2, 3).reshape(weights.shape[0] * weights.shape[1], -1)
    whole = np.zeros((len(rows), steps * _QUAD * pairs * 2), np.int32)
    whole.view(np.int8)[:, : rows.shape[1]] = rows
    split = whole.reshape(-1, plan.vectors, form.lanes, 2, 2, steps, _QUAD, pairs, 2)
    panel, vector, quad, half, channel, step, in_quad, pair, word = range(split.ndim)
    return split.transpose(panel, step, pair, vector, half, quad, in_quad, word, channel)
