"""Plans for warps.cl, the mma form, and the order of its weights."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from dnnbench.backends.opencl.forms import Form, Limits
from dnnbench.core.arrays import Array
from dnnbench.core.values import ceil_div, round_up
from dnnbench.ops.conv.opencl.flow import Flow, has_runs
from dnnbench.ops.conv.opencl.plan import SCHEDULERS, WARP, Plan, fitting, plan_in_slices

# A warp is a form's lanes by this many tiles.
_QUAD = 4
_UNITS, _PIXELS, _VECTORS = (1, 2, 4), (2, 4, 8, 16), (1, 2)
_PANELS, _ROWS, _SLICES, _AHEAD = (1, 2, 4), (1, 2, 4, 8), (1, 2, 3, 4, 6, 8), (1, 2, 3, 4)
# reach.cl has a bit for each tap along each axis.
_TAP_BITS = 32

# A work-item may have 255. The rest is a margin for the error of the count.
_OTHER_REGISTERS, _MOST_REGISTERS = 12, 235

# Fitted to timings on an H200. A scheduler's cycles for a product and a load; for a warp, a block
# of pixels, a vector of results, and one whose slices meet.
_PRODUCT, _LOAD, _START, _BLOCK, _FINISH, _MEETING = 6.7, 3.6, 22, 4.1, 2.5, 2.1
# A warp's waits: for the steps that it loads ahead, at its two ends, and for a vector of results.
_STEP_WAIT, _END_WAIT, _RESULT_WAIT = 130, 1500, 110
# Bytes in a cycle.
_WEIGHTS_FROM_L1, _DATA_FROM_L1, _FROM_L2 = 180, 100, 280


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
        yield plan_in_slices(
            flow, form, "warps.cl", pixels=pixels, vectors=vectors, panels=panels,
            tiles=rows * _QUAD, slices=slices, words=words,
            constants={
                "BY_IMAGES": flow.src.block(0) > 1, "UNIT_WORDS": unit, "LANE_WORDS": lane_words,
                "STEPS": steps * slices, "AHEAD": ahead,
            },
        )  # fmt: skip


def _registers(plan: Plan, flow: Flow, form: Form) -> float:
    """For the sums, the steps that are loaded ahead, and the places of the pixels. Without a loop,
    the compiler puts off most loads."""
    ahead = plan.constants["AHEAD"]
    step = plan.constants["LANE_WORDS"] * (plan.pixels // 2 + plan.vectors * form.width)
    held = 0.8 if plan.constants["STEPS"] // plan.slices >= 2 * ahead else 0.25
    sums = plan.pixels * plan.vectors * form.width
    places = 2 * plan.pixels * (flow.problem.shape.taps > 1)
    return 1.125 * sums + held * ahead * step + places + _OTHER_REGISTERS


def _cycles(plan: Plan, flow: Flow, form: Form, limits: Limits) -> float:
    """Of the busiest compute unit. Its schedulers, its L1 and the way from L2 work side by side,
    and each round of work-groups also waits."""
    steps, words = plan.constants["STEPS"] // plan.slices, plan.constants["LANE_WORDS"]
    blocks, vectors = plan.pixels // 2, plan.pixels * plan.vectors
    groups = ceil_div(plan.work_groups, limits.compute_units)
    warps, units = groups * plan.work_items // WARP, words // plan.constants["UNIT_WORDS"]
    step = vectors * words // 2 * _PRODUCT + (blocks * units + 2) * _LOAD
    around = _START + blocks * _BLOCK + vectors * (_FINISH + _MEETING * (plan.slices > 1))
    issuing = ceil_div(warps, SCHEDULERS) * (steps * step + around)

    data, weights = (steps * WARP * words * 4 * n for n in (blocks, plan.vectors * form.width))
    from_l1 = warps * (data * units / _DATA_FROM_L1 + weights / _WEIGHTS_FROM_L1)
    # Neighbouring taps find much of their data in L1.
    new_data = plan.tiles // _QUAD * data / math.sqrt(flow.problem.shape.taps)
    from_l2 = groups * plan.slices * (plan.items // form.lanes * weights + new_data) / _FROM_L2

    wait = (
        ceil_div(steps, plan.constants["AHEAD"]) * _STEP_WAIT + _END_WAIT + vectors * _RESULT_WAIT
    )
    return math.hypot(issuing, from_l1, from_l2) + wait * plan.rounds(
        _registers(plan, flow, form), limits
    )


def plan_warps(flow: Flow, form: Form, limits: Limits) -> Plan:
    unspilled = (
        plan for plan in _plans(flow, form) if _registers(plan, flow, form) <= _MOST_REGISTERS
    )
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
